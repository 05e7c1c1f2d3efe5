"""Rewriting what QNN would compute in float, or wrongly."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from onnx import TensorProto

from workbench.formats.grid import Grid
from workbench.formats.integer import INT32, Integer
from workbench.graph.builder import Builder, Edit
from workbench.graph.graph import Graph, Node
from workbench.graph.operators import CLAMPS
from workbench.graph.patterns import clamp_bounds, made_by
from workbench.io.shapes import is_fixed
from workbench.lowering.lowered import Lowered
from workbench.plan.plan import Plan
from workbench.targets.fences import fence_after, float_fences
from workbench.targets.qnn.table import NORMS


def legalized(lowered: Lowered, plan: Plan) -> Lowered:
    edits: dict[str, Edit] = {}
    for node in plan.graph.nodes:
        if node.op in NORMS and node.input(2) and plan.is_integer(node):
            edits[node.name] = _with_integer_bias
        elif node.op == "AveragePool" and (pads := _pads_for_ceiling(plan.graph, node)):
            edits[node.name] = partial(_with_pads, pads)
        elif node.op == "Gather" and plan.graph.dtype(node.inputs[0]) == TensorProto.BOOL:
            edits[node.name] = _on_whole_numbers
        elif node.op in ("ArgMax", "ArgMin") and node.attribute("keepdims", 1):
            edits[node.name] = _then_unsqueezed
        elif node.op in ("GRU", "LSTM") and "clip" not in node.attributes:
            edits[node.name] = _refused
    edits |= {node.name: _with_two_taps for node in _gains(lowered.graph)}
    clamps = dict(_absorbed_clamps(lowered.graph, plan))
    edits |= {node.name: _behind_a_pair for node, cuts in clamps.items() if cuts}
    # A range that passes a Clip's bound by the last bit of a float would turn its kernel to float.
    idle = {n.output: n.inputs[0] for n, cuts in clamps.items() if not cuts and n.op == "Clip"}
    return lowered.edited(edits).edited(float_fences(plan, _fence)).bypassed(idle)


def _fence(build: Builder, node: Node) -> None:
    """A LeakyRelu of slope 1 only copies. A Sum of one operand would go to the CPU."""
    fence_after(build, node, "LeakyRelu")
    build.nodes[-1] = build.nodes[-1].with_attributes(alpha=1.0)


def _with_integer_bias(build: Builder, norm: Node) -> None:
    """A norm's bias has the product of its other two steps, as a layer's has."""
    graph = build.graph
    data, gain = (made_by(graph, norm, index, "DequantizeLinear") for index in range(2))
    if not data or not gain or (bias := graph.constants.get(norm.inputs[2])) is None:
        return build.append(norm)
    step = graph.constants[data.inputs[1]] * graph.constants[gain.inputs[1]]
    grid = Grid.of(INT32, np.maximum(step, np.abs(bias).max() / INT32.largest))
    parts = {"codes": grid.quantize(bias.astype(float)), "step": grid.step, "zero": grid.zero_point}
    stored = (build.constant(values, f"{norm.inputs[2]}/{part}") for part, values in parts.items())
    read = build.add("DequantizeLinear", *stored, name=f"{norm.inputs[2]}/DQ")
    return build.append(replace(norm, inputs=(*norm.inputs[:2], read)))


def _absorbed_clamps(graph: Graph, plan: Plan) -> Iterator[tuple[Node, bool]]:
    """Yield each clamp before a Q, and whether it cuts more than that Q's shared scale does."""
    for clamp in (node for node in graph.nodes if node.op in CLAMPS and plan.is_absorbed(node)):
        quantize, bounds = graph.sole_reader(clamp.output), clamp_bounds(graph, clamp)
        if quantize and quantize.op == "QuantizeLinear" and bounds:
            step, zero = (graph.constants[tensor] for tensor in quantize.inputs[1:])
            grid = Grid(Integer.of(zero), step, zero)
            yield clamp, bool(grid.low + step / 2 <= bounds[0] or grid.high - step / 2 >= bounds[1])


