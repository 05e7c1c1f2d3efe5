"""Holding still the lengths that a model chooses, as a voice does for each of its sounds.

Any error flips the rounding of a few of them. All that follows then moves in time, which hides
every other error. So a plan is checked at the float model's lengths, and what they were rounded
from is checked as one more output.
"""

from collections.abc import Sequence
from dataclasses import replace

from workbench.graph.graph import Graph, Node
from workbench.measure.outputs.tail import depending


def lengths_of(graph: Graph) -> list[Node]:
    """Return the nodes that round an activation to the length of some Range."""
    ends = {node.inputs[1] for node in graph.nodes if node.op == "Range"}
    return [
        node
        for node in graph.nodes
        if node.op in ("Ceil", "Floor", "Round") and not node.scope
        if node.inputs[0] in graph.activations and ends & depending(graph, {node.output})
    ]


def with_unrounded(graph: Graph, lengths: Sequence[Node]) -> Graph:
    """Return the graph with what these nodes round among its outputs."""
    return (
        graph.with_outputs([*graph.outputs, *(n.inputs[0] for n in lengths)]) if lengths else graph
    )


def held(graph: Graph, lengths: Sequence[Node]) -> Graph:
    """Return that graph, fed the results of those nodes."""
    graph, results = with_unrounded(graph, lengths), tuple(node.output for node in lengths)
    nodes = tuple(node for node in graph.nodes if node.output not in results)
    main = replace(graph.scopes[""], inputs=graph.inputs + results)
    return replace(graph, nodes=nodes, scopes={**graph.scopes, "": main})
