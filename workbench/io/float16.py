"""Float16 models are quantized in float32, which is what CPU kernels compute in."""

from dataclasses import replace

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from workbench.graph.builder import Builder
from workbench.graph.derivation import Derivation
from workbench.graph.graph import Graph, Node


def widened(graph: Graph) -> Graph:
    """Return the graph in float32, with Casts that keep the types of its inputs and outputs."""
    half = {t for t in (*graph.types, *graph.constants) if graph.dtype(t) == TensorProto.FLOAT16}
    if not half:
        return graph
    build = Builder(graph)
    ends = (*graph.inputs, *graph.outputs)
    inner = {t: build.names.fresh(f"{t}/float32") for t in ends if t in half}

    def inside(tensors: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(inner.get(tensor, tensor) for tensor in tensors)

    given = [t for t in inner if t in graph.inputs]
    for t in given:
        build.add("Cast", t, name=f"{inner[t]}/Cast", output=inner[t], to=TensorProto.FLOAT)
    for node in graph.nodes:
        build.append(
            replace(_widened(node), inputs=inside(node.inputs), outputs=inside(node.outputs))
        )
    for t in (t for t in inner if t not in given):
        build.add("Cast", inner[t], name=f"{t}/Cast", output=t, to=TensorProto.FLOAT16)

    build.constants = {
        inner.get(name, name): array.astype(np.float32) if name in half else array
        for name, array in graph.constants.items()
    }
    for tensor in half & graph.types.keys():
        wide = build.types[inner.get(tensor, tensor)] = onnx.TypeProto()
        wide.CopyFrom(graph.types[tensor])
        wide.tensor_type.elem_type = TensorProto.FLOAT
    stored = {inner.get(t, t): graph.constants[t] for t in half & graph.constants.keys()}
    derivations = {name: Derivation.widening(array) for name, array in stored.items()}
    return replace(build.finish(), derivations=derivations)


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
    return node.with_attributes(**changes)
