"""From a tensor's values to its `Summary`: a `Part` for each array, and a `Total` of those."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from workbench.calibration.summary import PEAKS, SAMPLE_VALUES, Summary
from workbench.graph.arrays import by_channel
from workbench.graph.graph import Array

_MERGE_EVERY = 32
#: Values are counted this many at a time, to stay in the cache.
_PIECE = 2**18
#: Fewer than this are quicker to sort than to count in every bin.
_FEW = 2**14


class Part(NamedTuple):
    """The statistics of some values of a tensor. The sample keeps the rows with the least keys."""

    axis: int
    count: int  # type: ignore[assignment]
    lows: Array
    highs: Array
    total: Array
    sample: Array
    keys: Array
    #: The bins that are not empty, and their counts.
    histogram: tuple[Array, Array] | None

    @property
    def nbytes(self) -> int:
        """The size of the values that were summarized."""
        return self.count * len(self.total) * self.sample.itemsize

    def as_one_channel(self) -> Part:
        channels = len(self.total)
        return self._replace(
            count=self.count * channels,
            lows=self.lows.min(axis=1, keepdims=True),
            highs=self.highs.max(axis=1, keepdims=True),
            total=self.total.sum(keepdims=True),
            sample=self.sample.reshape(-1, 1),
            keys=self.keys.repeat(channels),
        )


class _Positions(NamedTuple):
    outer: Array
    inner: Array
    keys: Array


def _sample_rows(channels: int) -> int:
    return max(64, SAMPLE_VALUES // channels)


def draw_positions(feed: int, trip: int, outer: int, channels: int, inner: int) -> _Positions:
    """Were every position given a random key, these would be the least. Later feeds need fewer."""
    random, count, rows = np.random.default_rng([feed, trip]), outer * inner, _sample_rows(channels)
    drawn = min(count, rows, 2 * rows // (feed + 1) + 2)
    at = random.choice(count, drawn, replace=False)
    return _Positions(
        at // inner, at % inner, np.cumsum(random.standard_exponential(drawn)) / count
    )


def reduce_values(
    array: Array, axis: int, draw: Callable[..., _Positions], histogram: bool
) -> Part:
    cube = by_channel(array, axis)
    at = draw(*cube.shape)
    with np.errstate(all="ignore"):
        return Part(
            axis % array.ndim - array.ndim if -array.ndim <= axis < array.ndim else -1,
            cube.size // cube.shape[1],
            np.minimum.reduce(cube, (0, 2))[None],
            np.maximum.reduce(cube, (0, 2))[None],
            np.einsum("ocp->c", cube).astype(np.float64),
            cube[at.outer, :, at.inner],
            at.keys,
            _count_top_bits(array) if histogram else None,
        )


def _count_top_bits(array: Array) -> tuple[Array, Array]:
    halves = np.ascontiguousarray(array).reshape(-1).view(np.uint16)
    top = halves[int(sys.byteorder == "little") :: 2]
    if len(top) < _FEW:
        found, times = np.unique(top, return_counts=True)
        return found.astype(np.intp), times
    counts = np.bincount(top[:_PIECE], minlength=2**16)
    for start in range(_PIECE, len(top), _PIECE):
        counts += np.bincount(top[start : start + _PIECE], minlength=2**16)
    bins = np.flatnonzero(counts > 0)
    return bins, counts[bins]


class Total:
    """The parts seen so far, merged every few feeds."""

    def __init__(self) -> None:
        self.parts: list[Part] = []
        self.histogram: Array | None = None
        self.feeds, self.lows, self.highs = 0, 0.0, 0.0

    def add(self, parts: list[Part]) -> None:
        """Take in the parts of one feed."""
        self.feeds += 1
        self.lows += min(float(part.lows.min()) for part in parts)
        self.highs += max(float(part.highs.max()) for part in parts)
        for part in parts:
            if part.histogram is not None:
                if self.histogram is None:
                    self.histogram = np.zeros(2**16, np.int64)
                np.add.at(self.histogram, *part.histogram)
            self.parts.append(part._replace(histogram=None))
        values = sum(part.sample.size for part in self.parts[1:])
        if len(self.parts) >= _MERGE_EVERY or values > 2 * self.parts[0].sample.size:
            self.parts = [self._merged()]

    def _merged(self) -> Part:
        parts = self.parts
        if len({(part.axis, len(part.total)) for part in parts}) > 1:  # the axis varies in size
            parts = [part.as_one_channel() for part in parts]
        keys = np.concatenate([part.keys for part in parts])
        kept = np.argsort(keys, kind="stable")[: _sample_rows(len(parts[0].total))]
        lows, highs = (
            np.concatenate([getattr(p, end) for p in parts]) for end in ("lows", "highs")
        )
        return Part(
            parts[0].axis,
            sum(part.count for part in parts),
            -np.sort(-lows, axis=0)[-PEAKS:],  # sorted so that a NaN is kept
            np.sort(highs, axis=0)[-PEAKS:],
            np.sum([part.total for part in parts], axis=0),
            np.concatenate([part.sample for part in parts])[kept],
            keys[kept],
            None,
        )

    def summary(self) -> Summary:
        with np.errstate(all="ignore"):
            part = self._merged()
            mean = (part.total / part.count).astype(np.float32)
        averages = self.lows / self.feeds, self.highs / self.feeds
        return Summary(
            part.axis,
            part.count,
            self.feeds,
            part.lows,
            part.highs,
            mean,
            part.sample,
            *averages,
            self.histogram,
        )
