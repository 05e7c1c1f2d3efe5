from dataclasses import dataclass

from workbench.algorithms.neighbours import obstacle
from workbench.calibration.statistics import Statistics
from workbench.graph.operators import POOLS
from workbench.passes.base import Pass
from workbench.plan.draft import Draft


@dataclass(frozen=True)
class PoolQdq(Pass):
    """Run AveragePool and GlobalAveragePool in integers.

    An average has a narrower range than its input, so the output gets a scale of its own.
    """

    stage = "place"
    owns = POOLS

    def apply(self, plan: Draft, statistics: Statistics) -> None:
        for pool in plan.nodes(*POOLS):
            if (kernel := plan.kernel(pool)) is None:
                continue
            if plan.is_quantized(pool):
                plan.decline(pool, "it is quantized already")
            elif reason := kernel.refusal(plan.graph, pool) or obstacle(plan, statistics, pool):
                plan.decline(pool, reason)
            else:
                plan.quantize(pool, "averaging codes spares a round trip through float")
