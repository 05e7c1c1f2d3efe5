"""One part of a model as a model of its own. Netron takes minutes over thousands of nodes."""

from collections.abc import Iterator, Mapping

import onnx


def excerpt(model: onnx.ModelProto, parts: Mapping[str, int], wanted: int) -> onnx.ModelProto:
    """Return the nodes of one part, lifted out of any subgraph, with the constants that they read.

    `parts` is by tensor. A node that a runtime has added goes with the node that reads it.
    """
    graphs = list(_graphs(model.graph))
    known = dict(parts)
    for node in (node for graph in graphs for node in reversed(graph.node)):
        part = next((known[tensor] for tensor in node.output if tensor in known), None)
        if part is not None:
            for tensor in filter(None, (*node.input, *node.output)):
                known.setdefault(tensor, part)

    def chosen(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
        for node in graph.node:
            if not any(known.get(tensor) == wanted for tensor in node.output):
                yield from (inner for each in _subgraphs(node) for inner in chosen(each))
                continue
            (copy := onnx.NodeProto()).CopyFrom(node)
            for own, whole in zip(_subgraphs(copy), _subgraphs(node), strict=True):
                own.ClearField("node")
                own.node.extend(chosen(whole))
            yield copy

    graph = onnx.GraphProto(name=model.graph.name, node=chosen(model.graph))
    read = dict.fromkeys(t for each in _graphs(graph) for n in each.node for t in n.input if t)
    made = {tensor for each in _graphs(graph) for node in each.node for tensor in node.output}
    constants = {tensor.name: tensor for each in graphs for tensor in each.initializer}
    declared = {v.name: v for g in graphs for v in (*g.value_info, *g.input, *g.output)}

    def value(tensor: str) -> onnx.ValueInfoProto:
        return declared.get(tensor) or onnx.ValueInfoProto(name=tensor)

    results = {v.name for v in model.graph.output}
    graph.initializer.extend(constants[tensor] for tensor in read if tensor in constants)
    graph.input.extend(value(t) for t in read if t not in made and t not in constants)
    outputs = (tensor for node in graph.node for tensor in node.output if tensor)
    graph.output.extend(value(t) for t in outputs if t not in read or t in results)
    return onnx.ModelProto(
        ir_version=model.ir_version, opset_import=model.opset_import, graph=graph
    )


def _subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def _graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for each in _subgraphs(node):
            yield from _graphs(each)
