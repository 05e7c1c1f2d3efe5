"""The error at each quantized tensor: what it adds alone, and what has built up."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np
import pandas as pd

from workbench.formats.grid import Grid
from workbench.graph.arrays import by_channel
from workbench.graph.graph import Array, Edge
from workbench.graph.patterns import channel_axes, relevant_bounds
from workbench.graph.weights import weights_of
from workbench.lowering.lowered import Counterpart
from workbench.lowering.per_token import LEAST_PEAK
from workbench.measure.intervals import decibels
from workbench.measure.outputs.masks import masked
from workbench.measure.snapshot import Snapshot
from workbench.plan.numbers import Numbers
from workbench.progress import check, track
from workbench.runtime.noise import with_fixed_noise
from workbench.runtime.probe import Probe
from workbench.runtime.session import side_by_side
from workbench.samples import Feed

#: About this many feeds are used, and this many values of each tensor in each.
_FEEDS = 16
_VALUES = 2**15

COLUMNS = [
    "tensor", "local_sqnr", "cumulative_sqnr", "clipped", "worst_channel",
    "clipping_sqnr", "rounding_sqnr", "worst_channel_sqnr", "weight_sqnr", "node",
]  # fmt: skip


def layer_table(snapshot: Snapshot, feeds: Sequence[Feed]) -> pd.DataFrame:
    """Return a row for each quantized activation that the feeds reach, and each layer's input.

    `local_sqnr` is of the float values put through the tensor's own pair, and splits into
    `clipping_sqnr` and `rounding_sqnr`. `cumulative_sqnr` is of its values in the quantized model,
    run by `Target.probe`. `weight_sqnr` is of the worst weight that multiplies it.
    """
    graph, lowered, numbers = snapshot.plan.graph, snapshot.lowered, snapshot.numbers
    axes, gauges = channel_axes(graph), dict[str, _Gauge]()
    plan = snapshot.plan
    for edge in _watched(snapshot):
        if edge.tensor not in gauges and (twin := lowered.counterparts.get(edge.tensor)):
            pairs, tokens = plan.quantizers.get(edge), plan.per_token(edge.tensor)
            grid = numbers.grid(edge, pairs[0]) if pairs else tokens and plan.token_grid(tokens)
            axis = grid.axis if grid and grid.axis is not None else axes.get(edge.tensor, 1)
            bounds = relevant_bounds(graph, edge.tensor)
            gauges[edge.tensor] = _Gauge(edge, twin, grid, not pairs, axis, bounds)
    if not gauges:
        return pd.DataFrame(columns=COLUMNS)
    twins = {gauge.twin.tensor for gauge in gauges.values()} & lowered.graph.position.keys()
    exact = Probe(with_fixed_noise(graph), gauges)
    rounded = snapshot.target.probe(with_fixed_noise(lowered.graph), sorted(twins))

    def observe(feed: Feed) -> list[tuple[str, Array]]:
        wanted, got, sums = exact(feed), rounded(feed), []
        for tensor, arrays in wanted.items():
            others = got.get(gauges[tensor].twin.tensor, [])
            comparable = [a.shape for a in arrays] == [a.shape for a in others]  # same branches
            for array, other in zip(arrays, others if comparable else repeat(None), strict=False):
                sums += [(tensor, gauges[tensor].read(array, other))] if array.size else []
        return sums

    chosen = feeds[:: -(-len(feeds) // _FEEDS)]
    parts: defaultdict[str, list[Array]] = defaultdict(list)
    for sums in track(side_by_side(observe, chosen, check), "Measuring layers", len(chosen)):
        for tensor, found in sums:
            parts[tensor].append(found)
    rows = [
        (tensor, *_row(parts[tensor]), _weight_sqnr(numbers, edge), snapshot.node_of(edge))
        for tensor, (edge, *_) in gauges.items()
        if parts[tensor]
    ]
    return pd.DataFrame(rows, columns=COLUMNS)


def _watched(snapshot: Snapshot) -> Iterator[Edge]:
    """Yield the edges with quantizers, and the float input of each layer that has no pair."""
    plan = snapshot.plan
    for edge in snapshot.edges:
        node = plan.graph.by_name.get(edge.reader)
        if node and not plan.is_static(node) and not plan.quantizer(node.inputs[0]):
            yield node.edge(0)
        yield edge


class _Gauge(NamedTuple):
    """Measures the errors at one tensor. Values beyond `bounds` count as being at them."""

    edge: Edge
    twin: Counterpart
    #: None if it is not rounded. That of tokens is for each row over its peak.
    grid: Grid | None
    per_token: bool
    axis: int
    bounds: tuple[float, float]

    def read(self, exact: Array, quantized: Array | None) -> Array:
        """Return, for each channel, the sums that `_row` unpacks."""
        factor = 1 if self.twin.factor is None else self.twin.factor.ravel()
        values = self._rows(exact).clip(*self.bounds)
        hidden = masked(values) | ~(np.abs(values) < 1e30)
        values[hidden] = 0
        rounded, clipped = self._rounded(values, factor)
        local = (rounded.clip(*self.bounds) - values) ** 2
        built_up = compared = np.zeros_like(values)
        if quantized is not None:
            got = (self._rows(quantized) - self.twin.offset) / self.twin.gain * factor
            got = self._rounded(got, factor)[0] if self.per_token else got
            built_up = (got.clip(*self.bounds) - values) ** 2
            built_up[hidden] = 0
            compared = values**2
        count = np.ones_like(values)
        terms = values**2, local * clipped, local * ~clipped, built_up, compared, clipped, count
        return np.stack([term.sum(axis=0) for term in terms])

    def _rounded(self, rows: Array, factor: Array | int) -> tuple[Array, Array]:
        """Return values as the grid gives them back, and which of them it clips."""
        if self.grid is None:
            return rows, np.zeros(rows.shape, bool)
        if self.per_token:
            factor = factor * np.abs(rows / factor).max(axis=1, keepdims=True).clip(min=LEAST_PEAK)
        step, low, high = (
            each * factor for each in (self.grid.step, self.grid.low, self.grid.high)
        )
        clipped = (rows < low - step / 2) | (rows > high + step / 2)
        return (np.rint(rows / step) * step).clip(low, high), clipped & (not self.per_token)

    def _rows(self, array: Array) -> Array:
        """Return some positions as `[position, channel]`: the same for arrays of one shape."""
        cube = by_channel(array, self.axis)
        outer, channels, inner = cube.shape
        count = min(outer * inner, max(64, _VALUES // channels))
        at = np.random.default_rng(0).choice(outer * inner, count, replace=False)
        return cube[at // inner, :, at % inner].astype(np.float64)


def _row(parts: list[Array]) -> tuple[float | int, ...]:
    if len({part.shape for part in parts}) > 1:
        parts = [part.sum(axis=1, keepdims=True) for part in parts]
    totals = np.sum(parts, axis=0)
    signal, clipping, rounding, built_up, compared, clipped, count = totals.sum(axis=1)
    channels = decibels(totals[0], totals[1] + totals[2])
    return (
        float(decibels(signal, clipping + rounding)),
        float(decibels(compared, built_up)) if compared else np.nan,
        clipped / count,
        int(channels.argmin()),
        float(decibels(signal, clipping)),
        float(decibels(signal, rounding)),
        float(channels.min()),
    )


def _weight_sqnr(numbers: Numbers, edge: Edge) -> float:
    graph, ratios = numbers.plan.graph, []
    for stored in (
        w.edge for reader in graph.readers(edge.tensor) for w in weights_of(graph, reader)
    ):
        if stored in numbers.plan.quantizers:
            weight = numbers.constant(stored)
            error = numbers.grid(stored).dequantize(numbers.codes(stored)) - weight
            ratios.append(
                float(decibels(float(np.vdot(weight, weight)), float(np.vdot(error, error))))
            )
    return min(ratios, default=np.nan)
