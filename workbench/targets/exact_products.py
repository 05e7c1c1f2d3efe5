"""Keeping a runtime's kernel for blocks from taking products that were not planned for it.

It takes any matrix product of a float input and a weight behind a DQ, and rounds that input to 8
bits. Sixteen-bit activations count as float. Multiplied out, the weight is float to it too.
"""

from workbench.graph.graph import Node
from workbench.graph.layer import Layer
from workbench.lowering.unpacked import UNPACKED
from workbench.plan.form import Form
from workbench.plan.plan import Plan


def exact_products(plan: Plan) -> dict[str, Form]:
    """Return the form in which each such product computes as it is written."""
    return {node.name: UNPACKED for node in plan.graph.nodes if _would_be_taken(plan, node)}


def _would_be_taken(plan: Plan, node: Node) -> bool:
    layer = Layer.of(plan.graph, node) if node.op in ("Gemm", "MatMul") else None
    if layer is None or layer.weight_edge not in plan.quantizers or layer.weight.ndim != 2:
        return False
    if plan.token_grid(layer.data_edge):
        return False
    if plan.is_static(node) and (data := plan.quantizer(layer.data_edge)):
        return data.bits != plan.table.activations.bits or (
            data.format.dtype != plan.table.activations.dtype and _is_out_of_reach(plan, layer)
        )
    return _is_out_of_reach(plan, layer)


def _is_out_of_reach(plan: Plan, layer: Layer) -> bool:
    """That kernel looks for the codes in its own scope alone, and shared ones are further out."""
    graph = plan.graph
    uses = (edge for t in graph.relatives(layer.weight_edge.tensor) for edge in graph.edges(t))
    return bool(layer.node.scope) and any(edge != layer.weight_edge for edge in uses)
