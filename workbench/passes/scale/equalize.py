from dataclasses import dataclass

from workbench.algorithms.balance import rebalance
from workbench.algorithms.region_finder import find_regions
from workbench.calibration.statistics import Statistics
from workbench.passes.base import Pass
from workbench.passes.options import option
from workbench.plan.draft import Draft


@dataclass(frozen=True)
class Equalize(Pass):
    """Even out the channel ranges of an activation, the neighbouring weights absorbing the factor.

        W₂ relu(W₁ x)  =  (W₂ s) relu((W₁ / s) x)

    The factor passes through pools, Concat and residual Adds. Across hard-swish and SiLU, the gate
    multiplies it back in, which takes a little time, and so is done only where it pays.
    """

    min_gain: float = option(3.0, "Where it costs time, require this predicted gain in dB.", low=0)

    def apply(self, plan: Draft, statistics: Statistics) -> None:
        for region in find_regions(plan, statistics):
            if region.sources:
                rebalance(plan, statistics, region, "equalized", self.min_gain)
