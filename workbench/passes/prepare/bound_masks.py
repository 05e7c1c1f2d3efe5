from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from workbench.calibration.summary import holds_mask
from workbench.graph.graph import Edge, Graph, Node
from workbench.graph.operators import MOVES
from workbench.passes.base import PreparePass
from workbench.plan.rewrite import Rewrite

#: A masked score lies this far below any other, which leaves it e⁻¹⁶ of that one's weight.
_DEPTH = 16.0
#: What a mask goes through on its way to a Softmax.
_CARRIERS = MOVES | {"Add", "Cast", "Concat", "Expand", "Min", "Mul", "Tile", "Where"}


@dataclass(frozen=True)
class BoundMasks(PreparePass):
    """Replace the huge constant of an attention mask by one that is just large enough.

        softmax(s − 3.4e38 m)  ≈  softmax(s − (max s − min s + 16) m)

    No step serves both −3.4e38 and the scores, so such a mask keeps its Add and Softmax in float.
    A row that is masked throughout is then no longer uniform.
    """

    on_by_default = False

    def apply(self, plan: Rewrite) -> None:
        graph = plan.graph
        for node in plan.nodes(*_CARRIERS):
            masks = [i for i, t in enumerate(node.inputs) if _is_mask(graph, t)]
            if not masks or node.edge(masks[0]) in plan.quantizers:
                continue
            if not (joins := _joins(graph, node, node.edge(masks[0]))):
                plan.decline(node, "its mask goes to more than Softmaxes, or meets no scores")
            elif (depth := _depth(plan, joins)) is None:
                plan.decline(node, "calibration has not seen the scores")
            else:
                inputs, mask = list(node.inputs), node.inputs[masks[0]]
                inputs[masks[0]] = plan.constant(
                    mask, np.asarray(graph.constants[mask].clip(-depth))
                )
                plan.replace([node], [replace(node, inputs=tuple(inputs))])
                plan.note(node, "bounded", f"its mask now goes down to {-depth:.3g}")


def _is_mask(graph: Graph, tensor: str) -> bool:
    values = graph.constants.get(tensor)
    if values is None or values.dtype != np.float32 or not values.size:
        return False
    return bool(values.max() <= 0) and holds_mask(float(values.min()), 0)


def _joins(graph: Graph, first: Node, mask: Edge) -> list[str]:
    """Return what a mask is added to or put in place of, if it goes to Softmaxes alone."""
    edges = list(_carrying(graph, mask))
    readers = [graph.by_name.get(edge.reader) for edge in edges]
    masked, found = {edge.tensor for edge in edges}, list[str]()
    for node in readers:
        if node is None or node.op not in _CARRIERS | {"Softmax"}:
            return []
        if node.op == "Mul" and node is not first:  # a gain would make the mask shallower
            return []
        if node.op in ("Add", "Where"):
            found += graph.activations.intersection(node.inputs) - masked
    return found


def _carrying(graph: Graph, edge: Edge) -> Iterator[Edge]:
    yield edge
    if (node := graph.by_name.get(edge.reader)) and node.op in _CARRIERS:
        for later in (each for tensor in node.outputs for each in graph.edges(tensor)):
            yield from _carrying(graph, later)


def _depth(plan: Rewrite, scores: list[str]) -> float | None:
    """Another mask among the scores is bounded in its own turn, and says nothing of them."""
    seen = [plan.extremes and plan.extremes(plan.graph, tensor) for tensor in scores]
    spans = [max(each[1], 0) - min(each[0], 0) for each in seen if each and not holds_mask(*each)]
    return max(spans) + _DEPTH if spans and all(seen) else None
