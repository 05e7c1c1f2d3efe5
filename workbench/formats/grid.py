"""The arithmetic of quantization: `value ≈ (code − zero_point) × step`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from workbench.formats.format import Format
from workbench.graph.graph import Array
from workbench.memo import cached_property

#: Below this, the product of two steps would no longer be a normal float32.
MIN_STEP = 1e-18


@dataclass(frozen=True, eq=False)
class Grid:
    """A format with its numbers: a step and a zero point for the tensor, each channel or block."""

    format: Format
    step: Array
    zero_point: Array

    @staticmethod
    def of(format: Format, step: Array | float, zero_point: float = 0) -> Grid:
        steps = np.asarray(np.maximum(step, MIN_STEP), np.float32)
        return Grid(format, steps, np.full(steps.shape, zero_point, format.dtype))

    @staticmethod
    @lru_cache(4096)  # every pass asks for those of the whole plan
    def covering(format: Format, low: float, high: float) -> Grid:
        """Return the finest grid over a range, which is widened to hold zero exactly."""
        low, high = min(low, 0.0), max(high, 0.0)
        if low == high:
            high = 1.0
        if format.symmetric:
            return Grid.of(format, max(-low, high) / format.largest)
        step = (high - low) / format.steps
        return Grid.of(format, step, format.limits[0] + round(-low / step))

    @staticmethod
    def product(format: Format, step: Array, other: Array) -> Grid:
        """Return the grid of the products of two kinds of codes, which a bias is added to."""
        steps = np.asarray(step * other)
        return Grid(format, steps, np.zeros(steps.shape, format.dtype))

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.format.dtype

    @property
    def axis(self) -> int | None:
        return self.format.axis

    def along(self, axis: int | None) -> Grid:
        """Return the grid of the same values, after a change of layout has moved their axis."""
        return replace(self, format=self.format.along(axis))

    def turned(self, turn: bool = True) -> Grid:
        """Return the grid of a matrix's transpose."""
        return Grid(self.format.turned(), self.step.T, self.zero_point.T) if turn else self

    @property
    def low(self) -> Array:
        """The value of the lowest code."""
        return (self.format.limits[0] - self.zero_point.astype(np.float64)) * self.step

    @property
    def high(self) -> Array:
        """The value of the highest code."""
        return (self.format.limits[1] - self.zero_point.astype(np.float64)) * self.step

    def steps_over(self, values: Array) -> Array:
        """Return the steps, shaped so that they broadcast over a tensor."""
        return self.format.spread(self.step, values.shape)

    def quantize(self, values: Array) -> Array:
        """Return the nearest codes, as QuantizeLinear does."""
        codes = self.format.nearest(self._by_steps(np.divide, values))
        if self.zero_point.any():
            codes += self.format.spread(self.zero_point, values.shape)
        return np.clip(codes, *self.format.limits, out=codes).astype(self.dtype)

    def dequantize(self, codes: Array) -> Array:
        values = codes.astype(np.float32)
        if self.zero_point.any():
            values -= self.format.spread(self.zero_point, codes.shape)
        return self._by_steps(np.multiply, values, in_place=True)

    def _by_steps(self, apply: np.ufunc, values: Array, in_place: bool = False) -> Array:
        """Steps that are repeated for a block would be as large as the weight."""
        blocks, axis = self.format.in_blocks(values), (self.axis or 0) + 1
        given = values if blocks is None else blocks
        steps = self.steps_over(values) if blocks is None else np.expand_dims(self.step, axis)
        return np.asarray(apply(given, steps, out=given if in_place else None)).reshape(
            values.shape
        )

    def rounded(self, values: Array, factor: Array) -> Array:
        """Return what a pair makes of values that it gets divided by a factor, multiplied back."""
        steps = self.steps_over(values) * factor
        zero = self.format.spread(self.zero_point, values.shape).astype(np.float32)
        codes = self.format.nearest(np.asarray(values / steps))
        np.clip(codes, *(limit - zero for limit in self.format.limits), out=codes)
        codes *= steps
        return codes

    @cached_property
    def _key(self) -> tuple[object, ...]:
        layout = self.dtype, self.format.bits, self.axis, self.format.block
        return self.step.tobytes(), self.zero_point.tobytes(), *layout

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Grid) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)
