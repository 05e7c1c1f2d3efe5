"""Writing Q/DQ nodes and their constants."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from workbench.formats.grid import Grid
from workbench.graph.builder import Builder
from workbench.graph.graph import Array, Graph


class QdqBuilder(Builder):
    """Collects the nodes of a lowered graph, each on behalf of a node of the float graph."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self._made: dict[object, str] = {}
        self._parameters: dict[tuple[Grid, str], tuple[str, str]] = {}
        self._block_steps: dict[Grid, str] = {}

    @contextmanager
    def inside(self, scope: str) -> Iterator[None]:
        outer, self.scope = self.scope, scope
        yield
        self.scope = outer

    def once(self, op: str, *inputs: str, name: str, **values: Any) -> str:
        """Add a node, unless this scope has the same one, and return its output."""
        key = op, inputs, self.scope, *values.items()
        if key not in self._made:
            self._made[key] = self.add(op, *inputs, name=name, **values)
        return self._made[key]

    def rename(self, tensor: str, name: str) -> None:
        """Give a tensor another name too, by repeating the node that makes it."""
        node = next(node for node in reversed(self.nodes) if tensor in node.outputs)
        self.append(replace(node, name=self.names.fresh(node.name), outputs=(name,)))

    def quantize(self, tensor: str, grid: Grid, label: str) -> str:
        """Return the codes of a tensor. `label` starts the names of what is added."""
        return self._convert("QuantizeLinear", tensor, grid, label, "Q")

    def dequantize(self, codes: str, grid: Grid, label: str) -> str:
        return self._convert("DequantizeLinear", codes, grid, label, "DQ")

    def paired(self, tensor: str, grid: Grid, label: str) -> str:
        """Return a tensor after a Q and its DQ."""
        return self.dequantize(self.quantize(tensor, grid, label), grid, label)

    def stored(self, codes: Array, grid: Grid, label: str) -> str:
        """Store codes as a constant, and return them dequantized."""
        return self.dequantize(self.constant(codes, f"{label}/codes"), grid, label)

    def block_steps(self, grid: Grid, label: str) -> str:
        """Return the steps of blocks, which are too many to store for each reader."""
        if grid not in self._block_steps:
            self._block_steps[grid] = self.constant(grid.step, f"{label}/step")
        return self._block_steps[grid]

    def _convert(self, op: str, tensor: str, grid: Grid, label: str, ending: str) -> str:
        """Each scope has its own steps and zero points, as pairs are fused within a scope."""
        # Blocks are many, so their zero points take room. Only a Q needs them, to know its type.
        if grid.format.block and grid.format.symmetric and op == "DequantizeLinear":
            inputs: tuple[str, ...] = tensor, self.block_steps(grid, label)
        else:
            if (grid, self.scope) not in self._parameters:
                self._parameters[grid, self.scope] = (
                    self.block_steps(grid, label)
                    if grid.format.block
                    else self.constant(grid.step, f"{label}/step"),
                    self.constant(grid.zero_point, f"{label}/zero_point"),
                )
            inputs = tensor, *self._parameters[grid, self.scope]
        name = f"{label}/{ending}"
        return self.once(op, *inputs, name=name, axis=grid.axis, block_size=grid.format.block)
