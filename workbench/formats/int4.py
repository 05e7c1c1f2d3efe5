"""Four-bit codes, which a file stores two to a byte."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from workbench.formats.integer import Integer
from workbench.graph.graph import Array
from workbench.memo import cached_property


@dataclass(frozen=True, kw_only=True)
class Int4(Integer):
    """With so few levels none is spared: −8 is used, and so is the half step past either end."""

    bits: int = 4

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return helper.tensor_dtype_to_np_dtype(TensorProto.INT4)

    @property
    def name(self) -> str:
        return "i4"

    @property
    def usable(self) -> tuple[int, int]:
        return self.limits

    def peaks(self, values: Array) -> Array:
        """Return what the highest code must stand for, if no error is to pass half a step."""
        below, above = (np.float32(self.largest / (abs(end) + 0.5)) for end in self.limits)
        return super().peaks(np.maximum(-below * values, above * values))
