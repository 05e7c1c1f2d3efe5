"""From an ONNX model with inlined functions to a `Graph`."""

from collections import ChainMap
from collections.abc import Iterator, Mapping

import onnx
from onnx import numpy_helper

from workbench.graph.graph import Array, Graph, Names, Node, Scope


def read(model: onnx.ModelProto, weights: Mapping[str, Array]) -> Graph:
    """Index a model. `weights` are constants that it declares as inputs, to stay small."""
    reader = _Reader(model.graph)
    reader.constants.update(weights)
    inputs, outputs = reader.scope(model.graph, "", ChainMap())
    reader.scopes[""] = Scope(tuple(t for t in inputs if t not in weights), outputs)

    header = onnx.ModelProto()
    header.CopyFrom(model)
    for part in ("node", "initializer", "value_info", "input"):
        header.graph.ClearField(part)
    header.graph.input.extend(v for v in model.graph.input if v.name not in weights)
    return Graph(tuple(reader.nodes), reader.scopes, reader.constants, reader.types, header)


def _defined(graph: onnx.GraphProto) -> Iterator[str]:
    yield from (value.name for value in graph.input)
    yield from (tensor.name for tensor in graph.initializer)
    yield from (tensor for node in graph.node for tensor in node.output if tensor)


class _Reader:
    """Flattens scopes. The main graph keeps its names; inner ones give way where they clash."""

    def __init__(self, main: onnx.GraphProto) -> None:
        self.nodes: list[Node] = []
        self.scopes: dict[str, Scope] = {}
        self.constants: dict[str, Array] = {}
        self.types: dict[str, onnx.TypeProto] = {}
        self._node_names = Names()
        self._tensor_names = Names(_defined(main))

    def scope(
        self, graph: onnx.GraphProto, path: str, outer: ChainMap[str, str]
    ) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Read one graph, and return the names of its inputs and outputs."""
        own = {t: self._tensor_names.fresh(t) if path else t for t in _defined(graph)}
        names = outer.new_child({"": "", **own})
        for tensor in graph.initializer:
            self.constants[names[tensor.name]] = numpy_helper.to_array(tensor)
        for value in (*graph.value_info, *graph.output, *graph.input):
            if value.name in own and value.type.WhichOneof("value"):
                self.types[own[value.name]] = value.type
        for index, node in enumerate(graph.node):
            self._node(node, node.name or f"{node.op_type}_{index}", path, names)
        return tuple(names[v.name] for v in graph.input), tuple(names[v.name] for v in graph.output)

    def _node(self, node: onnx.NodeProto, name: str, path: str, names: ChainMap[str, str]) -> None:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            self.constants[names[node.output[0]]] = numpy_helper.to_array(node.attribute[0].t)
            return
        name = self._node_names.fresh(f"{path}/{name}" if path else name)
        attributes = {}
        for attribute in node.attribute:
            if attribute.type == onnx.AttributeProto.GRAPH:
                inner = self._node_names.fresh(f"{name}/{attribute.name}")
                inputs, outputs = self.scope(attribute.g, inner, names)
                self.scopes[inner] = Scope(inputs, outputs, name, attribute.name, path)
            else:
                attributes[attribute.name] = attribute
        standard = node.domain in ("", "ai.onnx")
        op = node.op_type if standard else f"{node.domain}::{node.op_type}"
        inputs, outputs = tuple(names[t] for t in node.input), tuple(names[t] for t in node.output)
        self.nodes.append(Node(name, op, inputs, outputs, path, attributes))
