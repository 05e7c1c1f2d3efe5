"""Rewriting what ONNX Runtime's optimizer would slow down, or fail on."""

from dataclasses import replace

from onnx import TensorProto

from workbench.graph.arrays import along
from workbench.graph.builder import Builder, Edit
from workbench.graph.graph import Node
from workbench.graph.layer import Layer
from workbench.graph.operators import CLAMPS
from workbench.io.downgrade import may_expand
from workbench.lowering.lowered import Lowered
from workbench.plan.plan import Plan
from workbench.targets.fences import fence_before, float_fences


def legalized(lowered: Lowered, plan: Plan) -> Lowered:
    edits: dict[str, Edit] = {}
    for node in plan.graph.nodes:
        if _would_merge(plan, node):
            edits[node.name] = _as_sum if node.op == "Add" else fence_before
        elif _would_fuse_badly(plan, node):
            edits[node.name] = fence_before
        elif _would_miss_its_codes(plan, node):
            edits[node.name] = _without_dq
    return lowered.edited(edits | float_fences(plan))


def _would_merge(plan: Plan, node: Node) -> bool:
    """Tell whether a node would merge with the product before it, into float. A Sum never does.

    A clamp does unless a pair follows at once. The Add of a bias does if shapes are fixed.
    """
    graph = plan.graph
    if (node.op != "Add" and node.op not in CLAMPS) or plan.input_quantizers(node):
        return False
    layers = (Layer.of(graph, graph.producer(tensor)) for tensor in node.inputs)
    product = next((each for each in layers if each and each.node.op in ("Gemm", "MatMul")), None)
    weight = product and plan.quantizer(product.weight_edge)
    if not product or not weight or weight.pinned:
        return False
    if node.op == "Add":
        shape = graph.shape(node.output) or (None,)
        return product.node.op == "MatMul" and all(isinstance(dim, int) for dim in shape)
    after = map(plan.quantizer, plan.value_edges(node.output))
    return not all(pair and pair.factor == plan.carried_factor(node.output) for pair in after)


def _as_sum(build: Builder, add: Node) -> None:
    build.append(replace(add, op="Sum"))


def _would_fuse_badly(plan: Plan, node: Node) -> bool:
    """Tell whether what comes before a GELU or a norm that is written out would spoil its fusion.

    Each reader of a DQ gets a copy of it, which hides the pattern. Version 1.17 takes a Cast into a
    norm, and then has no kernel for it.
    """
    if node.op not in ("Gelu", "LayerNormalization") or not may_expand(plan.graph, node):
        return False
    before = plan.graph.producer(node.inputs[0])
    return node.edge(0) in plan.quantizers or bool(before and before.op == "Cast")


def _would_miss_its_codes(plan: Plan, node: Node) -> bool:
    """Without an integer kernel, a product and its weight's DQ become a kernel for blocks.

    That looks for the codes in its own scope alone, and shared ones are in an outer scope.
    """
    layer = Layer.of(plan.graph, node) if node.scope and node.op in ("Gemm", "MatMul") else None
    if layer is None or layer.weight_edge not in plan.quantizers or layer.weight.ndim != 2:
        return False
    graph, data = plan.graph, plan.quantizer(layer.data_edge)
    uses = (edge for t in graph.relatives(layer.weight_edge.tensor) for edge in graph.edges(t))
    shared = any(edge != layer.weight_edge for edge in uses)
    return shared and (data is None or bool(plan.table.refusal_of([data.format])))


def _without_dq(build: Builder, product: Node) -> None:
    """Multiply the codes out or, where that is not so simple, put a fence after their DQ."""
    graph, (x, weight, *bias) = build.graph, product.inputs
    dequantize, name = graph.producer(weight), f"{product.name}/weight"
    if dequantize and dequantize.op == "DequantizeLinear":
        codes, axis = dequantize.inputs[0], dequantize.attribute("axis")
        step, zero_point = (graph.constants[tensor] for tensor in dequantize.inputs[1:])
        if zero_point.any() or dequantize.attribute("block_size"):
            weight = build.add("Sum", weight, name=name)
        else:
            values = build.add("Cast", codes, name=name, to=TensorProto.FLOAT)
            steps = build.constant(step if axis is None else along(step, axis, 2), f"{name}/step")
            weight = build.add("Mul", values, steps, name=name)
    build.append(replace(product, inputs=(x, weight, *bias)))
