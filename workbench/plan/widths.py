"""Sixteen bits where a kernel has one width on all its sides, as an NPU's does.

The first pair on an edge then has the width of the kernel that gives the tensor, and the last that
of the kernel that takes it. Where they differ, the edge has both, which a runtime converts between.
"""

from collections.abc import Collection, Iterator

from workbench.graph.graph import Edge, Node
from workbench.plan.plan import PlanView
from workbench.plan.quantizer import Quantizer


def wide_nodes(plan: PlanView) -> set[str]:
    """Return the integer nodes that have 16 bits on any side."""
    usual, found = plan.table.activations.bits, set[str]()
    for edge, pairs in plan.quantizers.items():
        for node, pair in ((_giver(plan, edge), pairs[0]), (_taker(plan, edge), pairs[-1])):
            if node and pair.kind != "weight" and pair.bits > usual:
                found.add(node.name)
    return found


def with_widths(
    plan: PlanView, wide: Collection[str]
) -> Iterator[tuple[Edge, tuple[Quantizer, ...]]]:
    """Yield the edges whose pairs must change for just these nodes to have 16 bits, with those."""
    table = plan.table

    def bits(node: Node, index: int | None = None) -> int:
        kernel = plan.kernel(node)
        able = kernel and kernel.is_wide_at(index)
        return (table.wide if table.wide and able and node.name in wide else table.activations).bits

    for edge, pairs in plan.quantizers.items():
        if any(pair.pinned or pair.kind == "weight" for pair in pairs):
            continue
        giver, taker, end = _giver(plan, edge), _taker(plan, edge), edge.tensor in plan.coded
        widths = [bits(giver)] if giver else [pairs[0].bits] * end
        widths += (
            [bits(taker, edge.index)] if taker else [pairs[-1].bits] * (end and not edge.reader)
        )
        widths = list(dict.fromkeys(widths))
        if widths and widths != [pair.bits for pair in pairs]:
            yield edge, tuple(pairs[-1].updated(bits=each) for each in widths)


def _giver(plan: PlanView, edge: Edge) -> Node | None:
    node = plan.giver(edge.tensor)
    return node if node and plan.is_integer(node) and plan.needs_output_pair(node) else None


def _taker(plan: PlanView, edge: Edge) -> Node | None:
    node = plan.graph.by_name.get(edge.reader)
    return node if plan.is_integer(node) and plan.is_static(node) else None
