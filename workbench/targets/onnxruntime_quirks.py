"""Rewriting what ONNX Runtime's optimizer would slow down, or fail on."""

from collections.abc import Container
from dataclasses import replace

from workbench.graph.builder import Builder, Edit
from workbench.graph.graph import Node
from workbench.graph.layer import Layer
from workbench.graph.operators import CLAMPS
from workbench.io.downgrade import may_expand
from workbench.lowering.lowered import Lowered
from workbench.lowering.unpacked import UNPACKED
from workbench.plan.form import BLOCKS
from workbench.plan.plan import Plan
from workbench.targets.exact_products import exact_products
from workbench.targets.fences import (
    fence_after,
    fence_around,
    fence_before,
    float_fences,
    is_between_our_pairs,
)
from workbench.targets.onnxruntime_shuffle import quick_shuffles


def legalized(lowered: Lowered, plan: Plan) -> Lowered:
    edits: dict[str, Edit] = {}
    unpacked = exact_products(plan)
    for node in plan.graph.nodes:
        if _would_merge(plan, node, unpacked):
            edits[node.name] = _as_sum if node.op == "Add" else fence_before
        elif _would_fuse_badly(plan, node):
            edits[node.name] = fence_before
        elif _would_be_quantized(plan, node, unpacked):
            edits[node.name] = fence_after
        elif _would_miss_its_kernel(plan, node):
            edits[node.name] = fence_around if plan.pairs_before(node) else fence_after
    return lowered.edited(edits | float_fences(plan) | quick_shuffles(lowered.graph, plan))


def _would_merge(plan: Plan, node: Node, unpacked: Container[str]) -> bool:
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
    if not plan.is_static(product.node) or product.node.name in unpacked:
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


def _would_miss_its_kernel(plan: Plan, node: Node) -> bool:
    """The kernel for blocks takes no product beside a pair, where another may and then fails.

    Nor does it take a Gemm that has merged with its activation, as a MatMul and its bias can be.
    """
    if plan.forms.get(node.name) is not BLOCKS:
        return False
    shape = plan.graph.shape(node.output) or (None,)
    gemm = len(shape) == 2 or all(isinstance(size, int) for size in shape)
    merges = gemm and plan.graph.sole_reader(node.output)
    return bool(merges or plan.pairs_before(node) or plan.pairs_after(node))


def _would_be_quantized(plan: Plan, node: Node, unpacked: Container[str]) -> bool:
    """It rounds the float weight of a layer between two pairs by itself, with one step."""
    if node.op not in ("Conv", "ConvTranspose", "Gemm"):
        return False
    if plan.forms.get(node.name) is UNPACKED or node.name in unpacked:
        return bool(plan.pairs_before(node) and plan.pairs_after(node))
    return not plan.is_quantized(node) and is_between_our_pairs(plan, node)
