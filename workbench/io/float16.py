"""Float16 models are quantized in float32, which is what CPU kernels compute in."""

from dataclasses import replace

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from workbench.graph.graph import Graph, Node, attributes


def widened(graph: Graph) -> Graph:
    """Return the graph in float32, with Casts that keep the types of its inputs and outputs."""
    half = {t for t in (*graph.types, *graph.constants) if graph.dtype(t) == TensorProto.FLOAT16}
    if not half:
        return graph
    names = graph.names()
    inner = {t: names.fresh(f"{t}/float32") for t in (*graph.inputs, *graph.outputs) if t in half}

    def inside(tensors: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(inner.get(tensor, tensor) for tensor in tensors)

    def cast(source: str, result: str, to: int) -> Node:
        return Node(
            names.fresh(f"{result}/Cast"), "Cast", (source,), (result,), "", attributes(to=to)
        )

    given = [t for t in inner if t in graph.inputs]
    nodes = [cast(t, inner[t], TensorProto.FLOAT) for t in given]
    nodes += [
        replace(_widened(node), inputs=inside(node.inputs), outputs=inside(node.outputs))
        for node in graph.nodes
    ]
    nodes += [cast(inner[t], t, TensorProto.FLOAT16) for t in inner if t not in given]

    constants = {
        inner.get(name, name): array.astype(np.float32) if name in half else array
        for name, array in graph.constants.items()
    }
    types = dict(graph.types)
    for tensor in half & graph.types.keys():
        wide = types[inner.get(tensor, tensor)] = onnx.TypeProto()
        wide.CopyFrom(graph.types[tensor])
        wide.tensor_type.elem_type = TensorProto.FLOAT
    return replace(graph, nodes=tuple(nodes), constants=constants, types=types)


def _widened(node: Node) -> Node:
    changes: dict[str, object] = {
        key: TensorProto.FLOAT
        for key in ("to", "dtype", "output_dtype")
        if node.attribute(key) == TensorProto.FLOAT16
    }
    if node.op == "ConstantOfShape" and "value" in node.attributes:
        value = numpy_helper.to_array(node.attribute("value"))
        if value.dtype == np.float16:
            changes["value"] = numpy_helper.from_array(value.astype(np.float32))
    return replace(node, attributes={**node.attributes, **attributes(**changes)})
