"""How a file stores a constant that the graph has in another type or layout."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

_HALVES = ("float16", "bfloat16")
#: New values go back to half precision if at most this share of them then moves by over 1%.
_MOST_LOST = 1e-3


@dataclass(frozen=True, eq=False)
class Derivation:
    """An operator on stored arrays, or on other derivations. None is an input left out."""

    op: str
    attributes: Mapping[str, onnx.AttributeProto]
    operands: tuple[Derivation | NDArray[Any] | None, ...]

    @staticmethod
    def widening(half: NDArray[Any]) -> Derivation:
        to_float = onnx.helper.make_attribute("to", onnx.TensorProto.FLOAT)
        return Derivation("Cast", {"to": to_float}, (half,))

    @property
    def stored(self) -> NDArray[Any]:
        """The weight that it comes from: the largest of its stored arrays."""
        given = (each for each in self.operands if each is not None)
        arrays = (each.stored if isinstance(each, Derivation) else each for each in given)
        return max(arrays, key=lambda array: array.size)

    def revised(self, values: NDArray[Any]) -> Derivation | None:
        """Return how to store new values of the weight: in half precision, if it came so."""
        if self.stored.dtype.name not in _HALVES or values.dtype != np.float32:
            return None
        with np.errstate(all="ignore"):
            half = values.astype(self.stored.dtype)
            error = np.abs(half.astype(np.float32) - values)
        fits = not np.isinf(error).any() and np.mean(error > np.abs(values) / 100) <= _MOST_LOST
        return Derivation.widening(half) if fits else None
