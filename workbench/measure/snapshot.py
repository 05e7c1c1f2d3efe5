"""A plan together with its numbers, as tables and as a model."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import onnx
import pandas as pd

from workbench.calibration.statistics import Statistics
from workbench.calibration.summary import Summary
from workbench.errors import unknown
from workbench.formats.grid import Grid
from workbench.graph.graph import Array, Edge
from workbench.graph.layer import Layer
from workbench.graph.patterns import source
from workbench.io.write import to_proto
from workbench.lowering.lowered import Lowered
from workbench.memo import Memo, cached_property
from workbench.pipeline import Pipeline
from workbench.plan.numbers import Numbers
from workbench.plan.plan import Plan
from workbench.targets.base import Target

#: A channel is an outlier if its range is this many times the median channel's.
OUTLIER_RATIO = 4
#: A dead channel's step may be any tiny number, so an axis ends this far below the median step.
STEP_DEPTH = 1e-4
_BINS = 128
_SCALE_COLUMNS = ["tensor", "kind", "channel", "step", "zero_point", "low", "high", "group", "node"]


class TensorGrid(NamedTuple):
    tensor: str
    kind: str
    grid: Grid
    group: str
    node: str


@dataclass(frozen=True, eq=False)
class Snapshot:
    """Everything that can be said of one plan without running it. Large things go in `recent`."""

    plan: Plan
    target: Target
    pipeline: Pipeline
    recent: Memo

    @property
    def statistics(self) -> Statistics:
        return self.pipeline.statistics(self.plan.graph)

    @property
    def numbers(self) -> Numbers:
        return self.pipeline.numbers(self.plan)

    @property
    def lowered(self) -> Lowered:
        return self.recent((self.plan, "lowered"), lambda: self.target.lower(self.numbers))

    @property
    def model(self) -> onnx.ModelProto:
        return self.recent((self.plan, "model"), lambda: to_proto(self.lowered.graph))

    @property
    def scales(self) -> pd.DataFrame:
        """A row for each channel of each quantizer, in the order of the network."""
        return self.recent((self.plan, "scales"), self._scales).copy()

    def _scales(self) -> pd.DataFrame:
        rows = self.grids()
        if not rows:
            return pd.DataFrame(columns=_SCALE_COLUMNS)
        tensors, kinds, grids, groups, nodes = zip(*rows, strict=True)
        counts = [grid.step.size for grid in grids]

        def repeated(names: tuple[str, ...]) -> Array:
            return np.array(names, object).repeat(counts)

        def joined(field: str) -> Array:
            return np.concatenate([np.ravel(getattr(grid, field)) for grid in grids])

        channels = np.concatenate([np.arange(count) for count in counts])
        numbers = map(joined, ("step", "zero_point", "low", "high"))
        columns = (
            repeated(tensors),
            repeated(kinds),
            channels,
            *numbers,
            repeated(groups),
            repeated(nodes),
        )
        return pd.DataFrame(dict(zip(_SCALE_COLUMNS, columns, strict=True)))

    def grids(self, biases: bool = True) -> list[TensorGrid]:
        """Return the distinct grids of the quantizers, in the order of the network."""
        first: dict[tuple[str, Grid], TensorGrid] = {}
        for each in self._grids(biases):
            first.setdefault((each.tensor, each.grid), each)
        return list(first.values())

    def _grids(self, biases: bool) -> Iterator[TensorGrid]:
        graph, numbers = self.plan.graph, self.numbers
        for edge in self.edges:
            node = graph.by_name.get(edge.reader)
            for pair in self.plan.quantizers[edge]:
                kind = "activation" if pair.kind == "activation" else "weight"
                own = numbers.grid(edge, pair)
                yield TensorGrid(edge.tensor, kind, own, pair.group, self.node_of(edge))
            layer = Layer.of(graph, node) if biases else None
            if layer and edge == layer.weight_edge and (grid := numbers.bias_grid(layer)):
                yield TensorGrid(layer.bias_name, "bias", grid, layer.bias_name, layer.node.name)

    @cached_property
    def edges(self) -> list[Edge]:
        """The edges that have quantizers, in the order of their readers."""
        order = {node.name: place for place, node in enumerate(self.plan.graph.nodes)}
        return sorted(
            self.plan.quantizers, key=lambda e: (order.get(e.reader, len(order)), e.index)
        )

    def node_of(self, edge: Edge) -> str:
        """Return the node that stands for an edge's tensor: its source, or else its reader."""
        graph = self.plan.graph
        if edge.tensor in graph.constants:
            return edge.reader
        maker = source(graph, edge.tensor)
        return maker.name if maker else graph.edges(edge.tensor)[0].reader

    def channels(self, tensor: str) -> pd.DataFrame:
        """Return each channel's range as its quantizer sees it, and the levels that it uses."""
        view = self._view(tensor)
        (low, high), grid = view.extremes(), view.grid
        span = np.maximum(high, 0) - np.minimum(low, 0)
        step = levels = np.full(len(span), np.nan)
        if grid and grid.step.size in (1, len(span)):
            step = np.broadcast_to(grid.step, span.shape)
            ends = [np.rint(np.clip(end, grid.low, grid.high) / step) for end in (low, high)]
            levels = ends[1] - ends[0] + 1
        outlier = span > OUTLIER_RATIO * np.median(span[span > 0]) if span.any() else span > 0
        columns = {"low": low, "high": high, "step": step, "levels": levels, "outlier": outlier}
        return pd.DataFrame({"channel": np.arange(len(span)), **columns})

    def distribution(self, tensor: str) -> pd.DataFrame:
        """Return a histogram of the values that a tensor's quantizer sees."""
        counts, ends = self._view(tensor).histogram()
        return pd.DataFrame({"low": ends[:-1], "high": ends[1:], "count": counts})

    def _view(self, tensor: str) -> "_Constant | _Activation":
        graph, numbers = self.plan.graph, self.numbers
        reader = next(iter(graph.readers(tensor)), graph.by_name.get(tensor.removesuffix("/bias")))
        layer = Layer.of(graph, reader)
        if layer and tensor == layer.bias_name and (grid := numbers.bias_grid(layer)):
            return _Constant(grid, np.asarray(numbers.bias(layer)), 0)
        if not (edges := graph.edges(tensor)):
            raise unknown("tensor", tensor, dict.fromkeys(edge.tensor for edge in self.edges))
        edge = next((edge for edge in edges if edge in self.plan.quantizers), edges[0])
        pair = self.plan.quantizer(tensor)
        grid = numbers.grid(edge, pair) if pair else None
        if tensor in graph.constants:
            axis = (
                layer.channel_axis
                if layer and layer.weight_edge == edge
                else grid.axis
                if grid
                else None
            )
            return _Constant(grid, numbers.constant(edge), axis)
        summary = self.statistics.get(tensor)
        if summary and pair and pair.factor:
            summary = summary.divided(pair.factor.values)
        return _Activation(grid, summary)


class _Constant(NamedTuple):
    grid: Grid | None
    values: Array
    axis: int | None

    def extremes(self) -> tuple[Array, Array]:
        others = tuple(axis for axis in range(self.values.ndim) if axis != self.axis)
        return np.ravel(self.values.min(others)), np.ravel(self.values.max(others))

    def histogram(self) -> tuple[Array, Array]:
        return np.histogram(self.values[np.isfinite(self.values)].astype(np.float64), _BINS)


class _Activation(NamedTuple):
    grid: Grid | None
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
