"""Keeping a runtime's kernel for blocks from taking products that were not planned for it.

It takes any matrix product of a float input and a weight behind a DQ, and rounds that input to 8
bits. Sixteen-bit activations count as float. Multiplied out, the weight is float to it too.
"""

from dataclasses import replace

from workbench.graph.builder import Builder, Edit
from workbench.graph.graph import Graph, Node
from workbench.graph.layer import Layer
from workbench.lowering.unpacked import UNPACKED
from workbench.plan.form import BLOCKS, Form
from workbench.plan.plan import Plan


def exact_products(plan: Plan) -> dict[str, Form]:
    """Return the form in which each such product computes as it is written."""
    return {node.name: UNPACKED for node in plan.graph.nodes if _would_be_taken(plan, node)}


def _would_be_taken(plan: Plan, node: Node) -> bool:
    layer = Layer.of(plan.graph, node) if node.op in ("Gemm", "MatMul") else None
    if layer is None or layer.weight_edge not in plan.quantizers or layer.weight.ndim != 2:
        return False
    if plan.token_grid(layer.data_edge) or plan.forms.get(node.name) is BLOCKS:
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


def blocks_within_reach(graph: Graph) -> dict[str, Edit]:
    """Give a scope its own copy of the blocks that it shares, as a merged decoder's branches do.

    The copy is a Transpose there and back, which takes no room, and which a runtime folds.
    """

    def is_shared(node: Node, tensor: str) -> bool:
        own = all(reader.scope == node.scope for reader in graph.readers(tensor))
        return not own or tensor not in graph.constants

    return {
        node.name: _with_copies
        for node in graph.nodes
        if node.scope and node.op == "DequantizeLinear" and node.attribute("block_size")
        if len(graph.shape(node.inputs[1]) or ()) == 2
        if any(is_shared(node, tensor) for tensor in node.inputs)
    }


def _with_copies(build: Builder, node: Node) -> None:
    def turned(tensor: str) -> str:
        return build.add("Transpose", tensor, name=f"{node.name}/Transpose", perm=(1, 0))

    build.append(replace(node, inputs=tuple(turned(turned(tensor)) for tensor in node.inputs)))
