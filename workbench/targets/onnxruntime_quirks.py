"""Rewriting what ONNX Runtime's optimizer would slow down, or fail on."""

from collections.abc import Container
from dataclasses import replace

from workbench.graph.builder import Builder, Edit
from workbench.graph.graph import Graph, Node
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
        elif _would_be_quantized(plan, node, unpacked) or _gives_wide_codes(plan, node, unpacked):
            edits[node.name] = fence_after
        elif _would_miss_its_kernel(plan, node):
            edits[node.name] = fence_around if plan.pairs_before(node) else fence_after
    return lowered.edited(edits | float_fences(plan) | quick_shuffles(lowered.graph, plan))


def _would_merge(plan: Plan, node: Node, unpacked: Container[str]) -> bool:
    """Tell whether merging with the product before it would change how that runs.

    An integer product would become float, and a float one between pairs integer. A clamp merges
    unless a pair follows at once, and a Sum never does.
    """
    graph = plan.graph
    if node.op != "Add" and node.op not in CLAMPS:
        return False
    direct = (t for index, t in enumerate(node.inputs) if node.edge(index) not in plan.quantizers)
    layers = filter(None, (Layer.of(graph, graph.producer(tensor)) for tensor in direct))
    if node.op == "Add":
        return any(
            _is_own_integer_product(plan, each.node, unpacked)
            or _is_float_between_pairs(plan, each.node, node, unpacked)
            for each in layers
            if each.node.op == "MatMul" and _may_become_gemm(graph, each.node)
        )
    after = map(plan.quantizer, plan.value_edges(node.output))
    at_once = all(pair and pair.factor == plan.carried_factor(node.output) for pair in after)
    return not at_once and any(_is_own_integer_product(plan, e.node, unpacked) for e in layers)


def _is_own_integer_product(plan: Plan, node: Node, unpacked: Container[str]) -> bool:
    layer = Layer.of(plan.graph, node) if node.op in ("Gemm", "MatMul") else None
    weight = layer and plan.quantizer(layer.weight_edge)
    return bool(weight and not weight.pinned and plan.is_static(node)) and node.name not in unpacked


def _may_become_gemm(graph: Graph, product: Node) -> bool:
    """A matrix may, and any fixed shape. From fixed inputs it works out more shapes than ONNX."""

    def is_fixed(tensor: str) -> bool:
        return all(isinstance(size, int) for size in graph.shape(tensor) or (None,))

    matrix = len(graph.shape(product.output) or ()) == 2
    return matrix or is_fixed(product.output) or all(map(is_fixed, graph.inputs))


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


def _gives_wide_codes(plan: Plan, node: Node, unpacked: Container[str]) -> bool:
    """It takes a product's kernel with a float result only if no pair follows, even of 16 bits."""
    if not _is_own_integer_product(plan, node, unpacked):
        return False
    return bool(plan.table.refusal_of(pair.format for pair in plan.pairs_after(node)))


def _would_miss_its_kernel(plan: Plan, node: Node) -> bool:
    """The kernel for blocks takes no product beside a pair or a clamp, where another may and fails.

    Nor does it take a Gemm that has merged with its activation, as a MatMul and its bias can be.
    """
    if plan.forms.get(node.name) is not BLOCKS:
        return False
    reader = plan.graph.sole_reader(node.output)
    merges = reader and (reader.op in CLAMPS or _may_become_gemm(plan.graph, node))
    return bool(merges or plan.pairs_before(node) or plan.pairs_after(node))


def _would_be_quantized(plan: Plan, node: Node, unpacked: Container[str]) -> bool:
    """It rounds the float weight of a layer between two pairs by itself, with one step."""
    rounds = node.op in ("Conv", "ConvTranspose", "Gemm")
    return rounds and _is_float_between_pairs(plan, node, node, unpacked)


def _is_float_between_pairs(plan: Plan, layer: Node, last: Node, unpacked: Container[str]) -> bool:
    if plan.forms.get(layer.name) is UNPACKED or layer.name in unpacked:
        return bool(plan.pairs_before(layer) and plan.pairs_after(last))
    return not plan.is_quantized(layer) and is_between_our_pairs(plan, layer, last)
