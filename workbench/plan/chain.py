"""A row of new nodes, with which a prepare pass replaces old ones."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from workbench.graph.graph import Array, Node, attributes
from workbench.plan.rewrite import Rewrite


class Chain:
    """Each node reads the one before it. They are named after `node`, and are in its scope."""

    def __init__(self, plan: Rewrite, node: Node, start: str) -> None:
        self._plan, self._node, self._last = plan, node, start
        self._nodes: list[Node] = []

    def add(self, op: str, *operands: str | Array, name: str = "", **values: Any) -> None:
        plan, label = self._plan, f"{self._node.name}/{op}"
        others = (
            each if isinstance(each, str) else plan.constant(label, each) for each in operands
        )
        inputs, self._last = (self._last, *others), plan.names.fresh(label)
        node = Node(name or self._last, op, inputs, (self._last,), self._node.scope)
        self._nodes.append(replace(node, attributes=attributes(**values)))

    def transpose(self, order: list[int]) -> None:
        if order != sorted(order):
            self.add("Transpose", perm=order)

    def replace(self, old: Sequence[Node]) -> None:
        """Take the place of these nodes, and give the output of the last of them."""
        *rest, last = self._nodes
        self._plan.replace(old, [*rest, replace(last, outputs=old[-1].outputs)])
