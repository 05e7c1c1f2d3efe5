"""Finding the regions of a plan."""

import math
from collections import defaultdict
from itertools import pairwise

import numpy as np

from workbench.algorithms.regions import Region
from workbench.calibration.statistics import Statistics
from workbench.graph.graph import Array, Edge, Node
from workbench.graph.layer import Layer
from workbench.graph.operators import CLAMPS, GATED, POOLS, RESHAPES
from workbench.graph.patterns import clamp_bounds, source
from workbench.lowering.gated import GateAndMul
from workbench.plan.draft import PINNED, Draft
from workbench.plan.form import FOLDED

_SPATIAL = POOLS | {"MaxPool", "Resize"}


def find_regions(plan: Draft, statistics: Statistics) -> list[Region]:
    """Return the regions that hold a quantized tensor and have not been rescaled."""
    return _Finder(plan, statistics).regions()


class _Finder:
    """Numbers every channel of every source, and merges the numbers that must be equal."""

    def __init__(self, plan: Draft, statistics: Statistics) -> None:
        self.plan, self.graph, self.statistics = plan, plan.graph, statistics
        layers = (Layer.of(self.graph, node) for node in self.graph.nodes)
        self.absorbing = {each.node.name: each for each in layers if each and _absorbs(plan, each)}
        self.channels: dict[str, Array] = {}
        self.axes: dict[str, int] = {}  # counted from the end
        self.carriers: dict[Node, tuple[int, ...]] = {}
        self.sources: dict[str, Layer] = {}
        self.equal: list[tuple[Array, Array]] = []
        self.leader: dict[str, str] = {}
        self.parts: dict[str, str] = {}
        self.count = 0

    def regions(self) -> list[Region]:
        for scope in self.graph.scopes.values():
            for tensor in scope.inputs:
                self._enter(tensor)
        for node in self.graph.nodes:
            self._visit(node)
        self.parts = {tensor: self._find(tensor) for tensor in self.channels}
        self._tie_sharers()
        members = defaultdict(list)
        for tensor in self.channels:
            members[self._find(tensor)].append(tensor)
        labels = _merged(self.count, self.equal)
        regions = [self._region(tensors, labels) for tensors in members.values()]
        return [r for r in regions if r.quantized and not any(map(self._rescaled, r.quantized))]

    def _tie_sharers(self) -> None:
        weights = {layer.weight_edge.tensor: layer for layer in self.absorbing.values()}
        for layer in weights.values():
            sharers = layer.sharers
            inputs = [each.data_edge.tensor for each in sharers if self._can_sink(each)]
            outputs = [each.node.output for each in sharers if each.node.output in self.sources]
            for first, second in (*pairwise(inputs), *pairwise(outputs)):
                self.equal.append((self.channels[first], self.channels[second]))
                self.leader[self._find(second)] = self._find(first)

    def _can_sink(self, layer: Layer) -> bool:
        """Tell whether a layer's input is in a region, with the layer's own channels."""
        tensor = layer.data_edge.tensor
        layout = (
            (len(self.channels[tensor]), self.axes[tensor]) if tensor in self.channels else None
        )
        return layout == (layer.inputs, layer.feature_axis)

    def _rescaled(self, tensor: str) -> bool:
        pair = self.plan.quantizer(tensor)
        return bool(pair and pair.factor) or any(
            map(self.plan.expected_factor, self._unpaired(tensor))
        )

    def _unpaired(self, tensor: str) -> list[Edge]:
        """Return where a tensor goes into layers that have no pairs, and can take a factor."""
        plan, readers = self.plan, self.graph.readers(tensor)
        layers = filter(None, (self.absorbing.get(node.name) for node in readers))
        return [layer.data_edge for layer in layers if plan.is_unpaired(layer.node)]

    def _start(self, tensor: str, channels: int, axis: int) -> None:
        self.channels[tensor], self.axes[tensor] = np.arange(channels) + self.count, axis
        self.leader[tensor] = tensor
        self.count += channels

    def _enter(self, tensor: str) -> None:
        pair = self.plan.quantizer(tensor)
        rounded = not pair.pinned if pair else self._unpaired(tensor)
        if rounded and (summary := self.statistics.get(tensor)):
            self._start(tensor, summary.channels, summary.axis)

    def _visit(self, node: Node) -> None:
        layer = self.absorbing.get(node.name)
        if layer and node.op != "MatMul" and not layer.tied:
            self.sources[node.output] = layer
            self._start(node.output, layer.outputs, layer.feature_axis)
        elif carried := self._carried(node):
            tensors = [node.inputs[index] for index in carried]
            parts = [self.channels[tensor] for tensor in tensors]
            if node.op == "Add":
                self.equal.append((parts[0], parts[1]))
            elif node.op == "DepthToSpace":
                parts = _by_place(node, parts[0])
                self.equal += pairwise(parts)
            self.carriers[node] = carried
            self.channels[node.output] = np.concatenate(parts) if node.op == "Concat" else parts[0]
            rank = len(self.graph.shape(node.output) or ())
            self.axes[node.output] = 1 - rank if node.op in RESHAPES else self.axes[tensors[0]]
            self.leader[node.output] = self._find(tensors[0])
            for tensor in tensors[1:]:
                self.leader[self._find(tensor)] = self.leader[node.output]
        else:
            for tensor in self.graph.activations.intersection(node.outputs):
                self._enter(tensor)

    def _carried(self, node: Node) -> tuple[int, ...]:
        """Return the inputs whose factor a node can hand on to its output."""
        graph, op = self.graph, node.op
        indices: tuple[int, ...]
        if op == "Mul":
            gated = [_is_gate(self.plan, tensor) for tensor in node.inputs]
            indices = (gated.index(False),) if sorted(gated) == [False, True] else ()
        else:
            indices = tuple(range(len(node.inputs))) if op in ("Add", "Concat") else (0,)
        tensors = [node.input(index) for index in indices]
        if not tensors or any(tensor not in self.channels for tensor in tensors):
            return ()
        axis, width = self.axes[tensors[0]], len(self.channels[tensors[0]])
        before, after = graph.shape(tensors[0]) or (), graph.shape(node.output) or ()
        second = len(before) + axis == 1 or (not before and axis < -1)
        if any(self.axes[tensor] != axis for tensor in tensors):
            return ()
        if op in CLAMPS:
            bounds = clamp_bounds(graph, node)
            folded = self.plan.forms.get(node.name) is FOLDED
            fits = bounds is not None and bounds[0] == 0 and (folded or bounds[1] == math.inf)
        elif op in GATED:
            fits = isinstance(self.plan.forms.get(node.name), GateAndMul) and axis < -1
        elif op in _SPATIAL:
            fits = second and (
                op != "Resize" or (after[1:2] == (width,) and _fills_with_zero(node))
            )
        elif op in ("DepthToSpace", "Slice"):
            axes = graph.constants.get(node.input(3), np.ones(1))
            fits = second and (op != "Slice" or (bool(before) and min(axes % len(before)) > 1))
        elif op in RESHAPES:
            fits = second and after[1:2] == (width,) and _product(before[2:]) == _product(after[2:])
        elif op == "Concat":
            fits = node.attribute("axis") in (axis, len(after) + axis if after else axis)
        elif op == "Add":
            fits = len(self.channels[tensors[1]]) == width
        else:
            fits = op == "LeakyRelu" or (op == "Mul" and width > 1)
        return indices if fits else ()

    def _find(self, tensor: str) -> str:
        while self.leader[tensor] != tensor:
            self.leader[tensor] = self.leader[self.leader[tensor]]
            tensor = self.leader[tensor]
        return tensor

    def _region(self, tensors: list[str], labels: Array) -> Region:
        region, plan, graph = Region(), self.plan, self.graph
        used = np.unique(np.concatenate([labels[self.channels[tensor]] for tensor in tensors]))
        for tensor in tensors:
            region.channels[tensor] = np.searchsorted(used, labels[self.channels[tensor]])
            region.axes[tensor], region.parts[tensor] = self.axes[tensor], self.parts[tensor]
            producer, pair = graph.producer(tensor), plan.quantizer(tensor)
            if tensor in self.sources:
                region.sources.append(self.sources[tensor])
            elif producer in self.carriers:
                region.carriers[producer] = self.carriers[producer]
            else:
                region.entries.append(tensor)
                maker = source(graph, tensor)
                if maker and _ends_in_pair(plan, maker):
                    region.obstacle = f"{maker.name} cannot absorb a factor"
            if pair or (self._unpaired(tensor) and self.statistics.get(tensor)):
                region.quantized.append(tensor)
                self._check_pair(region, tensor, bool(pair and pair.pinned))
            for edge in plan.value_edges(tensor):
                self._follow(region, edge)
        if region.needs_mul and plan.table.all_integer:
            region.obstacle = region.obstacle or "that would take a Mul in float"
        return region

    def _check_pair(self, region: Region, tensor: str, pinned: bool) -> None:
        if pinned or self.plan.fixed_grid(tensor):
            region.obstacle = PINNED if pinned else "a gate fixes its range"
            return
        if tensor in self.plan.coded:
            region.obstacle = f"the codes of {tensor} are an input or an output, with one step"
        summary = self.statistics[tensor]
        if (summary.channels, summary.axis) != (len(self.channels[tensor]), self.axes[tensor]):
            region.obstacle = f"the readers of {tensor} disagree about its channel axis"

    def _follow(self, region: Region, edge: Edge) -> None:
        reader = self.graph.by_name.get(edge.reader)
        layer = self.absorbing.get(edge.reader)
        if reader and edge.index in self.carriers.get(reader, ()):
            return
        rounded = edge in self.plan.quantizers or edge in self._unpaired(edge.tensor)
        if edge.tensor in region.entries and not rounded:
            return  # it reads the tensor before the Mul
        if layer and edge == layer.data_edge and self._can_sink(layer):
            region.sinks.append(layer)
            for other in layer.sharers:
                if other.data_edge in self.plan.quantizers and not self._can_sink(other):
                    region.obstacle = f"{other.node.name} shares a weight, but not its channels"
        else:
            region.exits.append(edge)
            if reader and self.plan.is_static(reader):
                region.obstacle = f"{reader.name} cannot absorb a factor"


