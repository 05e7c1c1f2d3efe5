"""A plan: a float graph, and three tables that say how to quantize it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from workbench.formats.grid import Grid
from workbench.graph.graph import Edge, Graph, Node
from workbench.graph.layer import Layer
from workbench.graph.operators import CLAMPS, MOVES, SHAPE_READERS
from workbench.graph.patterns import operands, results
from workbench.graph.weights import weights_of
from workbench.plan.adjustment import Adjustment, PerChannel
from workbench.plan.form import BIAS, Form
from workbench.plan.kernels import Kernel, KernelTable
from workbench.plan.quantizer import IMPORTER, Quantizer


class Change(NamedTuple):
    """What a pass did to a node, or `declined` to do, and why."""

    node: str
    action: str
    reason: str
    #: The tensor that it is about, if it is about one.
    tensor: str = ""


_UNCHANGED = Adjustment()


class PlanView:
    """Questions that a plan answers, whether it is frozen or being edited."""

    graph: Graph
    table: KernelTable
    quantizers: Mapping[Edge, tuple[Quantizer, ...]]
    adjustments: Mapping[str, Adjustment]
    forms: Mapping[str, Form]
    untaken: frozenset[str]
    coded: frozenset[str]

    def quantizer(self, where: str | Edge) -> Quantizer | None:
        """Return the quantizer next to an edge's reader, or the first on any edge of a tensor."""
        if isinstance(where, Edge):
            return self.quantizers[where][-1] if where in self.quantizers else None
        edges = self.graph.edges(where)
        return next((self.quantizers[e][0] for e in edges if e in self.quantizers), None)

    def input_quantizers(self, node: Node) -> list[Quantizer]:
        """Return the quantizers of the activations that a node reads."""
        found = (self.quantizer(node.edge(index)) for index in range(len(node.inputs)))
        return [q for q in found if q and q.kind == "activation"]

    def adjustment(self, node: Node) -> Adjustment:
        return self.adjustments.get(node.name, _UNCHANGED)

    def is_quantized(self, node: Node | None) -> bool:
        """Tell whether a node has quantizers of its own, whatever it computes in."""
        return node is not None and node.name in self.forms

    def is_integer(self, node: Node | None) -> bool:
        """Tell whether a node's work is planned in integers."""
        return node is not None and node.name in self.forms and self.forms[node.name].integer

    def is_static(self, node: Node | None) -> bool:
        """Tell whether a node is quantized through pairs on its activations."""
        return node is not None and node.name in self.forms and self.forms[node.name].static

    def is_unpaired(self, node: Node | None) -> bool:
        """Tell whether a node is quantized without pairs on its activations."""
        return self.is_quantized(node) and not self.is_static(node)

    def is_absorbed(self, node: Node | None) -> bool:
        """Tell whether the kernel before a node does its work."""
        return node is not None and node.name in self.forms and self.forms[node.name].absorbed

    def giver(self, tensor: str) -> Node | None:
        """Return the node whose kernel gives a tensor, looking through what that absorbs."""
        node = self.graph.producer(tensor)
        while node and self.is_absorbed(node):
            node = self.graph.producer(next(t for t in node.inputs if t in self.graph.varying))
        return node

    def last_of(self, node: Node) -> Node:
        """Return the bias that a node's kernel takes in, or else that node."""
        reader = self.graph.sole_reader(node.output)
        return reader if reader and self.forms.get(reader.name) is BIAS else node

    def is_imported(self, node: Node) -> bool:
        """Tell whether a node came with all the quantizers that its form has, and pinned."""
        edges = [node.edge(index) for index in operands(self.graph, node)]
        if self.is_unpaired(node):
            edges = [e for e in edges if e.tensor in self.graph.constants and e in self.quantizers]
        pairs = map(self.quantizer, edges)
        return all(pair and pair.pinned and pair.owner == IMPORTER for pair in pairs)

    def has_pinned_weight(self, node: Node) -> bool:
        stored = (self.quantizer(weight.edge) for weight in weights_of(self.graph, node))
        return any(pair and pair.pinned for pair in stored)

    def token_grid(self, edge: Edge) -> Grid | None:
        """Return the grid of each row over its peak, if an edge's reader finds a step for each."""
        form = self.forms.get(edge.reader)
        return form.token_grid if form and edge.index == 0 else None

    def per_token(self, tensor: str) -> Edge | None:
        """Return the first edge on which a tensor gets a step for each token."""
        return next(filter(self.token_grid, self.graph.edges(tensor)), None)

    def lender(self, edge: Edge) -> Layer | None:
        """Return the layer whose codes a lookup in a tied table can read, in place of its own."""
        graph = self.graph
        if edge.tensor not in graph.ties or (table := self.quantizer(edge)) is None:
            return None
        lookup = graph.by_name[edge.reader]
        if lookup.op != "Gather" or not self.is_static(lookup):
            return None
        for node in graph.readers(graph.ties[edge.tensor]):
            layer = Layer.of(graph, node)
            pair = layer and self.quantizer(layer.weight_edge)
            if not layer or not pair or pair.axis is None:
                continue
            turn = layer.channel_axis == 1
            same = not table.grid or (pair.grid and pair.grid.turned(turn) == table.grid)
            if same and pair.format.turned(turn) == table.format:
                return layer
        return None

    def format_of(self, node: Node) -> str | None:
        """Return the name of the format that a node has, such as `w8a8`, if it has weights."""
        if not (weights := weights_of(self.graph, node)):
            return None
        if not (stored := next(filter(None, (self.quantizer(w.edge) for w in weights)), None)):
            return "float"
        if grid := self.token_grid(node.edge(0)):
            return f"w{stored.bits}a{grid.format.bits}-token"
        inputs = self.input_quantizers(node) if self.is_static(node) else []
        return f"w{stored.bits}a{inputs[0].bits}" if inputs else f"w{stored.bits}"

    def kernel(self, node: Node) -> Kernel | None:
        """Return the target's integer kernel for a node's operator."""
        return self.table.find(self.graph, node)

    def needs_output_pair(self, node: Node) -> bool:
        kernel = self.kernel(node)
        return kernel is not None and kernel.output_pair

    def fixed_grid(self, tensor: str) -> Grid | None:
        """Return the grid that the form of its producer or its reader gives a tensor."""
        producer, reader = self.graph.producer(tensor), self.graph.sole_reader(tensor)
        made = producer and (form := self.forms.get(producer.name)) and form.output_grid(producer)
        read = reader and (form := self.forms.get(reader.name)) and form.input_grid(reader)
        return made or read or None

    def required_grid(self, pair: Quantizer) -> Grid | None:
        """Return the grid that the kernel which gives a tensor fixes for a 16-bit pair on it."""
        maker = self.graph.producer(pair.tensor)
        kernel = self.kernel(maker) if maker and self.is_integer(maker) else None
        grid = kernel.wide_result if kernel else None
        return grid if grid and grid.format == pair.format else None

    def carried_factor(self, tensor: str) -> PerChannel | None:
        """Return what a tensor is divided by as it leaves its producer."""
        producer = self.graph.producer(tensor)
        return self.adjustment(producer).output_factor if producer else None

    def expected_factor(self, edge: Edge) -> PerChannel | None:
        """Return what the reader of an edge expects its tensor to be divided by."""
        return dict(self.adjustments.get(edge.reader, _UNCHANGED).input_factors).get(edge.index)

    def value_edges(self, tensor: str) -> list[Edge]:
        """Return the uses of a tensor that look at its values."""
        nodes = self.graph.by_name
        return [
            edge
            for edge in self.graph.edges(tensor)
            if edge.reader not in nodes or nodes[edge.reader].op not in SHAPE_READERS
        ]

    def pairs_before(self, node: Node) -> list[Quantizer]:
        """Return the pairs that a node's activations come from, or none unless all come from one.

        A runtime carries pairs across moves, so this looks through those.
        """
        pairs = []
        for index in operands(self.graph, node):
            edge = node.edge(index)
            while edge not in self.quantizers:
                move = self.graph.producer(edge.tensor)
                if move is None or move.op not in MOVES:
                    break
                edge = move.edge(0)
            if pair := self.quantizer(edge):
                pairs.append(pair)
            elif edge.tensor not in self.graph.constants:
                return []
        return pairs

    def pairs_after(self, node: Node) -> list[Quantizer]:
        """Return the pairs that a node's results go to, or none unless they go nowhere else."""

        def reached(tensor: str) -> Iterator[Quantizer | None]:
            for edge in self.value_edges(tensor):
                reader = self.graph.by_name.get(edge.reader)
                if edge not in self.quantizers and reader and reader.op in MOVES | CLAMPS:
                    yield from reached(reader.output)
                else:
                    yield self.quantizer(edge)

        pairs = [pair for t in results(self.graph, self.last_of(node)) for pair in reached(t)]
        return [pair for pair in pairs if pair] if all(pairs) else []


@dataclass(frozen=True, eq=False, repr=False)
class Plan(PlanView):
    """A float graph with its quantizers, changes to constants, and forms. Never edited."""

    graph: Graph
    table: KernelTable
    quantizers: Mapping[Edge, tuple[Quantizer, ...]] = field(default_factory=dict)
    adjustments: Mapping[str, Adjustment] = field(default_factory=dict)
    forms: Mapping[str, Form] = field(default_factory=dict)
    #: The scopes in which passes may place quantizers.
    scopes: frozenset[str] = frozenset({""})
    #: The scopes that would be among those, had calibration ever entered them.
    untaken: frozenset[str] = frozenset()
    #: The nodes whose format the user has chosen.
    asked: frozenset[str] = frozenset()
    #: The inputs and outputs that the file takes and gives as codes.
    coded: frozenset[str] = frozenset()
