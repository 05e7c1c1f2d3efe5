from dataclasses import dataclass

import numpy as np

from workbench.graph.graph import Array, Graph, Node, Shape
from workbench.graph.patterns import split_constant
from workbench.passes.base import PreparePass
from workbench.plan.rewrite import Rewrite

_NEUTRAL = {"Mul": 1, "Div": 1, "Add": 0, "Sub": 0}


@dataclass(frozen=True)
class RemoveIdentity(PreparePass):
    """Drop Mul by 1, Add 0, Identity and inference Dropout.

    It runs after `import_qdq`. Run on Q/DQ nodes, it would turn `QDQ → ×1 → QDQ` into two adjacent
    pairs, which a runtime may merge into one with another result. Here both stay on the edge.
    A quantized `×1` or a vector of ones, which a runtime would run, stays where it keeps unequal
    pairs apart.
    """

    def apply(self, plan: Rewrite) -> None:
        graph = plan.graph
        for node in plan.nodes():
            if (index := _passed_input(graph, node)) is None:
                continue
            operand = split_constant(graph, node) if node.op in _NEUTRAL else None
            if graph.is_output(node.output):
                plan.decline(node, "it names an output")
            elif operand and _broadcasts(operand[1], graph.shape(node.inputs[index])):
                plan.decline(node, "its constant may broadcast the input to a larger shape")
            elif operand and _keeps_pairs_apart(plan, node, *operand):
                plan.decline(node, "the runtime would merge the unequal pairs on its two sides")
            else:
                plan.bypass(node, index)
                plan.note(node, "removed", f"this {node.op} returns its input unchanged")


def _passed_input(graph: Graph, node: Node) -> int | None:
    """Return which input a node hands on with the same values."""
    if node.op == "Identity" or (node.op == "Max" and len(set(node.inputs)) == 1):
        return 0
    if node.op == "Cast":
        return 0 if graph.dtype(node.inputs[0]) == node.attribute("to") else None
    if node.op == "Dropout":
        mode = graph.constants.get(node.input(2), np.array(bool(node.input(2))))
        return None if mode.any() or any(map(graph.edges, node.outputs[1:])) else 0
    if node.op in _NEUTRAL and (operand := split_constant(graph, node)):
        index, constant = operand
        commutes = node.op in ("Add", "Mul")
        return index if (commutes or index == 0) and np.all(constant == _NEUTRAL[node.op]) else None
    return None


def _keeps_pairs_apart(plan: Rewrite, node: Node, index: int, constant: Array) -> bool:
    before = plan.quantizer(node.edge(index))
    if before is None or (constant.size == 1 and not plan.quantizer(node.edge(1 - index))):
        return False
    after = (plan.quantizer(edge) for edge in plan.graph.edges(node.output))
    return any(pair and pair.grid != before.grid for pair in after)


def _broadcasts(constant: Array, shape: Shape | None) -> bool:
    if shape is None or constant.ndim > len(shape):
        return constant.ndim > 0
    return any(
        n not in (1, size) for n, size in zip(constant.shape[::-1], shape[::-1], strict=False)
    )