def _absorbs(plan: Draft, layer: Layer) -> bool:
    """Tell whether a layer's weight can take factors, without being stored again."""
    sharers = layer.sharers
    pairs = (plan.quantizer(each.weight_edge) for each in sharers)
    pinned = any(pair and pair.pinned for pair in pairs)
    return bool(sharers) and not pinned and all(each.regular for each in sharers)


def _ends_in_pair(plan: Draft, node: Node) -> bool:
    """Tell whether a node's kernel takes in the next Q, so that no Mul may come between them."""
    kernel = plan.kernel(node) if plan.is_static(node) else None
    return kernel is not None and (kernel.output_pair or kernel is plan.table.residual)


def _is_gate(plan: Draft, tensor: str) -> bool:
    producer = plan.graph.producer(tensor)
    while producer and producer.op in RESHAPES:
        producer = plan.graph.producer(producer.inputs[0])
    return tensor in plan.graph.constants or bool(producer and producer.op.endswith("Sigmoid"))


def _by_place(shuffle: Node, channels: Array) -> list[Array]:
    """Return, for each place in a block of a DepthToSpace, the channels that go there."""
    places = shuffle.attribute("blocksize") ** 2
    by_channel = shuffle.attribute("mode", b"DCR") == b"CRD"
    return list(channels.reshape(-1, places).T if by_channel else channels.reshape(places, -1))


def _fills_with_zero(resize: Node) -> bool:
    return not resize.attribute("extrapolation_value")


def _product(dims: tuple[int | str | None, ...]) -> float:
    """Return the number of elements, or NaN, which equals nothing, if that is unknown."""
    return math.prod(dim if isinstance(dim, int) else math.nan for dim in dims)


def _merged(count: int, equal: list[tuple[Array, Array]]) -> Array:
    """Label each channel with the least number of those that must equal it."""
    labels, changed = np.arange(count), True
    while changed:
        changed = False
        for left, right in equal:
            if np.any(labels[left] != labels[right]):
                least, changed = np.minimum(labels[left], labels[right]), True
                np.minimum.at(labels, left, least)
                np.minimum.at(labels, right, least)
    return labels
