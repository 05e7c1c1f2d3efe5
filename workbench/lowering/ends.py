"""Inputs and outputs that are codes: a lowered graph without its first Qs and its last DQs."""

from collections.abc import Collection
from dataclasses import replace

from workbench.graph.graph import Graph, Node
from workbench.graph.operators import SHAPE_READERS
from workbench.graph.patterns import made_by
from workbench.io.shapes import with_end_types


def with_integer_ends(graph: Graph, coded: Collection[str]) -> Graph:
    """Return the graph in which the codes of these inputs and outputs have their names."""
    if not coded:
        return graph
    nodes, added, fresh = dict(graph.by_name), list[Node](), graph.names().fresh
    codes, floats, types = dict[str, str](), dict[str, str](), dict[str, int]()
    for tensor in sorted(coded):
        if half := graph.producer(tensor):
            floats[tensor], made = fresh(f"{tensor}/float"), half.inputs[0]
            if again := _shared_conversion(graph, half):
                made = fresh(made)
                added.append(replace(again, name=half.name, outputs=(made,)))
                del nodes[half.name]
            codes[made] = tensor
        else:
            for half in (node for node in graph.readers(tensor) if node.op not in SHAPE_READERS):
                codes[nodes.pop(half.name).output] = tensor
        assert half is not None
        types[tensor] = graph.dtype(half.inputs[2])
    renamed = replace(graph, nodes=(*nodes.values(), *added)).renamed(codes | floats)
    ends = {**renamed.scopes, "": graph.scopes[""]}
    return with_end_types(replace(renamed, scopes=ends, types=graph.types), types).pruned()


def _shared_conversion(graph: Graph, last: Node) -> Node | None:
    """Return the Q before an output's DQ, if it converts codes that nodes read too.

    An NPU does not take that for a conversion once its codes are an output, so it is made twice.
    """
    quantize = made_by(graph, last, 0, "QuantizeLinear")
    shared = len(graph.edges(last.inputs[0])) > 1 and len(graph.edges(last.output)) == 1
    return quantize if shared and made_by(graph, quantize, 0, "DequantizeLinear") else None
