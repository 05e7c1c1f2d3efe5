"""Changes to a node's constants, as decisions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from workbench.graph.graph import Array
from workbench.graph.layer import Layer
from workbench.memo import cached_property

if TYPE_CHECKING:
    from workbench.plan.numbers import Numbers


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


class Rounding(ABC):
    """A better way to choose a weight's codes than rounding each to the nearest."""

    @abstractmethod
    def measure(self, layers: Iterable[Layer]) -> None:
        """Gather what these layers need, in as few passes over the data as can be."""

    @abstractmethod
    def steps(self, numbers: "Numbers", layer: Layer, steps: Callable[[], Array]) -> Array:
        """Return the steps of a weight's blocks, given what finds those that clip nothing."""

    @abstractmethod
    def codes(self, numbers: "Numbers", layer: Layer) -> Array | None:
        """Return the codes for the grid that the weight now has, or None to take the nearest."""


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
    rounding: Rounding | None = None
    #: Added to the bias.
    shift: PerChannel | None = None
