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
from workbench.graph.arrays import abs_max
from workbench.graph.graph import Array, Edge, Graph
from workbench.graph.layer import Layer
from workbench.graph.patterns import relevant_bounds, source
from workbench.graph.weights import weights_of
from workbench.io.write import to_proto
from workbench.lowering.ends import with_integer_ends
from workbench.lowering.lowered import Lowered
from workbench.measure.views import Activation, Constant, Tokens, View
from workbench.memo import Memo, cached_property
from workbench.pipeline import Pipeline
from workbench.plan.adjustment import PerChannel
from workbench.plan.numbers import Numbers, Outline
from workbench.plan.plan import Plan
from workbench.targets.base import Target

#: A channel is an outlier if its range is this many times the median channel's.
OUTLIER_RATIO = 4
#: A dead channel's step may be any tiny number, so an axis ends this far below the median step.
STEP_DEPTH = 1e-4
_SCALE_COLUMNS = [
    "tensor",
    "kind",
    "channel",
    "step",
    "zero_point",
    "low",
    "high",
    "group",
    "node",
    "block",
]


class TensorGrid(NamedTuple):
    tensor: str
    kind: str
    grid: Grid
    group: str
    node: str
    #: The tensor's axis of channels, if it has one.
    axis: int | None = None

    def by_channel(self, per_step: Array) -> Array:
        """Arrange a value for each step as `[channel, block]`."""
        if not self.grid.format.block:
            return per_step.reshape(-1, 1)
        if self.axis is None:
            blocks = np.moveaxis(per_step, self.grid.axis or 0, -1)
            return blocks.reshape(-1, blocks.shape[-1])
        return np.moveaxis(per_step, self.axis, 0).reshape(per_step.shape[self.axis], -1)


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
    def file(self) -> Graph:
        """That graph with codes at the ends for which the plan has them."""
        if not (coded := self.plan.coded):
            return self.lowered.graph
        return self.recent(
            (self.plan, "file"), lambda: with_integer_ends(self.lowered.graph, coded)
        )

    @property
    def outline(self) -> Lowered:
        """The nodes of `lowered`, without the time to round its weights. It is not to be run."""
        numbers = Outline(self.plan, self.statistics)
        return self.recent((self.plan, "outline"), lambda: self.target.lower(numbers))

    @property
    def model(self) -> onnx.ModelProto:
        return self.recent((self.plan, "model"), lambda: to_proto(self.file))

    @property
    def scales(self) -> pd.DataFrame:
        """A row for each channel of each quantizer, in the order of the network."""
        return self.recent((self.plan, "scales"), self._scales).copy()

    def _scales(self) -> pd.DataFrame:
        rows = self.grids()
        if not rows:
            return pd.DataFrame(columns=_SCALE_COLUMNS)
        tensors, kinds, grids, groups, nodes, _ = zip(*rows, strict=True)
        counts = [grid.step.size for grid in grids]

        def repeated(names: tuple[str, ...]) -> Array:
            return np.array(names, object).repeat(counts)

        def joined(field: str) -> Array:
            parts = (row.by_channel(getattr(row.grid, field)) for row in rows)
            return np.concatenate(
                [p if p.dtype.kind != "V" else p.astype(int) for p in parts], None
            )

        places = [np.indices(row.by_channel(row.grid.step).shape).reshape(2, -1) for row in rows]
        channels, blocks = np.concatenate(places, axis=1)
        numbers = map(joined, ("step", "zero_point", "low", "high"))
        columns = (
            repeated(tensors),
            repeated(kinds),
            channels,
            *numbers,
            repeated(groups),
            repeated(nodes),
            blocks,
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
                axis = self._output_axis(edge, own) if own.format.block else None
                yield TensorGrid(edge.tensor, kind, own, pair.group, self.node_of(edge), axis)
            layer = Layer.of(graph, node)
            if not layer or edge != layer.weight_edge:
                continue
            data = layer.data_edge
            if self.plan.token_grid(data) and (grid := self.token_steps(data)):
                yield TensorGrid(data.tensor, "token", grid, data.tensor, self.node_of(data))
            if biases and (grid := numbers.bias_grid(layer)):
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
        return maker.name if maker else edge.reader

    def channels(self, tensor: str) -> pd.DataFrame:
        """Return each channel's range as its quantizer sees it, and the levels that it uses."""
        view = self.view(tensor)
        (low, high), (step, levels) = view.extremes(), view.steps_and_levels()
        outlier = view.spreads() > OUTLIER_RATIO
        columns = {"low": low, "high": high, "step": step, "levels": levels, "outlier": outlier}
        return pd.DataFrame({"channel": np.arange(len(low)), **columns})

    def distribution(self, tensor: str) -> pd.DataFrame:
        """Return a histogram of the values that a tensor's quantizer sees."""
        counts, ends = self.view(tensor).histogram()
        return pd.DataFrame({"low": ends[:-1], "high": ends[1:], "count": counts})

    def matters(self, tensor: str) -> tuple[bool, bool]:
        """Tell whether values below a tensor's range, and above it, matter to what reads it."""
        graph, pair = self.plan.graph, self.plan.quantizer(tensor)
        grid, (least, most) = self.view(tensor).grid, relevant_bounds(graph, tensor)
        if grid is None or pair is None:
            return True, True
        step, factor = grid.step.max(), pair.factor.values.min() if pair.factor else 1
        low, high = (grid.low.min() - step) * factor, (grid.high.max() + step) * factor
        return bool(low > least), bool(high < most)

    def view(self, tensor: str) -> View:
        """Return a tensor's values as its quantizer sees them."""
        graph, numbers = self.plan.graph, self.numbers
        reader = next(iter(graph.readers(tensor)), graph.by_name.get(tensor.removesuffix("/bias")))
        layer = Layer.of(graph, reader)
        if layer and tensor == layer.bias_name and (grid := numbers.bias_grid(layer)):
            return Constant(grid, np.asarray(numbers.bias(layer)), 0)
        if not (edges := graph.edges(tensor)):
            raise unknown("tensor", tensor, dict.fromkeys(edge.tensor for edge in self.edges))
        edge = next((edge for edge in edges if edge in self.plan.quantizers), edges[0])
        pair = self.plan.quantizer(tensor)
        grid = numbers.grid(edge, pair) if pair else None
        if tensor in graph.constants:
            return Constant(grid, numbers.constant(edge), self._output_axis(edge, grid))
        if not pair and (tokens := self.plan.per_token(tensor)):
            summary = self._seen(tokens, self.plan.expected_factor(tokens))
            return Tokens(self.token_steps(tokens), summary)
        return Activation(grid, self._seen(edge, pair.factor if pair else None))

    def _seen(self, edge: Edge, factor: PerChannel | None) -> Summary | None:
        summary = self.statistics.get(edge.tensor)
        return summary.divided(factor.values) if summary and factor else summary

    def _output_axis(self, edge: Edge, grid: Grid | None) -> int | None:
        """Return the axis of a constant's channels."""
        graph, reader = self.plan.graph, self.plan.graph.by_name.get(edge.reader)
        for weight in weights_of(graph, reader) if reader else ():
            if weight.edge == edge and weight.output_axis is not None:
                return weight.output_axis
        return grid.axis if grid and not grid.format.block else None

    def token_steps(self, edge: Edge) -> Grid | None:
        """Return the steps that some tokens of the calibration data get on an edge."""
        unit = self.plan.token_grid(edge)
        if unit is None:
            return None
        summary = self._seen(edge, self.plan.expected_factor(edge))
        if summary is None or summary.axis != -1:
            return None
        return Grid.of(
            unit.format.along(0), abs_max(summary.sample, 0) * unit.step, int(unit.zero_point)
        )
