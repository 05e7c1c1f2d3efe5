"""The operators between a model's last layer and an output, which tell much of what it is."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from workbench.graph.graph import Graph, Node
from workbench.graph.operators import MOVES, QDQ, SELECTIONS, SHAPE_READERS
from workbench.memo import cached_property

_LAYER = re.compile("Conv|Gemm|MatMul|Einsum|LSTM|GRU|RNN|Attention")
_NORMS = re.compile("LayerNorm|RMSNorm|LpNormalization|ReduceL2|^Sqrt$")
_AVERAGES = frozenset({"AveragePool", "GlobalAveragePool", "GlobalMaxPool", "ReduceMean"})
_LINEAR = MOVES | QDQ | _AVERAGES | {
    "Add", "BatchNormalization", "Cast", "Concat", "Div", "Dropout", "Mul", "Sub", "Sum",
    "Upsample", "Where",
}  # fmt: skip
#: Each of these makes values anew, so what came before it says nothing of their kind.
_DECISIVE = SELECTIONS | {"ArgMax", "ArgMin", "HardSigmoid", "LogSoftmax", "Sigmoid", "Softmax"}


@dataclass(frozen=True)
class Tail:
    """From an output back to a layer, by the operand that was computed last at each node."""

    graph: Graph
    output: str

    @cached_property
    def _nodes(self) -> list[Node]:
        return list(self._walk())

    def _walk(self) -> Iterator[Node]:
        graph, tensor = self.graph, self.output
        while node := graph.producer(tensor):
            if paths := graph.subgraphs.get(node.name):
                place = node.outputs.index(tensor) - len(node.outputs)
                operands = [graph.scopes[path].outputs[place] for path in paths]
            else:
                yield node
                operands = (
                    [] if _LAYER.search(node.op) else [t for t in node.inputs if t in graph.varying]
                )
            learnt = [each for each in operands if each in self._learnt] or operands
            tensor = max(learnt, key=lambda each: graph.position.get(each, -1), default="")

    @cached_property
    def _learnt(self) -> set[str]:
        layers = (node for node in self.graph.nodes if _LAYER.search(node.op))
        return depending(self.graph, {tensor for node in layers for tensor in node.outputs})

    @property
    def layer(self) -> Node | None:
        return next((node for node in self._nodes if _LAYER.search(node.op)), None)

    @property
    def convolutional(self) -> bool:
        return self.layer is not None and "Conv" in self.layer.op

    @cached_property
    def ops(self) -> list[str]:
        """The operators after the layer, the last first. A QLinear one counts as its float twin."""
        names = (node.op.rpartition("::")[2] for node in self._nodes if node is not self.layer)
        return [name.removeprefix("QLinear") for name in names]

    @property
    def head(self) -> str | None:
        """The last operator that decides what the values are, or `norm` for any normalization."""
        for op in self.ops:
            if op in _DECISIVE:
                return op
            if _NORMS.search(op) and (op not in ("Sqrt", "ReduceL2") or self._divides):
                return "norm"
        return None

    @property
    def _divides(self) -> bool:
        return not {"Div", "Reciprocal"}.isdisjoint(self.ops)

    @property
    def linear(self) -> bool:
        """Whether the output is a layer's result as it is, but for an offset, a scale or a mean."""
        return self.layer is not None and _LINEAR.issuperset(self.ops)

    @property
    def pooled(self) -> bool:
        return not _AVERAGES.isdisjoint(self.ops)

    @cached_property
    def selected(self) -> bool:
        """Whether its rows are those that an operator chose by their scores."""
        choices = (n for n in self.graph.nodes if not self._learnt.isdisjoint(n.inputs))
        chosen = {t for n in choices if n.op == "NonMaxSuppression" for t in n.outputs}
        return self.head in SELECTIONS or self.output in depending(self.graph, chosen)

    @property
    def read_by_a_layer(self) -> bool:
        """Whether the model goes on from it, as from the features that a head reads."""
        later = depending(self.graph, {self.output})
        return any(_LAYER.search(n.op) and later.intersection(n.inputs) for n in self.graph.nodes)


def depending(graph: Graph, tensors: set[str]) -> set[str]:
    """Return these tensors, and those that are computed from their values."""
    found = set(tensors)
    for node in graph.nodes:
        inner = (
            t for path in graph.subgraphs.get(node.name, ()) for t in graph.scopes[path].outputs
        )
        if node.op not in SHAPE_READERS and not found.isdisjoint((*node.inputs, *inner)):
            found.update(filter(None, node.outputs))
    return found
