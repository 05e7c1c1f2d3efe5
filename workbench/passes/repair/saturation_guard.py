from dataclasses import dataclass
from functools import partial

import numpy as np

from workbench.calibration.statistics import Statistics
from workbench.formats.grid import PerChannel
from workbench.graph.graph import Array
from workbench.graph.layer import Layer
from workbench.passes.base import Pass
from workbench.passes.options import option
from workbench.plan.draft import Draft
from workbench.targets.x86 import LIMIT, is_exposed, largest_inputs, largest_pair_sums


@dataclass(frozen=True)
class SaturationGuard(Pass):
    """Keep the model right on x86 CPUs without VNNI, at the least cost in precision.

    Those sum two neighbouring products in 16 bits, so `|a₀ w₀ + a₁ w₁| ≤ 32767` must hold in codes.
    Only large neighbours of one sign, under large inputs, can break that. A channel's step widens
    just enough for its worst pair, which costs far less than seven bits everywhere.
    """

    stage = "repair"

    headroom: float = option(
        1.25, "Allow for inputs this many times the largest seen in their channel.", low=1
    )

    def apply(self, plan: Draft, statistics: Statistics) -> None:
        numbers = plan.numbers
        for layer in plan.layers():
            if not is_exposed(numbers, layer):
                plan.decline(layer.node, "its kernel does not sum products in pairs")
                continue
            inputs = PerChannel(largest_inputs(numbers, statistics, layer, self.headroom))
            key = "guard", layer.node.name, numbers.identity(layer.weight_edge), inputs
            least = statistics.memo(key, partial(_least_steps, plan, layer, inputs.values))
            plan.adjust(layer.node, min_step=PerChannel(least), largest_inputs=inputs)

            steps = numbers.grid(layer.weight_edge).step
            growth = np.maximum(least.reshape(-1, *steps.shape).max(axis=0) / steps, 1)
            if widened := np.count_nonzero(growth > 1):
                cost = f"{np.log2(growth).mean():.2f} bits on average"
                plan.note(
                    layer.node, "widened", f"{widened} of {growth.size} steps, costing {cost}"
                )
            else:
                plan.decline(layer.node, "no pair of its weights can overflow")


def _least_steps(plan: Draft, layer: Layer, inputs: Array) -> Array:
    products = layer.blocks(plan.numbers.constant(layer.weight_edge)) * layer.per_input(inputs)
    return largest_pair_sums(products) / np.float32(LIMIT - 255)  # each code may round up by half
