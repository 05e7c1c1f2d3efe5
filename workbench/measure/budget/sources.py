"""A plan's quantizers as errors in the float graph, each of which can be priced alone."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from workbench.formats.grid import Grid
from workbench.graph.graph import Array, Edge
from workbench.graph.layer import Layer
from workbench.graph.operators import MOVES
from workbench.graph.patterns import channel_axes
from workbench.lowering.per_token import token_peaks
from workbench.plan.adjustment import PerChannel
from workbench.plan.numbers import Numbers


@dataclass(frozen=True, eq=False)
class Source:
    """An error that the readers on some edges of one tensor get."""

    edges: tuple[Edge, ...]
    #: Gives the values that they get, or None where those are exact.
    apply: Callable[[Array], Array | None]
    #: The axis of channels: an activation's own, or that of the result of a constant's reader.
    axis: int
    #: What is added to that result, to correct its mean.
    shift: Array | None = None
    #: How many pairs in a row round these values alike. Each is to blame for its part.
    run: int = 1
    #: The same, with clipping alone.
    clipping: "Source | None" = None

    @property
    def tensor(self) -> str:
        return self.edges[0].tensor

    def on(self, edge: Edge) -> "Source":
        return replace(self, edges=(edge,), clipping=self.clipping and self.clipping.on(edge))


def sources_of(numbers: Numbers) -> list[Source]:
    """Return a source for each way in which a tensor is rounded, in the order of the network."""
    plan, graph = numbers.plan, numbers.plan.graph
    order = {node.name: place for place, node in enumerate(graph.nodes)}
    tokens = (node.edge(0) for node in graph.nodes if node.name in plan.forms)
    edges = [*plan.quantizers, *filter(plan.token_grid, tokens)]
    alike = defaultdict[object, list[Edge]](list)
    for edge in sorted(edges, key=lambda edge: (order.get(edge.reader, len(order)), edge.index)):
        constant = edge.tensor in graph.constants
        alike[edge if constant else (edge.tensor, *_rounding(numbers, edge))].append(edge)
    axes, runs = channel_axes(graph), _runs(numbers)
    return [
        _of_constant(numbers, group[0])
        if group[0].tensor in graph.constants
        else _of_activation(numbers, tuple(group), axes, runs)
        for group in alike.values()
    ]


def _rounding(numbers: Numbers, edge: Edge) -> tuple[tuple[Grid, ...], PerChannel | None, bool]:
    """Return an activation's grids, what it is divided by, and whether each token is scaled too."""
    plan = numbers.plan
    if pairs := plan.quantizers.get(edge):
        return tuple(numbers.grid(edge, pair) for pair in pairs), pairs[0].factor, False
    return tuple(filter(None, [plan.token_grid(edge)])), plan.expected_factor(edge), True


def _of_activation(
    numbers: Numbers, edges: tuple[Edge, ...], axes: dict[str, int], runs: dict[str, int]
) -> Source:
    grids, factor, per_token = _rounding(numbers, edges[0])
    tensor, spread = edges[0].tensor, factor.spread if factor else np.ones((), np.float32)
    if per_token:
        return Source(edges, partial(_by_token, grids[0], spread), -1)
    axis, run = axes.get(tensor, 1), runs.get(tensor, 1)
    clipping = Source(edges, partial(_clipped, grids, spread), axis, run=run)
    return replace(clipping, apply=partial(_rounded, grids, spread), clipping=clipping)


def _rounded(grids: Sequence[Grid], factor: Array, values: Array) -> Array:
    return reduce(lambda given, grid: grid.rounded(given, factor), grids, values)


def _by_token(grid: Grid, factor: Array, values: Array) -> Array:
    return grid.rounded(values, factor * token_peaks(values / factor))


def _clipped(grids: Sequence[Grid], factor: Array, values: Array) -> Array | None:
    """Half a step past the last code is still rounding."""
    kept = values
    for grid in grids:
        low, high = (
            grid.format.spread(end, values.shape).astype(np.float32) * factor
            for end in (grid.low - grid.step / 2, grid.high + grid.step / 2)
        )
        kept = np.minimum(np.maximum(kept, low), high)
    return None if np.array_equal(kept, values) else kept


def _of_constant(numbers: Numbers, edge: Edge) -> Source:
    plan, graph = numbers.plan, numbers.plan.graph
    node = graph.by_name.get(edge.reader)
    layer, shift = Layer.of(graph, node), None
    if layer and edge == layer.weight_edge:
        adjustment, adder = plan.adjustment(layer.node), graph.sole_reader(layer.node.output)
        if layer.node.op == "MatMul" and adder and not Layer.of(graph, adder):
            adjustment = plan.adjustment(adder)
        if adjustment.shift:
            factor = plan.carried_factor(layer.node.output)
            moved = adjustment.shift.values * (factor.values if factor else 1)
            shift = PerChannel(moved, layer.feature_axis).spread
    axis = layer.feature_axis if layer else 1 if node and node.op in ("Add", "Mul") else -1
    return Source((edge,), lambda _: numbers.in_effect(edge), axis, shift)


def _runs(numbers: Numbers) -> dict[str, int]:
    """Return, for each tensor, the longest chain of moves through it that keeps one grid."""
    links = list(_moved_codes(numbers))
    before, after = defaultdict[str, int](int), defaultdict[str, int](int)
    for given, result in links:
        before[result] = max(before[result], before[given] + 1)
    for given, result in reversed(links):
        after[given] = max(after[given], after[result] + 1)
    return {tensor: before[tensor] + after[tensor] + 1 for link in links for tensor in link}


def _moved_codes(numbers: Numbers) -> Iterator[tuple[str, str]]:
    plan, graph = numbers.plan, numbers.plan.graph
    for node in (node for node in graph.nodes if node.op in MOVES | {"Concat"}):
        given = (node.edge(n) for n, t in enumerate(node.inputs) if t in graph.activations)
        results = {e.tensor: e for t in node.outputs for e in graph.edges(t) if plan.quantizer(e)}
        for edge in filter(plan.quantizer, given):
            same = (t for t, e in results.items() if numbers.grid(e) == numbers.grid(edge))
            yield from ((edge.tensor, result) for result in same)
