"""A tensor's values as its quantizer sees them, by channel and as a histogram."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from workbench.calibration.summary import Summary
from workbench.formats.grid import Grid
from workbench.graph.graph import Array
from workbench.measure.intervals import decibels

_BINS = 128


@dataclass(frozen=True)
class View(ABC):
    grid: Grid | None

    @abstractmethod
    def extremes(self) -> tuple[Array, Array]:
        """Return each channel's least and greatest value."""

    @abstractmethod
    def histogram(self) -> tuple[Array, Array]:
        """Return counts, and the ends of their bins."""

    def spreads(self) -> Array:
        """Return each channel's range as a multiple of the median channel's."""
        low, high = self.extremes()
        span = np.maximum(high, 0) - np.minimum(low, 0)
        return np.asarray(span / np.median(span[span > 0]) if span.any() else span)

    def steps_and_levels(self) -> tuple[Array, Array]:
        """Return each channel's step, or its greatest, and how many levels its codes span."""
        grid, ends = self.grid, self.extremes()
        if grid is None or grid.step.size not in (1, len(ends[0])):
            return np.full(ends[0].shape, np.nan), np.full(ends[0].shape, np.nan)
        step = np.broadcast_to(grid.step, ends[0].shape)
        low, high = (np.rint(np.clip(end, grid.low, grid.high) / step) for end in ends)
        return step, high - low + 1


@dataclass(frozen=True)
class Constant(View):
    values: Array
    axis: int | None

    def extremes(self) -> tuple[Array, Array]:
        return self._ends(self.values)

    def histogram(self) -> tuple[Array, Array]:
        return np.histogram(self.values[np.isfinite(self.values)].astype(np.float64), _BINS)

    def steps_and_levels(self) -> tuple[Array, Array]:
        if self.grid is None or not self.grid.format.block:
            return super().steps_and_levels()
        low, high = self._ends(self.grid.quantize(self.values).astype(np.float32))
        return self._ends(self.grid.steps_over(self.values))[1], high - low + 1

    def by_granularity(self) -> dict[str, tuple[Array, float]]:
        """Return the channels' levels and the SQNR, with a step for the tensor or each channel."""
        grid, found = self.grid, {}
        if grid and grid.format.symmetric and not grid.format.block and self.axis is not None:
            peaks = np.abs(self.extremes()).max(axis=0) / grid.format.largest
            for name, axis, steps in ("tensor", None, peaks.max()), ("channel", self.axis, peaks):
                own = Grid.of(grid.format.along(axis), steps)
                error = own.rounded(self.values, np.ones((), np.float32)) - self.values
                sqnr = decibels(*(float(np.vdot(each, each)) for each in (self.values, error)))
                found[name] = replace(self, grid=own).steps_and_levels()[1], float(sqnr)
        return found

    def _ends(self, values: Array) -> tuple[Array, Array]:
        others = tuple(axis for axis in range(values.ndim) if axis != self.axis)
        return np.ravel(values.min(others)), np.ravel(values.max(others))


@dataclass(frozen=True)
class Activation(View):
    summary: Summary | None

    def extremes(self) -> tuple[Array, Array]:
        return (self.summary.low, self.summary.high) if self.summary else (np.empty(0), np.empty(0))

    def histogram(self) -> tuple[Array, Array]:
        summary = self.summary
        if summary is None or not np.isfinite(summary.span):
            return np.empty(0), np.zeros(1)
        ends = np.histogram_bin_edges(np.array(summary.extremes), _BINS)
        below = np.r_[0, np.interp(ends[1:], *summary.quantiles(), left=0, right=1)]
        return np.diff(below) * summary.count * summary.channels, ends


class Tokens(Activation):
    """Its grid has a step for each token of the summary's sample."""

    def steps_and_levels(self) -> tuple[Array, Array]:
        if self.grid is None or self.summary is None:
            return super().steps_and_levels()
        codes = self.grid.quantize(self.summary.sample).astype(np.float32)
        return np.full(self.summary.channels, self.grid.step.max()), np.ptp(codes, axis=0) + 1
