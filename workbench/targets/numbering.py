"""Telling which of a graph's nodes a runtime's fused nodes were made from."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import onnx

from workbench.graph.graph import Graph


def numbered(graph: Graph) -> Graph:
    """Name each node and its outputs by its number, which survives in the names of fused nodes."""
    tensors = {
        tensor: f"@{number}@{index}"
        for number, node in enumerate(graph.nodes)
        for index, tensor in enumerate(node.outputs)
        if tensor
    }
    graph = graph.renamed(tensors)
    nodes = {node.name: f"@{number}@" for number, node in enumerate(graph.nodes)}
    return replace(
        graph,
        nodes=tuple(replace(node, name=nodes[node.name]) for node in graph.nodes),
        scopes={p: replace(s, owner=nodes.get(s.owner, "")) for p, s in graph.scopes.items()},
    )


def numbers_in(*names: str) -> list[int]:
    """Return the numbers of the `numbered` nodes that a runtime's names mention."""
    return [int(number) for number in re.findall(r"@(\d+)@", " ".join(names))]


def with_origins(graph: Graph, optimized: onnx.GraphProto) -> Iterator[tuple[onnx.NodeProto, str]]:
    """Yield what a runtime made of a `numbered` graph, each node with the name of its origin."""
    makers: dict[str, str] = {}
    for node in _working_nodes(optimized):
        numbers = numbers_in(node.name, *node.output)
        inherited = next((makers[tensor] for tensor in node.input if tensor in makers), "")
        origin = graph.nodes[numbers[0]].name if numbers else inherited
        makers.update(dict.fromkeys(node.output, origin))
        yield node, origin


def restored(graph: Graph, text: str) -> str:
    """Put a graph's own names back in what a runtime says of it `numbered`."""

    def own(match: re.Match[str]) -> str:
        node = graph.nodes[int(match[1])]
        return node.outputs[int(match[2])] if match[2] else node.name

    return re.sub(r"@(\d+)@(\d*)", own, text)


def restore_names(graph: Graph, optimized: onnx.GraphProto) -> None:
    """Do so throughout the graph that a runtime made."""
    own = partial(restored, graph)
    for value in (*optimized.input, *optimized.output, *optimized.value_info):
        value.name = own(value.name)
    for constant in optimized.initializer:
        constant.name = own(constant.name)
    for node in optimized.node:
        node.name = own(node.name)
        node.input[:], node.output[:] = map(own, node.input), map(own, node.output)
        for subgraph in _subgraphs(node):
            restore_names(graph, subgraph)


def _subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def _working_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    """Yield the nodes of every scope, without the If, Loop and Scan whose time is theirs."""
    for node in graph.node:
        for subgraph in (inner := _subgraphs(node)):
            yield from _working_nodes(subgraph)
        if not inner:
            yield node
