"""Inputs and outputs that are codes: a lowered graph without its first Qs and its last DQs."""

from collections.abc import Collection
from dataclasses import replace

from workbench.graph.graph import Graph
from workbench.graph.operators import SHAPE_READERS
from workbench.io.shapes import with_end_types


def with_integer_ends(graph: Graph, coded: Collection[str]) -> Graph:
    """Return the graph in which the codes of these inputs and outputs have their names."""
    if not coded:
        return graph
    names, dropped, types, fresh = dict[str, str](), set[str](), dict[str, int](), graph.names()
    for tensor in sorted(coded):
        if maker := graph.producer(tensor):
            halves = [maker]
            names |= {maker.inputs[0]: tensor, tensor: fresh.fresh(f"{tensor}/float")}
        else:
            halves = [node for node in graph.readers(tensor) if node.op not in SHAPE_READERS]
            names |= {node.output: tensor for node in halves}
            dropped.update(node.name for node in halves)
        types[tensor] = graph.dtype(halves[0].inputs[2])
    kept = replace(graph, nodes=tuple(node for node in graph.nodes if node.name not in dropped))
    ends = {**(renamed := kept.renamed(names)).scopes, "": graph.scopes[""]}
    known = {t: kind for t, kind in graph.types.items() if t not in names or t in coded}
    return with_end_types(replace(renamed, scopes=ends, types=known), types).pruned()
