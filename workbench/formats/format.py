"""What every number format is."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cache
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
import onnx

from workbench.errors import WorkbenchError
from workbench.graph.arrays import abs_max, along
from workbench.graph.graph import Array, element_type
from workbench.memo import cached_property

Span = TypeVar("Span", float, Array)

#: The first opsets with a step for a tensor, for each channel, and for each block.
_PER_TENSOR, _PER_AXIS, _PER_BLOCK = 10, 13, 21


@dataclass(frozen=True, kw_only=True)
class Format(ABC):
    """How values become codes, and how many values share a step.

    A subclass gives the type of the codes, their limits and their rounding. A combination that is
    impossible is refused here, where it is written.
    """

    bits: int = 8
    #: Whether the zero point is 0.
    symmetric: bool = True
    #: There is a step for each index of this axis, or else one for the tensor.
    axis: int | None = None
    #: Or one for each run of this many values along that axis.
    block: int | None = None

    def __post_init__(self) -> None:
        for name, value in {"bits": self.bits, "axis": self.axis, "block": self.block}.items():
            if not isinstance(value, Integral) and (value is not None or name == "bits"):
                raise WorkbenchError(f"Expected a whole number for {name}, not {value!r}.")
        if not 2 <= self.bits <= 8 * self.dtype.itemsize:
            raise WorkbenchError(f"There are no codes of {self.bits} bits in {self.dtype}.")
        if self.block is not None and (self.block < 2 or self.axis is None):
            raise WorkbenchError("A block needs an axis to run along, and at least 2 values.")

    @property
    @abstractmethod
    def dtype(self) -> np.dtype[Any]:
        """The type in which codes are stored."""

    @property
    @abstractmethod
    def limits(self) -> tuple[float, float]:
        """The lowest and the highest code."""

    @abstractmethod
    def nearest(self, scaled: Array) -> Array:
        """Round values, given in steps, to codes that are still floats. It may do so in place."""

    @property
    def name(self) -> str:
        """The type of the codes in short, for a badge."""
        return str(self.dtype)

    @property
    def largest(self) -> float:
        """The highest code, to which a symmetric grid takes the largest magnitude."""
        return self.limits[1]

    @property
    def usable(self) -> tuple[float, float]:
        """The lowest and the highest code that a weight is given."""
        return -self.largest, self.largest

    @property
    def steps(self) -> float:
        """How many steps lie between the lowest code and the highest."""
        return self.limits[1] - self.limits[0]

    @property
    def levels(self) -> int:
        return int(2**self.bits)

    @property
    def fills_type(self) -> bool:
        """Whether its limits are those of its type, at which a QuantizeLinear saturates."""
        return self.bits == 8 * self.dtype.itemsize

    @cached_property
    def opset(self) -> int:
        """The first opset whose DequantizeLinear reads it."""
        granular = _PER_BLOCK if self.block else _PER_TENSOR if self.axis is None else _PER_AXIS
        return max(granular, _first_opset(self.dtype))

    def along(self, axis: int | None) -> "Format":
        return _along(self, axis)

    def turned(self, turn: bool = True) -> "Format":
        """Return the format of a matrix's transpose."""
        return self.along(1 - self.axis) if turn and self.axis is not None else self

    def noise(self, span: Span) -> Span:
        """Return the power of the rounding error over a range of this width: `step² / 12`."""
        return (span / self.steps) ** 2 / 12

    def peaks(self, values: Array) -> Array:
        """Return the largest magnitude among the values that share each step."""
        if self.block is None or self.axis is None:
            return abs_max(values, self.axis)
        if (blocks := self.in_blocks(values)) is not None:
            return np.asarray(np.maximum(blocks.max(self.axis + 1), -blocks.min(self.axis + 1)))
        starts = np.arange(0, values.shape[self.axis], self.block)
        return np.maximum.reduceat(np.abs(values), starts, self.axis)

    def in_blocks(self, values: Array) -> Array | None:
        """Split the axis in two, for the blocks and for their values, if it has only whole ones."""
        if self.block is None or self.axis is None or values.shape[self.axis] % self.block:
            return None
        before, after = values.shape[: self.axis], values.shape[self.axis + 1 :]
        return values.reshape(*before, -1, self.block, *after)

    def spread(self, per_step: Array, shape: tuple[int, ...]) -> Array:
        """Shape a value for each step so that it broadcasts over a tensor."""
        if self.axis is None:
            return per_step
        if self.block is None:
            return along(per_step, self.axis, len(shape))
        return per_step.take(np.arange(shape[self.axis]) // self.block, self.axis)


@cache
def _along(format: Format, axis: int | None) -> Format:
    return replace(format, axis=axis)


@cache
def _first_opset(dtype: np.dtype[Any]) -> int:
    wanted = f"tensor({onnx.TensorProto.DataType.Name(element_type(dtype)).lower()})"
    for opset in range(_PER_TENSOR, onnx.defs.onnx_opset_version() + 1):
        if wanted in onnx.defs.get_schema("DequantizeLinear", opset).inputs[0].types:
            return opset
    raise WorkbenchError(f"No DequantizeLinear reads {dtype}.")
