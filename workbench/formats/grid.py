"""The arithmetic of quantization: `value ≈ (code − zero_point) × step`."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from workbench.graph.graph import Array
from workbench.memo import cached_property

#: Below this, the product of two steps would no longer be a normal float32.
MIN_STEP = 1e-18


@dataclass(frozen=True, eq=False)
class Grid:
    """The values that codes stand for: one step and zero point, or one of each along `axis`."""

    step: Array
    zero_point: Array
    axis: int | None = None

    @staticmethod
    def of(
        step: Array | float, dtype: DTypeLike, zero_point: int = 0, axis: int | None = None
    ) -> Grid:
        steps = np.asarray(np.maximum(step, MIN_STEP), np.float32)
        return Grid(steps, np.full(steps.shape, zero_point, dtype), axis)

    @staticmethod
    def covering(low: float, high: float, dtype: DTypeLike, symmetric: bool = False) -> Grid:
        """Return the finest grid over a range, which is widened to hold zero exactly."""
        codes, low, high = np.iinfo(np.dtype(dtype).name), min(low, 0.0), max(high, 0.0)
        if low == high:
            high = 1.0
        if symmetric:
            return Grid.of(max(-low, high) / codes.max, dtype)
        step = (high - low) / (codes.max - codes.min)
        return Grid.of(step, dtype, codes.min + round(-low / step))

    @property
    def dtype(self) -> np.dtype[np.integer]:
        return self.zero_point.dtype

    @property
    def low(self) -> Array:
        """The value of the lowest code."""
        return (np.iinfo(self.dtype).min - self.zero_point.astype(np.float64)) * self.step

    @property
    def high(self) -> Array:
        """The value of the highest code."""
        return (np.iinfo(self.dtype).max - self.zero_point.astype(np.float64)) * self.step

    def quantize(self, values: Array) -> Array:
        """Return the nearest codes, as QuantizeLinear does."""
        codes = np.iinfo(self.dtype)
        scaled = np.asarray(values / self.spread(self.step, values.ndim))
        np.rint(scaled, out=scaled)
        if self.zero_point.any():
            scaled += self.spread(self.zero_point, values.ndim)
        return np.clip(scaled, codes.min, codes.max, out=scaled).astype(self.dtype)

    def dequantize(self, codes: Array) -> Array:
        values = codes.astype(np.float32)
        if self.zero_point.any():
            values -= self.spread(self.zero_point, codes.ndim)
        values *= self.spread(self.step, codes.ndim)
        return values

    def spread(self, vector: Array, rank: int) -> Array:
        """Shape a value for each step so that it broadcasts over a tensor."""
        return vector if self.axis is None else along(vector, self.axis, rank)

    @cached_property
    def _key(self) -> tuple[object, ...]:
        return self.step.tobytes(), self.zero_point.tobytes(), self.dtype.str, self.axis

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Grid) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


@dataclass(frozen=True, eq=False)
class PerChannel:
    """A float32 for each channel. Unlike an array, it compares and hashes by value."""

    values: Array

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", np.array(self.values, np.float32))
        self.values.flags.writeable = False

    @cached_property
    def _key(self) -> bytes:
        return self.values.tobytes()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PerChannel) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


def along(vector: Array, axis: int, rank: int) -> Array:
    """Shape a vector so that it broadcasts along one axis of a tensor."""
    return vector.reshape(-1, *[1] * (rank - 1 - axis % rank))


def by_channel(array: Array, axis: int) -> Array:
    """View a tensor as `[outer, channel, inner]`. One that lacks the axis has a single channel."""
    if not -array.ndim <= axis < array.ndim:
        return array.reshape(-1, 1, 1)
    return array.reshape(math.prod(array.shape[:axis]), array.shape[axis], -1)


def abs_max(array: Array, axis: int | None = None) -> Array:
    """Return the largest magnitude of an array, or that for each index of one axis."""
    others = None if axis is None else tuple(a for a in range(array.ndim) if a != axis)
    return np.asarray(np.maximum(array.max(others, initial=0), -array.min(others, initial=0)))