def _behind_a_pair(build: Builder, clamp: Node) -> None:
    """Such a clamp needs a kernel of its own, or it would turn the one before it to float."""
    (quantize,), value = build.graph.readers(clamp.output), clamp.inputs[0]
    for op in ("QuantizeLinear", "DequantizeLinear"):
        value = build.add(op, value, *quantize.inputs[1:], name=f"{clamp.name}/{op}")
    build.append(replace(clamp, inputs=(value, *clamp.inputs[1:])))


def _gains(graph: Graph) -> Iterator[Node]:
    """Yield each depthwise 1×1 Conv of codes, which the compiler may get wrong, or crash on."""
    for conv in (node for node in graph.nodes if node.op == "Conv"):
        weight = made_by(graph, conv, 1, "DequantizeLinear")
        codes = graph.constants.get(weight.inputs[0]) if weight else None
        if codes is not None and codes.size == conv.attribute("group", 1) > 1:
            yield conv


def _with_two_taps(build: Builder, conv: Node) -> None:
    """The second tap is zero, and reaches into one more place of padding."""
    weight = made_by(build.graph, conv, 1, "DequantizeLinear")
    assert weight is not None
    codes = build.graph.constants[weight.inputs[0]]
    longer = build.constant(np.concatenate([codes, 0 * codes], -1), weight.inputs[0])
    read = build.add(weight.op, longer, *weight.inputs[1:], name=weight.name, axis=0)
    *pads, last = conv.attribute("pads", [0, 0] * (codes.ndim - 2))
    conv = conv.with_attributes(
        pads=[*pads, last + 1], auto_pad=None, dilations=None, kernel_shape=None
    )
    build.append(replace(conv, inputs=(conv.inputs[0], read, *conv.inputs[2:])))


def _pads_for_ceiling(graph: Graph, pool: Node) -> list[int] | None:
    """Return pads that say what `ceil_mode` does, with which an average comes out as noise."""
    given, made = graph.shape(pool.inputs[0]), graph.shape(pool.output)
    if not pool.attribute("ceil_mode") or not (given and made and is_fixed(given + made)):
        return None
    window = np.array(pool.attribute("kernel_shape"))
    before, after = np.reshape(pool.attribute("pads", [0, 0] * len(window)), (2, -1))
    counted = pool.attribute("count_include_pad") and (before.any() or after.any())
    if counted or pool.attribute("auto_pad", b"NOTSET") != b"NOTSET":
        return None
    window = (window - 1) * pool.attribute("dilations", 1) + 1
    reach = (np.array(made[2:]) - 1) * pool.attribute("strides", 1) + window
    return [*before.tolist(), *np.maximum(reach - before - given[2:], 0).tolist()]


def _with_pads(pads: list[int], build: Builder, pool: Node) -> None:
    build.append(pool.with_attributes(pads=pads, ceil_mode=None, count_include_pad=None))


def _then_unsqueezed(build: Builder, choice: Node) -> None:
    """With `keepdims`, a change of layout moves past it, and the output has the wrong size."""
    flat, axes = build.names.fresh(choice.name), np.array([choice.attribute("axis", 0)])
    build.append(replace(choice.with_attributes(keepdims=0), outputs=(flat,)))
    build.add("Unsqueeze", flat, axes, name=f"{flat}/Unsqueeze", output=choice.output)


def _on_whole_numbers(build: Builder, gather: Node) -> None:
    """It takes a Gather of booleans, as in an attention mask, and then cannot compile it."""
    numbers = build.add("Cast", gather.inputs[0], name=f"{gather.name}/Cast", to=TensorProto.INT32)
    rows = build.names.fresh(gather.name)
    build.append(replace(gather, inputs=(numbers, gather.inputs[1]), outputs=(rows,)))
    build.add("Cast", rows, name=f"{rows}/Cast", output=gather.output, to=TensorProto.BOOL)


def _refused(build: Builder, recurrent: Node) -> None:
    """So it does with these in float. With a `clip` that nothing reaches, they stay on the CPU."""
    build.append(recurrent.with_attributes(clip=float(np.finfo(np.float32).max)))
