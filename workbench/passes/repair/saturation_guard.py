from dataclasses import dataclass

import numpy as np

from workbench.calibration.statistics import Statistics
from workbench.graph.layer import Layer
from workbench.passes.base import Pass
from workbench.passes.options import option
from workbench.plan.adjustment import PerChannel
from workbench.plan.draft import Draft
from workbench.plan.kernels import Accumulator


@dataclass(frozen=True)
class SaturationGuard(Pass):
    """Keep the model right on x86 CPUs without VNNI, at the least cost in precision.

    Those sum two neighbouring products in 16 bits, so `a₀ w₀ + a₁ w₁`, in codes, must fit those.
    Only large neighbours of one sign, under large inputs, can break that. A channel's step widens
    just enough for its worst pair, which costs far less than seven bits everywhere.
    """

    stage = "repair"
    needs_data = False

    headroom: float = option(
        1.25, "Allow for inputs this many times the largest seen in their channel.", low=1
    )

    def apply(self, plan: Draft, statistics: Statistics) -> None:
        sums = plan.table.accumulator
        for layer in plan.layers():
            grid, weight = plan.numbers.input_grid(layer), plan.quantizer(layer.weight_edge)
            if sums and grid and weight and sums.exposes(layer, grid.format, weight.format):
                peaks = statistics.input_peaks(plan, layer, self.headroom)
                _guard(plan, sums, layer, PerChannel(sums.largest_inputs(layer, grid, peaks)))
            else:
                plan.decline(layer.node, "its kernel does not sum products in pairs")


def _guard(plan: Draft, sums: Accumulator, layer: Layer, inputs: PerChannel) -> None:
    numbers, node, edge = plan.numbers, layer.node, layer.weight_edge
    least = numbers.memo(
        ("guard", node.name, numbers.identity(edge), sums, inputs),
        lambda: sums.least_steps(layer, numbers.constant(edge), inputs.values),
    )
    plan.adjust(node, min_step=PerChannel(least), largest_inputs=inputs)

    steps = numbers.grid(edge).step
    growth = np.maximum(least.reshape(-1, *steps.shape).max(axis=0) / steps, 1)
    if widened := np.count_nonzero(growth > 1):
        cost = f"{np.log2(growth).mean():.2f} bits on average"
        plan.note(node, "widened", f"{widened} of {growth.size} steps, costing {cost}")
    else:
        plan.decline(node, "no pair of its weights can overflow")
