"""Giving a node with weights one of the named formats, or the nearest that it can have."""

from collections.abc import Collection
from dataclasses import replace
from itertools import product

from workbench.algorithms.neighbours import obstacle
from workbench.calibration.statistics import Statistics
from workbench.calibration.summary import holds_mask
from workbench.formats.format import Format
from workbench.formats.int4 import Int4
from workbench.formats.names import BLOCK_SIZES, STATIC, FormatName
from workbench.graph.graph import Edge, Node
from workbench.graph.layer import Layer
from workbench.graph.operators import WEIGHTED
from workbench.graph.patterns import results
from workbench.graph.weights import Weight, weights_of
from workbench.lowering.per_token import PER_TOKEN
from workbench.lowering.rows import ROWS
from workbench.lowering.unpacked import weights_only
from workbench.plan.draft import Draft
from workbench.plan.form import INTEGER
from workbench.plan.plan import PlanView
from workbench.runtime.decoder import scopes_for_each_token

#: The block of `w4`, unless another is asked for.
USUAL_BLOCK = 32
_WIDE = 16


def refusal(plan: PlanView, statistics: Statistics, node: Node, name: FormatName) -> str | None:
    """Return why a node cannot have a format. One that can be quantized at all can have `w8`."""
    if name in STATIC and plan.table.wide and plan.is_integer(node):
        return None
    if name in STATIC and node.op not in WEIGHTED:
        return f"standard operators have no integer kernel for {node.op}"
    if name in STATIC and not plan.is_static(node):
        untaken = "calibration never took its branch" if node.scope in plan.untaken else None
        return untaken or obstacle(plan, statistics, node)
    if name == "w8a8-token":
        layer = Layer.of(plan.graph, node)
        plain = layer and layer.regular and node.op in ("Gemm", "MatMul")
        return None if plain else "only a plain product with a matrix has tokens"
    if name == "w4":
        depth = min(weight.depth for weight in weights_of(plan.graph, node))
        if depth < min(BLOCK_SIZES):
            return f"its {depth} inputs for each output fill no block"
        if plan.graph.opset < Int4().opset:
            return f"opset {plan.graph.opset} has no 4-bit codes"
    return None


def reformat(
    plan: Draft, statistics: Statistics, node: Node, name: FormatName, block: int, reason: str
) -> None:
    """Give a node a format that it can have. For `w8a16`, `widen` must follow."""
    weights = weights_of(plan.graph, node)
    action = "reformatted" if plan.is_quantized(node) else "quantized"
    if name == "float":
        if plan.is_quantized(node):
            plan.release(node, reason)
    elif name in STATIC:
        if not plan.is_static(node):
            plan.clear(node)
            plan.quantize(node, f"as {name}: {reason}")
        elif plan.format_of(node) != name:
            plan.note(node, action, f"as {name}: {reason}")
    elif plan.forms.get(node.name) is ROWS and (name != "w4" or weights[0].input_axis == 1):
        rows = (
            Int4(axis=1, block=block or USUAL_BLOCK)
            if name == "w4"
            else plan.table.weights.along(0)
        )
        plan.update(node.edge(0), format=rows)
        plan.note(node, action, f"as {name}: {reason}")
    elif any(holds_mask(*statistics.constant_extremes(w.edge.tensor)) for w in weights):
        plan.decline(node, "its weight holds a mask, which no step serves")
    else:
        plan.clear(node)
        for weight in weights:
            plan.store(node, weight.edge, _stored_as(plan, node, weight, name, block))
        plan.forms[node.name] = PER_TOKEN if name == "w8a8-token" else weights_only(plan, node)
        plan.note(node, action, f"as {name}: {reason}")
    _lend(plan, node)


def _lend(plan: Draft, node: Node) -> None:
    """Have the lookups in a tied table take the codes of its layer, in blocks or by rows."""
    graph = plan.graph
    for table, weight in graph.ties.items():
        layers = filter(None, (Layer.of(graph, reader) for reader in graph.readers(weight)))
        for layer, edge in product(layers, graph.edges(table)):
            pair, own = plan.quantizer(layer.weight_edge), plan.quantizer(edge)
            if not own or plan.forms.get(edge.reader) is not ROWS:
                continue
            format = plan.table.weights.along(0)
            if pair and pair.format.block:
                format = pair.format.turned(layer.channel_axis == 1)
            free = edge.reader not in plan.asked or own.bits == format.bits
            if free and node.name in (layer.node.name, edge.reader if format.block else ""):
                plan.update(edge, format=format)


def _stored_as(plan: Draft, node: Node, weight: Weight, name: FormatName, block: int) -> Format:
    """Return a weight's format. A layer's step for each channel is left to `channel_scales`."""
    usual = plan.table.weights
    if name == "w4":
        return Int4(axis=weight.input_axis, block=block or USUAL_BLOCK)
    if name == "w8" and not block and _pays_for_blocks(plan, node, weight):
        block = USUAL_BLOCK
    if name == "w8" and 0 < block <= weight.depth:
        return replace(usual, axis=weight.input_axis, block=block)
    if weight.output_axis is None and weight.depth > 1:
        return replace(usual, axis=weight.input_axis, block=weight.depth)
    return usual if Layer.of(plan.graph, node) else usual.along(weight.output_axis)


def _pays_for_blocks(plan: Draft, node: Node, weight: Weight) -> bool:
    """Only blocks stay codes in memory, and one token at a time is as quick as they are read."""
    matrix = node.op in ("Gemm", "MatMul") and (weight.edge.index, weight.output_axis) == (1, 1)
    possible = Int4().opset <= plan.graph.opset and weight.depth % USUAL_BLOCK == 0
    return matrix and possible and node.scope in scopes_for_each_token(plan.graph)


def edges_to_widen(plan: Draft, node: Node) -> list[Edge]:
    """Return the edges that need 16 bits if a layer is to have them.

    If another node rounds its input too, that is the whole tensor, with all that shares its scale.
    """
    graph, ends = plan.graph, (*node.inputs, *results(plan.graph, node))
    near = (edge for tensor in ends for edge in graph.edges(tensor))
    edges = [e for e in near if (pair := plan.quantizer(e)) and pair.serves == {node.name}]
    for pair in plan.input_quantizers(node):
        if pair.serves != {node.name}:
            edges += [e for each in plan.members(pair.group) for e in graph.edges(each.tensor)]
    return edges


def widen(plan: Draft, edges: Collection[Edge], by: str) -> None:
    """Give these edges 16 bits, but for weights. A gate has 8, and so returns to float."""
    for edge in edges:
        reader = plan.graph.by_name.get(edge.reader)
        stored = [weight.edge for weight in weights_of(plan.graph, reader)] if reader else []
        if (pair := plan.quantizer(edge)) and edge not in stored and not pair.pinned:
            plan.update(edge, bits=_WIDE, owner=by)
            for name in sorted(pair.serves):
                form = plan.forms.get(name, INTEGER)
                if form.integer and form is not INTEGER:
                    plan.release(plan.graph.by_name[name], "its integer form has only 8 bits")
