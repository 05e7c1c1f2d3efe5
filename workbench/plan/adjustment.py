"""Changes to a node's constants, as decisions."""

from dataclasses import dataclass

import numpy as np

from workbench.formats.grid import Grid
from workbench.graph.graph import Array
from workbench.memo import cached_property


@dataclass(frozen=True, eq=False)
class PerChannel:
    """A float32 for each channel. Unlike an array, it compares and hashes by value."""

    values: Array
    #: The channels' axis in their activation, counted from the end.
    axis: int = -1

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", np.array(self.values, np.float32))
        self.values.flags.writeable = False

    @property
    def spread(self) -> Array:
        """The values, shaped so that they broadcast over that activation."""
        return self.values.reshape(-1, *[1] * (-1 - self.axis))

    @cached_property
    def extremes(self) -> tuple[float, float]:
        return float(self.values.min(initial=np.inf)), float(self.values.max(initial=-np.inf))

    @cached_property
    def _key(self) -> tuple[bytes, int]:
        return self.values.tobytes(), self.axis

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PerChannel) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


@dataclass(frozen=True, eq=False)
class Codes:
    """A weight's codes, chosen by something better than rounding to nearest."""

    values: Array
    grid: Grid


@dataclass(frozen=True)
class Adjustment:
    """Changes to a node's constants.

    The node reads some inputs, by index, divided by `input_factors`, and gives its output divided
    by `output_factor`. A weight absorbs both; any other node merely carries the factor through.
    """

    input_factors: tuple[tuple[int, PerChannel], ...] = ()
    output_factor: PerChannel | None = None
    #: The least step for each channel of the weight, and the input codes that this is safe for.
    min_step: PerChannel | None = None
    largest_inputs: PerChannel | None = None
    codes: Codes | None = None
    #: Added to the bias.
    shift: PerChannel | None = None
