from dataclasses import dataclass

from workbench.algorithms.naming import matching, named
from workbench.algorithms.neighbours import releasing_followers
from workbench.calibration.statistics import Statistics
from workbench.graph.graph import Node
from workbench.graph.patterns import source
from workbench.passes.base import Pass
from workbench.passes.options import option
from workbench.plan.draft import Draft
from workbench.plan.form import FOLDED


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

    def apply(self, plan: Draft, statistics: Statistics) -> None:
        if not (chosen := self._chosen(plan)):
            return
        with releasing_followers(plan):
            for node, reason in chosen.items():
                if plan.forms.get(node.name) is FOLDED:
                    node = source(plan.graph, node.output) or node
                if plan.is_quantized(node) or plan.input_quantizers(node):
                    plan.release(node, reason)
                else:
                    plan.decline(node, "it is float already")

    def _chosen(self, plan: Draft) -> dict[Node, str]:
        graph = plan.graph
        chosen = dict(filter(None, (named(plan, name, self.name) for name in self.nodes)))
        groups = [(pattern, matching(graph, pattern)) for pattern in self.patterns]
        groups += [(op, [n for n in graph.nodes if n.op == op]) for op in self.op_types]
        for label, nodes in groups:
            chosen |= dict.fromkeys(nodes, f"it matches {label}")
            if not nodes:
                plan.warnings.append(f"keep_float: no node matches {label!r}.")
        return chosen
