from dataclasses import dataclass

from workbench.calibration.statistics import Statistics
from workbench.graph.operators import CONTROL_FLOW
from workbench.passes.base import Pass
from workbench.plan.draft import Draft


@dataclass(frozen=True)
class SubgraphQdq(Pass):
    """Let the place passes work inside If, Loop and Scan, at any depth.

    Statistics cover every iteration and every branch taken. A subgraph that calibration never
    entered is reported, and computes in float.
    """

    stage = "place"
    needs_data = False

    def apply(self, plan: Draft, statistics: Statistics) -> None:
        graph, entered, untaken = plan.graph, {""}, set()
        for path in sorted(graph.scopes.keys() - {""}, key=lambda p: (len(graph.lineage(p)), p)):
            scope = graph.scopes[path]
            if scope.parent not in entered:
                continue
            owner = graph.by_name[scope.owner]
            if owner.op not in CONTROL_FLOW:
                plan.decline(owner, f"calibration cannot see inside a {owner.op}")
                plan.warnings.append(f"What is inside the {owner.op} {owner.name} stays float.")
            elif not statistics.available or statistics.entered(path) is not False:
                entered.add(path)
                plan.note(owner, "opened", f"the passes that follow work in {scope.attribute} too")
            else:
                untaken.add(path)
                plan.decline(owner, f"{scope.attribute} was never taken")
                plan.warnings.append(
                    f"The branch {path} was never taken in calibration, so it computes in float. "
                    "Add samples that take it if it should be quantized."
                )
        plan.scopes = frozenset(entered)
        plan.untaken = frozenset(
            p for p in graph.scopes if not untaken.isdisjoint(graph.lineage(p))
        )
