"""Reading the Q/DQ nodes of a quantized model."""

from typing import NamedTuple

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from workbench.formats.grid import Grid
from workbench.formats.int4 import Int4
from workbench.formats.integer import Integer
from workbench.graph.graph import Array, Graph, Node
from workbench.graph.patterns import made_by

_CODE_TYPES = (np.int8, np.uint8, np.int16, np.uint16, np.int32)


def origin(graph: Graph, tensor: str) -> str:
    """Look back through Identity, and through Casts and Transposes that change nothing."""
    while node := graph.producer(tensor):
        same = node.op == "Cast" and graph.dtype(node.inputs[0]) == node.attribute("to")
        if node.attribute("perm") == [1, 0] and (first := made_by(graph, node, 0, node.op)):
            node, same = first, first.attribute("perm") == [1, 0]
        if not same and node.op != "Identity":
            break
        tensor = node.inputs[0]
    return tensor


def constant(graph: Graph, tensor: str) -> Array | None:
    """Return a constant's values, in any of the ways in which exporters spell a scale."""
    tensor = origin(graph, tensor)
    node = graph.producer(tensor)
    if node is None or node.op not in ("Cast", "ConstantOfShape", "Transpose"):
        return graph.constants.get(tensor)
    if (values := constant(graph, node.inputs[0])) is None:
        return None
    if node.op == "Transpose":
        return values.transpose(node.attribute("perm"))
    if node.op == "Cast":
        return values.astype(helper.tensor_dtype_to_np_dtype(node.attribute("to")))
    fill = numpy_helper.to_array(node.attribute("value")) if node.attributes else np.float32(0)
    return np.full(values, fill.flat[0])


def grid_of(graph: Graph, node: Node) -> Grid | None:
    """Return the grid of a Q or DQ node, unless it is dynamic or of an unusual type."""
    step = constant(graph, node.inputs[1])
    block = node.attribute("block_size") or None
    if step is None or step.dtype != np.float32 or (step.ndim > 1 and not block):
        return None
    if node.input(2):
        zero_point = constant(graph, node.inputs[2])
    else:
        codes = node.output if node.op == "QuantizeLinear" else origin(graph, node.inputs[0])
        dtype = helper.tensor_dtype_to_np_dtype(graph.dtype(codes) or TensorProto.UINT8)
        zero_point = np.zeros(step.shape, dtype)
    if block and zero_point is not None:
        stored = graph.constants.get(origin(graph, node.inputs[0]))
        if stored is None or zero_point.any():
            return None
        return symmetric_grid(stored, step, node.attribute("axis", 1) % stored.ndim, block)
    if zero_point is None or zero_point.dtype not in _CODE_TYPES or not step.all():
        return None
    if step.size == 1:
        return Grid(Integer.of(zero_point), step.reshape(()), zero_point.reshape(()))
    axis, shape = node.attribute("axis", 1), graph.shape(node.inputs[0])
    format = Integer.of(zero_point, axis % len(shape) if shape else axis)
    return Grid(format, step, np.broadcast_to(zero_point, step.shape))


def symmetric_grid(codes: Array, step: Array, axis: int | None, block: int | None) -> Grid | None:
    """Return the grid of a weight's codes with these steps, if it has one of our formats."""
    kind = next((kind for kind in (Integer, Int4) if kind().dtype == codes.dtype), None)
    if kind is None or step.dtype != np.float32 or not np.all(step > 0) or block == 1:
        return None
    return Grid(kind(axis=axis, block=block), step, np.zeros(step.shape, codes.dtype))


class Pair(NamedTuple):
    """A DQ, with the float tensor or the stored codes that it comes from."""

    source: str
    #: The grid on which the codes are made, and that on which they are read.
    written: Grid
    read: Grid
    stored: bool = False


def pair_ending_at(graph: Graph, node: Node) -> Pair | None:
    """Return the pair of which a node is the DQ."""
    read = grid_of(graph, node) if node.op == "DequantizeLinear" else None
    if read is None:
        return None
    codes = origin(graph, node.inputs[0])
    if codes in graph.constants:
        return Pair(codes, read, read, stored=True)
    quantize = graph.producer(codes)
    if quantize and quantize.op == "QuantizeLinear" and (written := grid_of(graph, quantize)):
        source = origin(graph, quantize.inputs[0])
        return Pair(source if source in graph.constants else quantize.inputs[0], written, read)
    return None
