"""Putting Q/DQ nodes and their constants into a graph."""

from dataclasses import replace
from typing import Any

from workbench.formats.grid import Grid
from workbench.graph.graph import Array, Graph, Node, attributes


class Builder:
    """Collects the nodes of a lowered graph, each on behalf of a node of the float graph."""

    def __init__(self, graph: Graph) -> None:
        self.names = graph.names()
        self.nodes: list[Node] = []
        self.constants = dict(graph.constants)
        #: For each node, the name of the float node that it was made for.
        self.origins: dict[str, str] = {}
        self.origin = ""
        self._made: dict[object, str] = {}
        self._parameters: dict[tuple[Grid, str], tuple[str, str]] = {}

    def append(self, node: Node) -> None:
        self.nodes.append(node)
        self.origins[node.name] = self.origin

    def add(self, op: str, *inputs: str, name: str, scope: str, **values: Any) -> str:
        """Add a node, or find the same one, and return its output."""
        key = op, inputs, scope, *values.items()
        if key not in self._made:
            self._made[key] = name = self.names.fresh(name)
            self.append(Node(name, op, inputs, (name,), scope, attributes(**values)))
        return self._made[key]

    def rename(self, tensor: str, name: str) -> None:
        """Give a tensor another name too, by repeating the node that makes it."""
        node = next(node for node in reversed(self.nodes) if tensor in node.outputs)
        self.append(replace(node, name=self.names.fresh(node.name), outputs=(name,)))

    def constant(self, name: str, values: Array) -> str:
        name = self.names.fresh(name)
        self.constants[name] = values
        return name

    def quantize(self, tensor: str, grid: Grid, label: str, scope: str) -> str:
        """Return the codes of a tensor. `label` starts the names of what is added."""
        inputs = tensor, *self._grid(grid, label, scope)
        return self.add("QuantizeLinear", *inputs, name=f"{label}/Q", scope=scope, axis=grid.axis)

    def dequantize(self, codes: str, grid: Grid, label: str, scope: str) -> str:
        inputs = codes, *self._grid(grid, label, scope)
        name = f"{label}/DQ"
        return self.add("DequantizeLinear", *inputs, name=name, scope=scope, axis=grid.axis)

    def stored(self, codes: Array, grid: Grid, label: str, scope: str) -> str:
        """Store codes as a constant, and return them dequantized."""
        key = id(codes), grid
        if key not in self._made:
            self._made[key] = self.constant(f"{label}/codes", codes)
        return self.dequantize(self._made[key], grid, label, scope)

    def _grid(self, grid: Grid, label: str, scope: str) -> tuple[str, str]:
        """Return a grid's constants. Each scope has its own, as a runtime fuses within a scope."""
        if (grid, scope) not in self._parameters:
            self._parameters[grid, scope] = (
                self.constant(f"{label}/step", grid.step),
                self.constant(f"{label}/zero_point", grid.zero_point),
            )
        return self._parameters[grid, scope]
