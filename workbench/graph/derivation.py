"""How a file stores a constant that the graph has in another type, layout or scale."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Derivation:
    """An operator on stored arrays, or on other derivations. None is an input left out."""

    op: str
    attributes: Mapping[str, onnx.AttributeProto]
    operands: tuple[Derivation | NDArray[Any] | None, ...]

    @staticmethod
    def widening(narrow: NDArray[Any]) -> Derivation:
        to_float = onnx.helper.make_attribute("to", onnx.TensorProto.FLOAT)
        return Derivation("Cast", {"to": to_float}, (narrow,))

    def narrowed(self, values: NDArray[Any]) -> Derivation | None:
        """Return how to store a part of the weight in the weight's own type, if nothing is lost."""
        dtype = weight_of(self).dtype
        if values.dtype != np.float32 or dtype.itemsize >= values.itemsize:
            return None
        with np.errstate(all="ignore"):
            narrow = values.astype(dtype)
        return Derivation.widening(narrow) if np.array_equal(narrow, values) else None


#: What a constant can be made from.
Origin = Derivation | NDArray[Any]


def changed(origin: Origin, op: str, operands: Iterable[NDArray[Any]]) -> Origin:
    """Return the origin of a constant that each of these then multiplies, or is added to."""
    for operand in operands:
        origin = Derivation(op, {}, (origin, operand))
    return origin


def stored_arrays(origin: Origin | None) -> Iterator[NDArray[Any]]:
    if isinstance(origin, Derivation):
        for operand in origin.operands:
            yield from stored_arrays(operand)
    elif origin is not None:
        yield origin


def weight_of(origin: Origin) -> NDArray[Any]:
    """Return the weight that a constant comes from: the largest of its stored arrays."""
    return max(stored_arrays(origin), key=lambda array: array.size)
