"""Rewriting what OpenVINO would slow down, round unasked, or compute wrongly."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from onnx import TensorProto

from workbench.graph.builder import Builder, Edit
from workbench.graph.graph import CODE_TYPES, Graph, Node
from workbench.graph.operators import MOVES, WEIGHTED
from workbench.graph.patterns import operands
from workbench.io.downgrade import may_expand
from workbench.lowering.lowered import Lowered
from workbench.plan.plan import Plan
from workbench.targets.fences import fence_after, fence_before, float_fences

_RECTIFIERS = frozenset({"LeakyRelu", "PRelu", "Relu"})
_AFFINE = frozenset({"Add", "Div", "Mul", "Neg", "Sub"})
#: `Max(x, x)` only copies, and is the one way to say so that it does not see through.
_after_max = partial(fence_before, op="Max", operands=2)
_before_max = partial(fence_after, op="Max", operands=2, label="apart")


def legalized(lowered: Lowered, plan: Plan) -> Lowered:
    graph, edits = lowered.graph, scalar_conditions(lowered.graph)
    swishes = (node for node in graph.nodes if node.op == "HardSwish")
    edits |= {node.name: _with_clip for node in swishes if may_expand(plan.graph, node)}
    edits |= {node.name: _through_int32 for node in _casts_of_codes(graph)}
    edits |= {node.name: _after_max for node in (*_links_of_chains(graph, plan), *_shuffled(graph))}
    edits |= {node.name: _before_max for node in _rectifiers_of_negative_gains(graph)}
    edits |= {node.name: _before_max for node in _reads_of_wide_inputs(graph, plan)}
    lowered = lowered.edited(float_fences(plan)).edited(edits)
    return lowered.bypassed(dict(_repeated_pairs(lowered.graph, plan)))


def scalar_conditions(graph: Graph) -> dict[str, Edit]:
    """It refuses an If whose condition has several axes, though it holds one value."""
    branches = (node for node in graph.nodes if node.op == "If")
    return {n.name: _on_a_scalar for n in branches if graph.shape(n.inputs[0]) not in ((), (1,))}


def _on_a_scalar(build: Builder, branch: Node) -> None:
    shape = np.zeros(0, np.int64)
    condition = build.add("Reshape", branch.inputs[0], shape, name=f"{branch.name}/condition")
    build.append(replace(branch, inputs=(condition,)))


def _links_of_chains(graph: Graph, plan: Plan) -> Iterator[Node]:
    """Yield each Q that alone gets the result of a product whose shape is a fixed matrix.

    Version 2026.5 makes one kernel of a chain of such products, and that gives noise.
    """
    for product in (node for node in plan.graph.nodes if node.op in ("Gemm", "MatMul")):
        shape = plan.graph.shape(product.output) or ()
        if len(shape) == 2 and shape[0] != 1 and not any(isinstance(size, str) for size in shape):
            node = graph.sole_reader(graph.by_name[product.name].output)
            while node and node.op != "QuantizeLinear" and node.op not in WEIGHTED:
                node = graph.sole_reader(node.output)
            if node and node.op == "QuantizeLinear":
                yield node


def _reads_of_wide_inputs(graph: Graph, plan: Plan) -> Iterator[Node]:
    """Yield the DQ of each input that comes as 16-bit codes, which it would hand on to oneDNN."""
    for tensor in plan.coded.intersection(graph.inputs):
        for quantize in (node for node in graph.readers(tensor) if node.op == "QuantizeLinear"):
            if graph.dtype(quantize.inputs[2]) not in (TensorProto.UINT8, TensorProto.INT8):
                yield from (n for n in graph.readers(quantize.output) if n.op == "DequantizeLinear")


def _shuffled(graph: Graph) -> Iterator[Node]:
    """Yield each move right after a DepthToSpace. It takes a later Q up past both, wrongly."""
    for node in graph.nodes if graph.quantized else ():
        if node.op == "DepthToSpace":
            yield from (reader for reader in graph.readers(node.output) if reader.op in MOVES)


def _rectifiers_of_negative_gains(graph: Graph) -> Iterator[Node]:
    """Yield each rectifier between a layer with no bias and a gain below zero.

    It moves the gain into the weight's steps, as if `relu(x) × g` were `relu(x × g)`.
    """
    for layer in (node for node in graph.nodes if node.op in WEIGHTED and not node.input(2)):
        rectifier = graph.sole_reader(layer.output) if graph.quantized else None
        if rectifier and rectifier.op in _RECTIFIERS and _meets_negative_gain(graph, rectifier):
            yield rectifier


def _meets_negative_gain(graph: Graph, node: Node) -> bool:
    while (reader := graph.sole_reader(node.output)) and reader.op in _AFFINE:
        others = [tensor for tensor in reader.inputs if tensor != node.output]
        if graph.varying.intersection(others):
            return False
        if reader.op == "Neg" or (reader.op == "Sub" and reader.inputs[1] == node.output):
            return True
        gain = graph.constants.get(others[0]) if others else None
        if reader.op not in ("Add", "Sub") and (gain is None or (gain < 0).any()):
            return True
        node = reader
    return False


def _with_clip(build: Builder, hard_swish: Node) -> None:
    """It knows `x × Clip(x + 3, 0, 6) / 6` for a hard-swish, but not `x × HardSigmoid(x)`."""
    (x,), name = hard_swish.inputs, hard_swish.name
    zero, three, six = map(build.scalar, (0, 3, 6))
    shifted = build.add("Add", x, three, name=f"{name}/Add")
    gate = build.add("Clip", shifted, zero, six, name=f"{name}/Clip")
    product = build.add("Mul", x, gate, name=f"{name}/Mul")
    build.append(replace(hard_swish, op="Div", inputs=(product, six)))


def _casts_of_codes(graph: Graph) -> Iterator[Node]:
    for node in graph.nodes:
        if node.op == "Cast" and node.inputs[0] not in graph.varying:
            maker = graph.producer(node.inputs[0])
            if graph.dtype(node.inputs[0]) in CODE_TYPES or (
                maker and maker.op == "QuantizeLinear"
            ):
                yield node


def _through_int32(build: Builder, cast: Node) -> None:
    """It would keep `Cast(codes) × steps` as codes, and round the input that they multiply."""
    whole = build.add("Cast", cast.inputs[0], name=f"{cast.name}/whole", to=TensorProto.INT32)
    build.append(replace(cast, inputs=(whole,)))


def _repeated_pairs(graph: Graph, plan: Plan) -> Iterator[tuple[str, str]]:
    """Yield the result of each pair whose input is on its grid already, with that input.

    It hands a scale on through a Concat or Resize, where a pair would only cost time.
    """
    for planned in plan.graph.nodes:
        if planned.op not in ("Concat", "Resize") or not plan.is_integer(planned):
            continue
        node, pair = graph.by_name[planned.name], plan.quantizer(planned.output)
        makers = [graph.producer(node.inputs[i]) for i in operands(plan.graph, planned)]
        grids = {m.inputs[1:] if m and m.op == "DequantizeLinear" else () for m in makers}
        for quantize in graph.readers(node.output) if pair and not pair.pinned else ():
            if quantize.op == "QuantizeLinear" and grids == {quantize.inputs[1:]}:
                for read in graph.readers(quantize.output):
                    if read.inputs[1:] == quantize.inputs[1:] and not graph.is_output(read.output):
                        yield read.output, node.output
