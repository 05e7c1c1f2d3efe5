"""Which inputs of an operator are weights, and how each is laid out.

A `Layer` knows enough of its operator to rescale it. This knows just enough to give a weight steps,
and so covers many more.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from workbench.graph.einsum import Equation
from workbench.graph.graph import Edge, Graph, Node
from workbench.graph.layer import Layer


class Weight(NamedTuple):
    """A constant that a node multiplies its input by, or looks rows up in."""

    edge: Edge
    #: The axis that is summed over, or along which a row runs, and its length.
    input_axis: int
    depth: int
    #: The axis of outputs or rows, if one holds them all.
    output_axis: int | None


#: An input's index, and its axes of inputs and of outputs.
_Layout = tuple[int, int, int | None]


def weights_of(graph: Graph, node: Node) -> list[Weight]:
    """Return a node's float32 weights. The factor of an outer product is none."""
    return [each for each in _operands(graph, node) if each.depth > 1 or "Conv" in node.op]


def is_outer_product(graph: Graph, node: Node) -> bool:
    """Tell whether a node sums nothing, as that of positions and their frequencies does.

    Each result then has the whole error of both factors, and codes would save no room.
    """
    return not weights_of(graph, node) and bool(_operands(graph, node))


def _operands(graph: Graph, node: Node) -> list[Weight]:
    layouts: Iterable[_Layout] = ()
    if layer := Layer.of(graph, node):
        layouts = [(layer.weight_edge.index, layer.input_axis, layer.channel_axis)]
    elif node.op in _LAYOUTS:
        layouts = _LAYOUTS[node.op](graph, node)
    found = []
    for index, inputs, outputs in layouts:
        values = graph.constants.get(node.input(index))
        if values is None or values.dtype != np.float32 or not values.size:
            continue
        if layer or values.ndim > 1:
            axis = inputs % values.ndim
            found.append(Weight(node.edge(index), axis, values.shape[axis], outputs))
    return found


def _rank(graph: Graph, tensor: str) -> int:
    return len(graph.shape(tensor) or ())


def _product(graph: Graph, node: Node) -> Iterable[_Layout]:
    """Either operand of a matrix product may be the constant one."""
    for index, turned in enumerate(("transA", "transB")):
        last = bool(node.attribute(turned)) == bool(index)
        plain = _rank(graph, node.input(index)) == 2
        yield index, -1 if last else -2, int(not last) if plain else None


def _recurrent(graph: Graph, node: Node) -> Iterable[_Layout]:
    """`[direction, gate × hidden, input]`, for the input and for the state."""
    outputs = None if node.attribute("direction") == b"bidirectional" else 1
    return [(1, 2, outputs), (2, 2, outputs)]


def _einsum(graph: Graph, node: Node) -> Iterable[_Layout]:
    if equation := Equation.of(graph, node):
        for index, labels in enumerate(equation.operands):
            summed = [axis for axis, label in enumerate(labels) if label not in equation.result]
            if summed and (values := graph.constants.get(node.inputs[index])) is not None:
                yield index, max(summed, key=values.shape.__getitem__), None


def _rows(graph: Graph, gather: Node) -> Iterable[_Layout]:
    rank = _rank(graph, gather.inputs[0])
    return [(0, -1, 0)] if rank and gather.attribute("axis", 0) % rank == 0 else []


def _always(*layouts: _Layout) -> Callable[[Graph, Node], Iterable[_Layout]]:
    return lambda graph, node: layouts


_LAYOUTS = {
    **dict.fromkeys(("Gemm", "MatMul"), _product),
    **dict.fromkeys(("GRU", "LSTM", "RNN"), _recurrent),
    "DeformConv": _always((1, 1, 0)),
    "Einsum": _einsum,
    "Gather": _rows,
    **dict.fromkeys(("com.microsoft::FusedGemm", "com.microsoft::FusedMatMul"), _product),
    "com.microsoft::Attention": _always((1, 0, 1)),
    "com.microsoft::EmbedLayerNormalization": _always((2, 1, 0), (3, 1, 0), (4, 1, 0)),
    "com.microsoft::FusedConv": _always((1, 1, 0)),
}
