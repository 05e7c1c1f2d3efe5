from dataclasses import dataclass
from fnmatch import fnmatchcase

from workbench.algorithms.neighbours import isolated
from workbench.calibration.statistics import Statistics
from workbench.errors import unknown
from workbench.graph.graph import Node
from workbench.graph.operators import CLAMPS, WEIGHTED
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

    nodes: tuple[str, ...] = option((), "Names of nodes; one in a subgraph is named by its path.")
    patterns: tuple[str, ...] = option((), "Shell-style patterns for names, such as */attention/*.")
    op_types: tuple[str, ...] = option((), "Operator types, such as Softmax.")

    def apply(self, plan: Draft, statistics: Statistics) -> None:
        chosen = self._chosen(plan)
        if not chosen:
            return
        followers = [
            node
            for node in plan.graph.nodes
            if plan.is_integer(node) and node.op not in WEIGHTED | CLAMPS
        ]
        isolated_anyway = isolated(plan, followers)
        for node, reason in chosen.items():
            if plan.forms.get(node.name) is FOLDED:
                node = source(plan.graph, node.output) or node
            if plan.is_quantized(node) or plan.input_quantizers(node):
                plan.release(node, reason)
            else:
                plan.decline(node, "it is float already")
        remaining = [n for n in followers if plan.is_quantized(n) and n not in isolated_anyway]
        for node, reason in isolated(plan, remaining).items():
            plan.release(node, f"now {reason}")

    def _chosen(self, plan: Draft) -> dict[Node, str]:
        graph, chosen = plan.graph, {}
        heirs = {**graph.node_heirs, **{name: name for name in graph.by_name}}
        for name in self.nodes:
            if name not in heirs:
                raise unknown("node, for keep_float,", name, heirs)
            if heir := graph.by_name.get(heirs[name]):
                why = "it" if heir.name == name else f"{name}, which is now part of it"
                chosen[heir] = f"the recipe names {why}"
            else:
                plan.decline(name, "the prepare passes have removed it")

        def matching(pattern: str) -> list[Node]:
            own = [node for node in graph.nodes if fnmatchcase(node.name, pattern)]
            folded = (heir for name, heir in heirs.items() if fnmatchcase(name, pattern))
            return own or [graph.by_name[heir] for heir in folded if heir in graph.by_name]

        groups = [(pattern, matching(pattern)) for pattern in self.patterns]
        groups += [(op, [n for n in graph.nodes if n.op == op]) for op in self.op_types]
        for label, nodes in groups:
            chosen |= dict.fromkeys(nodes, f"it matches {label}")
            if not nodes:
                plan.warnings.append(f"keep_float: no node matches {label!r}.")
        return chosen
