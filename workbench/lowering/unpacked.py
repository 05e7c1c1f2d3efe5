"""A node that computes in float, from weights that are stored as codes: `Cast(codes) × steps`."""

from dataclasses import replace

import numpy as np
from onnx import TensorProto

from workbench.formats.names import BLOCK_SIZES
from workbench.graph.graph import Array, Edge, Node
from workbench.graph.layer import Layer
from workbench.graph.weights import weights_of
from workbench.lowering.emitter import Emitter, Expansion
from workbench.plan.form import BLOCKS, Form
from workbench.plan.plan import PlanView


class Unpacked(Expansion):
    """A runtime folds these nodes when it opens the model, where it would run a DQ every time."""

    def emit(self, emitter: Emitter, node: Node, result: str) -> None:
        stored = [w.edge for w in weights_of(emitter.graph, node)]
        given = {e: _unpacked(emitter, e) for e in stored if e in emitter.plan.quantizers}
        inputs, outputs = emitter.inputs(node, given), emitter.outputs(node)
        emitter.append(replace(node, inputs=inputs, outputs=outputs))


UNPACKED = Unpacked(
    "float, from stored codes",
    integer=False,
    why_float="only its weight is quantized",
    static=False,
)


def weights_only(plan: PlanView, node: Node) -> Form:
    """Return the form of a node whose weights alone are quantized.

    Runtimes have a kernel for the blocks of a matrix `[input, output]` that nothing else in its
    scope reads.
    """
    layer = Layer.of(plan.graph, node) if node.op in ("Gemm", "MatMul") else None
    weight = layer and plan.quantizer(layer.weight_edge)
    if not layer or not weight or not layer.regular or layer.channel_axis != 1:
        return UNPACKED
    block, tensor = weight.format.block, layer.weight_edge.tensor
    others = (edge.reader for edge in plan.graph.edges(tensor) if edge != layer.weight_edge)
    scopes = (plan.graph.by_name[n].scope if n in plan.graph.by_name else n for n in others)
    if block not in BLOCK_SIZES or weight.axis != 0 or node.scope in scopes:
        return UNPACKED
    whole = plan.table.ragged_blocks or layer.inputs % block == 0
    return BLOCKS if whole and weight.format.opset <= plan.graph.opset else UNPACKED


def _unpacked(emitter: Emitter, edge: Edge) -> str:
    grid, label = emitter.numbers.grid(edge), edge.tensor
    values = emitter.once("Cast", emitter.codes(edge), name=f"{label}/Cast", to=TensorProto.FLOAT)
    if grid.zero_point.any():
        zero = _spread(emitter, edge, "zero_point", grid.zero_point.astype(np.float32))
        values = emitter.once("Sub", values, zero, name=f"{label}/Sub")
    steps = _spread(emitter, edge, "step", grid.step)
    return emitter.once("Mul", values, steps, name=f"{label}/Mul")


def _spread(emitter: Emitter, edge: Edge, part: str, per_step: Array) -> str:
    """Return a value for each step, broadcast over the codes. A Gather repeats those of blocks."""
    grid, shape = emitter.numbers.grid(edge), emitter.graph.constants[edge.tensor].shape
    axis, block, key = grid.axis, grid.format.block, (edge.tensor, grid)
    if axis is None or block is None:
        return emitter.store(key, part, lambda: grid.format.spread(per_step, shape))
    stored = (
        emitter.block_steps(grid, edge.tensor)
        if per_step is grid.step
        else emitter.store(key, part, lambda: per_step)
    )
    return emitter.repeated(stored, axis, block, shape[axis], edge.tensor)
