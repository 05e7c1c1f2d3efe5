"""Evenly spaced codes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.errors import WorkbenchError
from workbench.formats.format import Format
from workbench.graph.graph import Array
from workbench.memo import cached_property


@dataclass(frozen=True, kw_only=True)
class Integer(Format):
    """Whole numbers, stored in the narrowest type of 8, 16 or 32 bits that holds them."""

    signed: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.symmetric and not self.signed:
            raise WorkbenchError("Symmetric codes must be signed.")

    @staticmethod
    def of(zero_point: Array, axis: int | None = None) -> "Integer":
        """Return the format of a Q or DQ node that has this zero point."""
        signed = zero_point.dtype.kind == "i"
        symmetric = signed and not zero_point.any()
        return Integer(bits=8 * zero_point.itemsize, signed=signed, symmetric=symmetric, axis=axis)

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        width = next((width for width in (8, 16) if self.bits <= width), 32)
        return np.dtype(f"{'int' if self.signed else 'uint'}{width}")

    @cached_property
    def limits(self) -> tuple[int, int]:
        lowest = -self.levels // 2 if self.signed else 0
        return lowest, lowest + self.levels - 1

    def nearest(self, scaled: Array) -> Array:
        return np.asarray(np.rint(scaled, out=scaled))

    @property
    def name(self) -> str:
        return f"{self.dtype.kind}{self.bits}"


UINT8 = Integer(signed=False, symmetric=False)
UINT16 = Integer(bits=16, signed=False, symmetric=False)
INT8 = Integer()
INT32 = Integer(bits=32)
