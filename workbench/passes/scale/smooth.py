from dataclasses import dataclass

from workbench.algorithms.balance import rebalance
from workbench.algorithms.region_finder import find_regions
from workbench.calibration.statistics import Statistics
from workbench.passes.base import Pass
from workbench.passes.options import option
from workbench.plan.draft import Draft
from workbench.plan.quantizer import IMPORTER


@dataclass(frozen=True)
class Smooth(Pass):
    """Move outlier channels from a layer's float input into its weight, as SmoothQuant does.

        x W  =  (x / s) (s W)

    The division is one more Mul. The factors are chosen for each input, as those for which the
    rounding of the input and of the weights together are predicted to add the least noise.
    Where only weights are quantized, it spares those that meet large inputs, as AWQ does. Such a
    layer gets a Mul only if it is predicted to have under 30 dB, so `w8` keeps float's speed. The
    kernel for blocks rounds its input too, and is smoothed as an integer one is.
    """

    min_gain: float = option(1.5, "Require this predicted gain in dB for the extra Mul.", low=0)

    def apply(self, plan: Draft, statistics: Statistics) -> None:
        for region in find_regions(plan, statistics):
            imported = any(
                (pair := plan.quantizer(tensor)) and pair.owner == IMPORTER and not pair.pinned
                for tensor in region.quantized
            )  # another tool may have put a pair where no layer reads it
            if (region.sinks or imported) and not region.sources:
                rebalance(plan, statistics, region, "smoothed", self.min_gain)
        plan.decline_others()
