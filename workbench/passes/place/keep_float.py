from collections.abc import Iterable
from dataclasses import dataclass, replace

from workbench.algorithms.naming import matching, named
from workbench.algorithms.neighbours import releasing_followers
from workbench.calibration.statistics import Statistics
from workbench.graph.graph import Graph, Node
from workbench.graph.patterns import following_clamp
from workbench.passes.base import Pass
from workbench.passes.options import option
from workbench.plan.draft import Draft


@dataclass(frozen=True)
class KeepFloat(Pass):
    """Keep chosen nodes float, by name, pattern or operator type.

    Nodes without weights that this leaves between float neighbours return to float with them.
    A node that was folded or fused away stands for the one that does its work now.
    """

    stage = "place"
    needs_data = False

    nodes: tuple[str, ...] = option((), "Names of nodes; one in a subgraph is named by its path.")
    patterns: tuple[str, ...] = option((), "Shell-style patterns for names, such as */attention/*.")
    op_types: tuple[str, ...] = option((), "Operator types, such as Softmax.")
    exceptions: tuple[str, ...] = option((), "Nodes that the patterns and types leave alone.")

    def apply(self, plan: Draft, statistics: Statistics) -> None:
        if not (chosen := self._chosen(plan)):
            return
        with releasing_followers(plan):
            for node, reason in chosen.items():
                if plan.is_absorbed(node):
                    node = plan.giver(node.output) or node
                if plan.is_quantized(node) or plan.input_quantizers(node):
                    plan.release(node, reason)
                else:
                    plan.decline(node, "it is float already")

    def keeps(self, graph: Graph, name: str) -> bool:
        """Tell whether the options choose a node, or the clamp that is folded into it."""
        own = _with_clamps(graph, [name])
        matched = {node.name for _, nodes in self._groups(graph) for node in nodes}
        matched -= _with_clamps(graph, _heirs(graph, self.exceptions))
        return not own.isdisjoint(matched | _heirs(graph, self.nodes))

    def without(self, graph: Graph, name: str) -> dict[str, list[str]]:
        """Return options that choose the same nodes, but for this one."""
        own = _with_clamps(graph, [name])
        nodes = [each for each in self.nodes if own.isdisjoint(_heirs(graph, [each]))]
        matched = replace(self, nodes=()).keeps(graph, name)
        return {"nodes": nodes, "exceptions": [*self.exceptions, *[name] * matched]}

    def _groups(self, graph: Graph) -> list[tuple[str, list[Node]]]:
        groups = [(pattern, matching(graph, pattern)) for pattern in self.patterns]
        return groups + [(op, [n for n in graph.nodes if n.op == op]) for op in self.op_types]

    def _chosen(self, plan: Draft) -> dict[Node, str]:
        chosen, excepted = (
            dict(filter(None, (named(plan, name, self.name) for name in names)))
            for names in (self.nodes, self.exceptions)
        )
        spared = _with_clamps(plan.graph, (node.name for node in excepted))
        for label, nodes in self._groups(plan.graph):
            chosen |= {node: f"it matches {label}" for node in nodes if node.name not in spared}
            if not nodes:
                plan.warnings.append(f"keep_float: no node matches {label!r}.")
        return chosen


def _heirs(graph: Graph, names: Iterable[str]) -> set[str]:
    return {name if name in graph.by_name else graph.node_heirs.get(name, name) for name in names}


def _with_clamps(graph: Graph, names: Iterable[str]) -> set[str]:
    nodes = [graph.by_name[name] for name in names if name in graph.by_name]
    return {each.name for node in nodes for each in (node, following_clamp(graph, node)) if each}
