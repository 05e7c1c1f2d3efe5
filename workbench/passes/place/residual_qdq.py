from dataclasses import dataclass

from workbench.algorithms.neighbours import obstacle
from workbench.calibration.statistics import Statistics
from workbench.graph.graph import Graph, Node
from workbench.graph.operators import CLAMPS, ELEMENTWISE, MOVES, NORMS, POOLS
from workbench.graph.patterns import results, skip_operand
from workbench.passes.base import Pass
from workbench.plan.draft import Draft

#: How many nodes without weights may lie between a layer and the Add that ends its block.
_REACH = 8


@dataclass(frozen=True)
class ResidualQdq(Pass):
    """Quantize skip connections, so that a residual block stays integer from end to end.

    A residual Add is one whose operands have the same shape and share an ancestor. Which of its
    operands get a pair, and whether the sum does, is up to the target.
    """

    stage = "place"

    def apply(self, plan: Draft, statistics: Statistics) -> None:
        for add in plan.nodes("Add"):
            if (skip := skip_operand(plan.graph, add)) is None:
                continue
            reason = f"it adds the skip connection from {add.inputs[skip]}"
            if plan.is_quantized(add):
                plan.decline(add, "it is quantized already")
            elif not plan.table.all_integer and not _in_integer_block(plan, add, skip):
                plan.decline(add, "its block ends in float, so pairs here would only add error")
            elif problem := obstacle(plan, statistics, add):
                plan.decline(add, problem)
            else:
                plan.quantize(add, reason)


def _in_integer_block(plan: Draft, add: Node, skip: int) -> bool:
    """Tell whether an integer Conv ends the block, or integer layers lie on both sides of the Add.

    What made the skip does not count: a whole stream would be rounded for its first layer's sake.
    """
    graph = plan.graph
    layer = _layer_before(graph, add.inputs[1 - skip])
    readers = [reader for tensor in results(graph, add) for reader in graph.readers(tensor)]
    if layer is None or not plan.is_static(layer):
        return False
    convolved = layer.op.startswith("Conv") and not any(node.op in NORMS for node in readers)
    return convolved or any(map(plan.is_static, readers))


def _layer_before(graph: Graph, tensor: str) -> Node | None:
    node = graph.producer(tensor)
    for _ in range(_REACH):
        if node is None or node.op not in CLAMPS | ELEMENTWISE | MOVES | POOLS:
            break
        node = graph.producer(next((t for t in node.inputs if t in graph.activations), ""))
    return node
