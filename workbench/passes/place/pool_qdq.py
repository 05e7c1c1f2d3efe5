from dataclasses import dataclass

from workbench.algorithms.neighbours import obstacle
from workbench.calibration.statistics import Statistics
from workbench.graph.graph import Node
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
        for pool in plan.nodes(*POOLS & plan.rules.kernels):
            if plan.is_integer(pool):
                plan.decline(pool, "it is quantized already")
            elif reason := _unsupported(pool) or obstacle(plan, statistics, pool):
                plan.decline(pool, reason)
            else:
                plan.quantize(pool, "averaging codes spares a round trip through float")


def _unsupported(pool: Node) -> str | None:
    if any(dilation != 1 for dilation in pool.attribute("dilations", ())):
        return "the integer kernel has no dilations"
    if pool.attribute("ceil_mode") and pool.attribute("count_include_pad"):
        return "with ceil_mode and count_include_pad, the integer kernel divides differently"
    return None
