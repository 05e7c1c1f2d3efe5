"""Reading what the forms of `lowering` write."""

from typing import NamedTuple

from workbench.graph.graph import Array, Graph, Node
from workbench.graph.patterns import made_by
from workbench.importing.pairs import Pair, constant, pair_ending_at, symmetric_grid
from workbench.lowering.per_token import PER_TOKEN


def rows_ending_at(graph: Graph, node: Node) -> tuple[Pair, str] | None:
    """Match `Cast(Gather(codes, i)) × Gather(steps, i)`, and return the table and `i`."""
    mul = node if node.op == "Mul" else None
    rows = made_by(graph, made_by(graph, mul, 0, "Cast"), 0, "Gather")
    repeat = made_by(graph, mul, 1, "Gather")
    steps = made_by(graph, repeat, 0, "Gather") or repeat
    if not rows or not repeat or not steps or rows.inputs[1] != steps.inputs[1]:
        return None
    source = (made_by(graph, rows, 0, "Cast") or rows).inputs[0]  # 4-bit codes come widened
    codes, step = constant(graph, source), constant(graph, steps.inputs[0])
    if codes is None or step is None or rows.attribute("axis") or steps.attribute("axis"):
        return None
    layout: _Layout | None = None
    if steps is not repeat:
        layout = _of_blocks(graph, repeat, codes, step) if repeat.attribute("axis") == -1 else None
    elif step.shape == (len(codes), *[1] * (codes.ndim - 1)):
        layout = step.ravel(), 0, None
    grid = symmetric_grid(codes, *layout) if layout else None
    return (Pair(source, grid, grid, stored=True), rows.inputs[1]) if grid else None


def unpacking_at(graph: Graph, node: Node) -> Pair | None:
    """Match `Cast(codes) × steps`."""
    cast = made_by(graph, node, 0, "Cast") if node.op == "Mul" else None
    cast = made_by(graph, cast, 0, "Cast") or cast
    if cast is None or (codes := constant(graph, cast.inputs[0])) is None:
        return None
    repeat = made_by(graph, node, 1, "Gather")
    step = graph.constants.get(repeat.inputs[0]) if repeat else None
    layout = _of_blocks(graph, repeat, codes, step) if repeat else _broadcast(graph, node, codes)
    grid = symmetric_grid(codes, *layout) if layout else None
    return Pair(cast.inputs[0], grid, grid, stored=True) if grid else None


#: Steps, with their axis and their block.
_Layout = tuple[Array, int | None, int | None]


def _broadcast(graph: Graph, mul: Node, codes: Array) -> _Layout | None:
    if (step := graph.constants.get(mul.inputs[1])) is None or step.ndim > codes.ndim:
        return None
    shape = (1,) * (codes.ndim - step.ndim) + step.shape
    own = [axis for axis, size in enumerate(shape) if size > 1]
    shared = [axis for axis, size in enumerate(shape) if size != codes.shape[axis]]
    if any(axis in shared for axis in own):
        return None
    if len(own) <= 1:
        return (step.ravel(), own[0], None) if own else (step.reshape(()), None, None)
    return (step.reshape(shape), shared[0], codes.shape[shared[0]]) if len(shared) == 1 else None


def _of_blocks(graph: Graph, gather: Node, codes: Array, step: Array | None) -> _Layout | None:
    """Match `Gather(steps, Range(0, length, 1) / block)`."""
    div = made_by(graph, gather, 1, "Div")
    places = made_by(graph, div, 0, "Range")
    if not div or not places or step is None or step.ndim != codes.ndim:
        return None
    axis, block = gather.attribute("axis", 0) % step.ndim, int(graph.scalar(div.inputs[1]) or 1)
    regular = list(map(graph.scalar, places.inputs)) == [0, codes.shape[axis], 1]
    shape = (*codes.shape[:axis], -(-codes.shape[axis] // block), *codes.shape[axis + 1 :])
    return (step, axis, block) if regular and step.shape == shape else None


class Tokens(NamedTuple):
    """A product with a step for each token, and the float tensor that it reads."""

    product: Node
    source: str


def tokens_ending_at(graph: Graph, node: Node) -> Tokens | None:
    """Match `(DQ(Q(x × Reciprocal(peak))) @ W) × peak`, where `peak` is that of each row of `x`."""
    product = made_by(graph, node, 0, "Gemm", "MatMul") if node.op == "Mul" else None
    dequantize = made_by(graph, product, 0, "DequantizeLinear")
    pair = pair_ending_at(graph, dequantize) if dequantize else None
    if not product or not pair or product.input(2) or not graph.sole_reader(product.output):
        return None
    scaled, peak = graph.producer(pair.source), made_by(graph, node, 1, "Max")
    inverse = made_by(graph, scaled, 1, "Reciprocal") if scaled and scaled.op == "Mul" else None
    if not scaled or not inverse or not peak or inverse.inputs[0] != peak.output:
        return None
    high = made_by(graph, peak, 0, "ReduceMax")
    low = made_by(graph, made_by(graph, peak, 1, "Neg"), 0, "ReduceMin")
    x, weight = scaled.inputs[0], made_by(graph, product, 1, "DequantizeLinear")
    matches = (
        pair.written == pair.read == PER_TOKEN.token_grid
        and all(_reduces_rows(graph, each, x) for each in (high, low))
        and weight is not None
        and pair_ending_at(graph, weight) is not None
        and len(graph.shape(weight.output) or ()) == 2
    )
    return Tokens(product, x) if matches else None


def _reduces_rows(graph: Graph, node: Node | None, tensor: str) -> bool:
    if node is None or node.inputs[0] != tensor or not node.attribute("keepdims", 1):
        return False
    return list(graph.constants.get(node.input(1), node.attribute("axes", ()))) == [-1]
