"""Inputs and outputs that a file has as codes, where its original has floats."""

from onnx import TensorProto

from workbench.formats.grid import Grid
from workbench.graph.builder import Builder
from workbench.graph.graph import Graph, Node
from workbench.graph.operators import MOVES, SHAPE_READERS
from workbench.importing.pairs import grid_of
from workbench.io.shapes import with_end_types

_CODES = TensorProto.INT8, TensorProto.UINT8, TensorProto.INT16, TensorProto.UINT16


def end_grids(graph: Graph, original: Graph | None = None) -> dict[str, Grid]:
    """Return the grid of each, or of any that is codes, as the DQ after it or the Q before says."""
    found = {}
    for tensor in (*graph.inputs, *graph.outputs):
        was_float = original is None or original.dtype(tensor) == TensorProto.FLOAT
        if was_float and graph.dtype(tensor) in _CODES:
            grids = {_grid(graph, node) for node in _halves(graph, tensor, tensor in graph.inputs)}
            if len(grids) == 1 and (grid := grids.pop()) and grid.axis is None:
                found[tensor] = grid
    return found


def _halves(graph: Graph, tensor: str, forwards: bool) -> list[Node]:
    """Return the nodes that read some codes or make them, past those that only move them."""
    found = []
    for node in graph.readers(tensor) if forwards else filter(None, [graph.producer(tensor)]):
        if node.op in MOVES:
            moved = node.outputs if forwards else node.inputs[:1]
            found += [half for each in moved for half in _halves(graph, each, forwards)]
        elif node.op not in SHAPE_READERS:
            found.append(node)
    return found


def _grid(graph: Graph, node: Node) -> Grid | None:
    return grid_of(graph, node) if node.op in ("QuantizeLinear", "DequantizeLinear") else None


def with_float_ends(graph: Graph, original: Graph) -> Graph:
    """Return the graph with a Q before each such input, and a DQ after each such output."""
    if not (grids := end_grids(graph, original)):
        return graph
    names = graph.names()
    codes = {tensor: names.fresh(f"{tensor}/codes") for tensor in grids}
    build = Builder(inner := graph.renamed(codes))

    def convert(op: str, source: str, result: str, tensor: str) -> None:
        grid = grids[tensor]
        build.add(op, source, grid.step, grid.zero_point, name=f"{tensor}/{op}", output=result)

    for tensor in (t for t in graph.inputs if t in grids):
        convert("QuantizeLinear", tensor, codes[tensor], tensor)
    build.nodes += inner.nodes
    for tensor in (t for t in grids if t not in graph.inputs):
        convert("DequantizeLinear", codes[tensor], tensor, tensor)
    build.scopes[""] = graph.scopes[""]
    return with_end_types(build.finish(), dict.fromkeys(grids, TensorProto.FLOAT))
