"""A plan: a float graph, and three tables that say how to quantize it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Literal, NamedTuple

from workbench.formats.grid import Grid, PerChannel
from workbench.graph.graph import Array, Edge, Graph, Node
from workbench.graph.layer import Layer
from workbench.graph.operators import CLAMPS, MOVES, SHAPE_READERS
from workbench.graph.patterns import operands, results
from workbench.plan.kernels import Rules

Method = Literal["headroom", "minmax", "average", "percentile", "entropy", "mse"]
Kind = Literal["activation", "weight", "constant"]

#: The owner of the quantizers that came with the model.
IMPORTER = "import_qdq"


class RangeRule(NamedTuple):
    """How an activation's range is chosen from its statistics."""

    method: Method = "minmax"
    percentile: float = 99.999


@dataclass(frozen=True)
class Quantizer:
    """One Q/DQ pair on one edge.

    A `weight` is signed and symmetric. A `constant`, such as an operand of Add, takes the type of
    the activations that it meets.
    """

    tensor: str
    kind: Kind
    #: The pass that put it there.
    owner: str
    #: Quantizers of one group share a scale, which covers all their ranges.
    group: str
    bits: int = 8
    axis: int | None = None
    rule: RangeRule = field(default_factory=RangeRule)
    #: It quantizes the tensor divided by this.
    factor: PerChannel | None = None
    #: The numbers of an imported quantizer, which no pass may change.
    grid: Grid | None = None
    #: The nodes whose kernels need it.
    serves: frozenset[str] = frozenset()

    @property
    def pinned(self) -> bool:
        return self.grid is not None


def kind_of(graph: Graph, edge: Edge) -> Kind:
    """Return the kind of quantizer that belongs on an edge."""
    if edge.tensor not in graph.constants:
        return "activation"
    layer = Layer.of(graph, graph.by_name.get(edge.reader))
    return "weight" if layer and edge == layer.weight_edge else "constant"


@dataclass(frozen=True, eq=False)
class Codes:
    """A weight's codes, chosen by something better than rounding to nearest."""

    values: Array
    grid: Grid


@dataclass(frozen=True)
class Adjustment:
    """Changes to a node's constants.

    The node reads some inputs, by index, divided by `input_factors`, and gives its output divided
    by `output_factor`. A weight absorbs both; any other node merely carries the factor through.
    """

    input_factors: tuple[tuple[int, PerChannel], ...] = ()
    output_factor: PerChannel | None = None
    #: The least step for each channel of the weight, and the input codes that this is safe for.
    min_step: PerChannel | None = None
    largest_inputs: PerChannel | None = None
    codes: Codes | None = None
    #: Added to the bias.
    shift: PerChannel | None = None


class Form(Enum):
    """How a node is lowered, if not simply in float."""

    INTEGER = "integer"
    #: Its inputs have pairs, but the target has no integer kernel for it.
    ROUNDED = "rounded"
    #: A Relu or Clip that the range of the pair after it replaces.
    FOLDED = "folded"
    #: A HardSigmoid that costs nothing: the codes of its input, read with step 1/255.
    GATE = "gate"
    #: A hard-swish or SiLU as an integer gate and an integer Mul.
    GATED = "gated"
    #: A Gather that picks codes and their steps, and dequantizes only those rows.
    ROWS = "rows"


class Change(NamedTuple):
    """What a pass did to a node, or `declined` to do, and why."""

    node: str
    action: str
    reason: str


_UNCHANGED = Adjustment()


class Tables:
    """Questions that a plan answers, whether it is frozen or being edited."""

    graph: Graph
    rules: Rules
    quantizers: Mapping[Edge, tuple[Quantizer, ...]]
    adjustments: Mapping[str, Adjustment]
    forms: Mapping[str, Form]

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

    def is_integer(self, node: Node | None) -> bool:
        return node is not None and node.name in self.forms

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

        pairs = [pair for tensor in results(self.graph, node) for pair in reached(tensor)]
        return [pair for pair in pairs if pair] if all(pairs) else []


@dataclass(frozen=True, eq=False, repr=False)
class Plan(Tables):
    """A float graph with its quantizers, changes to constants, and forms. Never edited."""

    graph: Graph
    rules: Rules
    quantizers: Mapping[Edge, tuple[Quantizer, ...]] = field(default_factory=dict)
    adjustments: Mapping[str, Adjustment] = field(default_factory=dict)
    forms: Mapping[str, Form] = field(default_factory=dict)
    #: The scopes in which passes may place quantizers.
    scopes: frozenset[str] = frozenset({""})
