"""Working out the types and shapes of a graph's tensors, without touching its weights."""

import re
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace

import onnx
import onnxruntime as ort
from onnx import helper

from workbench.graph.graph import Array, Graph, Scope, element_type
from workbench.graph.operators import is_standard
from workbench.io.options import session_options
from workbench.io.write import to_proto


def with_inferred_types(graph: Graph) -> Graph:
    """Return the graph with the types and shapes that ONNX can infer added."""
    inferred = onnx.shape_inference.infer_shapes(_weightless(graph))
    return replace(graph, types={**graph.types, **dict(_types(inferred.graph))})


def with_proven_shapes(graph: Graph) -> Graph:
    """Return the graph with just the shapes that follow from its inputs' fixed sizes.

    Sizes that are sure to be equal have one name. A declared name proves nothing, so none is kept.
    """
    header, types = deepcopy(graph.header), {t: deepcopy(kind) for t, kind in graph.types.items()}
    for part in ("input", "output"):
        header.graph.ClearField(part)
    for tensor, kind in types.items():
        if tensor not in graph.inputs and kind.HasField("tensor_type"):
            kind.tensor_type.ClearField("shape")
        for axis, size in enumerate(kind.tensor_type.shape.dim):
            if not size.HasField("dim_value"):
                size.dim_param = f"{tensor}/{axis}"
    bare = replace(graph, header=header, types=types)
    inferred = onnx.shape_inference.infer_shapes(_weightless(bare), data_prop=True)
    return replace(graph, types=dict(_types(inferred.graph)))


def with_runtime_types(graph: Graph) -> Graph:
    """Add the types past non-standard operators, if ONNX Runtime knows those operators.

    ONNX's inference stops at such a node, and everything after it would have to stay float.
    """
    if all(is_standard(node.op) for node in graph.nodes):
        return graph
    options = session_options(graph.libraries)
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = _weightless(_flattened(graph)).SerializeToString()
    try:
        session = ort.InferenceSession(
            source, options, ["CPUExecutionProvider"], enable_fallback=False
        )
    except Exception:  # it is for calibration to report a model that does not open
        return graph
    types = dict(graph.types)
    for output in session.get_outputs():
        if element := re.fullmatch(r"tensor\((\w+)\)", output.type):
            dtype = onnx.TensorProto.DataType.Value(element[1].upper())
            types[output.name] = helper.make_tensor_type_proto(dtype, output.shape or None)
    return with_inferred_types(replace(graph, types=types))


def _flattened(graph: Graph) -> Graph:
    """Put all scopes in one, whose outputs are those of the non-standard operators."""
    given = [tensor for scope in graph.scopes.values() for tensor in scope.inputs]
    given += [tensor for owner in graph.subgraphs for tensor in graph.by_name[owner].outputs]
    inputs = tuple(tensor for tensor in given if tensor in graph.types)
    nodes, known = [], {"", *inputs, *graph.constants}
    for node in graph.nodes:
        if node.name not in graph.subgraphs and known.issuperset(node.inputs):
            nodes.append(replace(node, scope="") if node.scope else node)
            known.update(node.outputs)
    outputs = tuple(t for node in nodes if not is_standard(node.op) for t in node.outputs if t)
    return replace(graph, nodes=tuple(nodes), scopes={"": Scope(inputs, outputs)}).pruned()


def _weightless(graph: Graph) -> onnx.ModelProto:
    weights: list[onnx.ValueInfoProto] = []

    def declare(_: onnx.GraphProto, name: str, array: Array) -> None:
        weights.append(helper.make_tensor_value_info(name, element_type(array.dtype), array.shape))

    model = to_proto(graph, declare)
    declared = {value.name for value in model.graph.input}
    model.graph.input.extend(value for value in weights if value.name not in declared)
    return model


def _types(graph: onnx.GraphProto) -> Iterator[tuple[str, onnx.TypeProto]]:
    for value in (*graph.value_info, *graph.output, *graph.input):
        if value.type.WhichOneof("value"):
            yield value.name, value.type
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _types(attribute.g)
