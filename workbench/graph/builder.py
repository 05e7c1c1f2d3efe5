"""Writing the nodes of a new graph, one after another."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import helper

from workbench.graph.graph import Array, Graph, Node, Shape, attributes

#: A tensor's name, or values that become a constant.
Operand = str | Array | np.generic


class Builder:
    """Starts with a graph's constants, scopes and types, but with none of its nodes.

    What it adds goes in `scope`, under a name that nothing else has: by default, after `label`.
    """

    def __init__(self, graph: Graph, label: str = "added") -> None:
        self.graph, self.names, self.label, self.scope = graph, graph.names(), label, ""
        self.nodes: list[Node] = []
        self.constants, self.scopes = dict(graph.constants), dict(graph.scopes)
        self.types = dict(graph.types)
        #: For each new node, the name of the graph's node for which it was made.
        self.origins: dict[str, str] = {}
        self.origin = ""
        self._scalars: dict[tuple[float, str], str] = {}

    def append(self, node: Node) -> None:
        self.nodes.append(node)
        self.origins[node.name] = self.origin

    def add(
        self, op: str, *operands: Operand, name: str = "", output: str = "", **values: Any
    ) -> str:
        """Add a node with these attributes, and return its output: by default, its own name."""
        inputs = tuple(each if isinstance(each, str) else self.constant(each) for each in operands)
        name = self.names.fresh(name or self.label)
        self.append(Node(name, op, inputs, (output or name,), self.scope, attributes(**values)))
        return output or name

    def constant(self, values: Array | np.generic, name: str = "") -> str:
        name = self.names.fresh(name or self.label)
        self.constants[name] = np.asarray(values)
        return name

    def scalar(self, value: float) -> str:
        """Return a float32 constant, of which each scope has one for each value."""
        if (key := (value, self.scope)) not in self._scalars:
            self._scalars[key] = self.constant(np.float32(value), f"scalar/{value:g}")
        return self._scalars[key]

    def tensor(self, dtype: int, shape: Shape | None = None) -> str:
        """Return a new name with a declared type, as an input or output of a scope needs."""
        name = self.names.fresh(self.label)
        self.types[name] = helper.make_tensor_type_proto(dtype, shape)
        return name

    def finish(self) -> Graph:
        """Return the new graph, with all that was added, needed or not."""
        return replace(
            self.graph,
            nodes=tuple(self.nodes),
            scopes=self.scopes,
            constants=self.constants,
            types=self.types,
        )


#: Writes what is to stand in a node's place.
Edit = Callable[[Builder, Node], None]


def edited(graph: Graph, edits: Mapping[str, Edit]) -> Builder:
    """Return a builder that has a graph's nodes, with those of these names replaced."""
    build = Builder(graph)
    for node in graph.nodes:
        build.origin, build.scope = node.name, node.scope
        edits.get(node.name, Builder.append)(build, node)
    return build
