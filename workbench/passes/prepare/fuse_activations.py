from dataclasses import dataclass

import numpy as np

from workbench.algorithms.pointwise import Activation, recognize
from workbench.graph.graph import Array, Graph, Node, attributes
from workbench.graph.patterns import channel_vector, made_by, split_constant
from workbench.passes.base import PreparePass
from workbench.plan.rewrite import Rewrite

#: The first opset that has each operator. Swish is written out again where there is none.
_SINCE = {"Gelu": 20, "HardSwish": 14, "LayerNormalization": 17}


@dataclass(frozen=True)
class FuseActivations(PreparePass):
    """Recognize hard-swish, hard-sigmoid, SiLU, GELU and LayerNorm where they are written out.

    One operator is faster in float, and leaves no inner tensors to be quantized. Where the file's
    opset lacks it, it is written out again, in the spelling that runtimes fuse.
    """

    def apply(self, plan: Rewrite) -> None:
        graph = plan.graph
        for node in reversed(plan.nodes()):
            if plan.is_replaced(node):
                continue
            if found := recognize(graph, node):
                _fuse(plan, found, ())
            elif node.op == "Div" and (found := _normalization(graph, node)):
                _fuse(plan, found, _gain_and_offset(plan, found))


def _fuse(plan: Rewrite, found: Activation, constants: tuple[str, ...]) -> None:
    last = found.nodes[-1]
    edges = [node.edge(index) for node in found.nodes for index in range(len(node.inputs))]
    pinned = {e: pairs for e in edges if (pairs := plan.quantizers.get(e)) and pairs[-1].pinned}
    entering = [edge for edge in edges if edge.tensor == found.source]
    if len(set(map(pinned.get, entering))) > 1 or pinned.keys() - entering:
        plan.decline(last, f"it ends a {found.op}, but there are pinned quantizers inside that")
    elif plan.graph.opset < _SINCE.get(found.op, 0):
        plan.decline(last, f"opset {plan.graph.opset} has no {found.op}")
    else:
        inputs, settings = (found.source, *constants), attributes(**found.attributes)
        fused = Node(last.name, found.op, inputs, last.outputs, last.scope, settings)
        plan.replace(found.nodes, [fused])
        pairs = plan.quantizers.get(entering[0])
        for edge in edges:
            plan.quantizers.pop(edge, None)
        if pairs:
            plan.quantizers[fused.edge(0)] = pairs
        plan.forms.pop(last.name, None)
        plan.note(last, "fused", f"{', '.join(n.op for n in found.nodes)} make one {found.op}")


def _normalization(graph: Graph, div: Node) -> Activation | None:
    """Match `(x − mean(x)) / sqrt(mean((x − mean(x))²) + ε)` over the last axis."""

    centred, root = made_by(graph, div, 0, "Sub"), made_by(graph, div, 1, "Sqrt")
    mean, add = made_by(graph, centred, 1, "ReduceMean"), made_by(graph, root, 0, "Add")
    epsilon = split_constant(graph, add) if add else None
    variance = made_by(graph, add, epsilon[0], "ReduceMean") if epsilon else None
    square = made_by(graph, variance, 0, "Pow", "Mul")
    if not (centred and root and mean and add and epsilon and variance and square):
        return None

    nodes, x = [mean, centred, square, variance, add, root, div], mean.inputs[0]
    inside = {node.name for node in nodes}
    twice = square.inputs[1] == centred.output
    matches = (
        centred.inputs[0] == x
        and x in graph.activations
        and square.inputs[0] == centred.output
        and (twice if square.op == "Mul" else graph.scalar(square.inputs[1]) == 2)
        and epsilon[1].size == 1
        and all(_reduces_last_axis(graph, node) for node in (mean, variance))
        and all(e.reader in inside for node in nodes[:-1] for e in graph.edges(node.output))
        and _width(graph, div) is not None
    )
    settings = {"axis": -1, "epsilon": float(epsilon[1].flat[0])}
    return Activation(nodes, x, "LayerNormalization", settings) if matches else None


def _reduces_last_axis(graph: Graph, mean: Node) -> bool:
    axes = list(graph.constants.get(mean.input(1), mean.attribute("axes", ())))
    last = len(graph.shape(mean.inputs[0]) or ()) - 1
    return axes in ([-1], [last]) and bool(mean.attribute("keepdims", 1))


def _width(graph: Graph, div: Node) -> int | None:
    """Return the size of the normalized axis, from the shape or else from the gain after it."""
    size, reader = (graph.shape(div.output) or (None,))[-1], graph.sole_reader(div.output)
    if isinstance(size, int):
        return size
    gain = split_constant(graph, reader) if reader and reader.op == "Mul" else None
    return gain[1].size if gain and gain[1].ndim == 1 and gain[1].size > 1 else None


def _gain_and_offset(plan: Rewrite, found: Activation) -> tuple[str, ...]:
    """Add the Mul and Add that follow a normalization to its nodes, and return their constants."""
    graph, div = plan.graph, found.nodes[-1]
    width, rank = _width(graph, div) or 1, len(graph.shape(div.output) or (1,))
    vectors: dict[str, Array] = {
        "Mul": np.ones(width, np.float32),
        "Add": np.zeros(width, np.float32),
    }
    shared = {}
    for op in vectors:
        node = graph.sole_reader(found.nodes[-1].output)
        if node and node.op == op and not plan.is_replaced(node):
            operand = split_constant(graph, node)
            if operand and (vector := channel_vector(operand[1], rank, -1, width)) is not None:
                vectors[op], tensor = vector, node.inputs[1 - operand[0]]
                found.nodes.append(node)
                if graph.is_shared(tensor) and operand[1].ndim == 1:
                    shared[op] = tensor
    name = found.nodes[-1].name
    return tuple(
        shared.get(op) or plan.constant(f"{name}/{part}", vectors[op])
        for op, part in (("Mul", "gain"), ("Add", "offset"))
    )
