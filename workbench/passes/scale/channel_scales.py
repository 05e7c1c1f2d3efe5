from dataclasses import dataclass

from workbench.calibration.statistics import Statistics
from workbench.passes.base import Pass
from workbench.plan.draft import Draft


@dataclass(frozen=True)
class ChannelScales(Pass):
    """Give each output channel of a weight its own step. When off, a weight has one.

        step = max |w| / largest code

    An all-zero channel takes the widest step. A step widens where the int32 bias would overflow.
    """

    needs_data = False

    def apply(self, plan: Draft, statistics: Statistics) -> None:
        for layer in plan.layers():
            axis, weight = layer.channel_axis, plan.quantizer(layer.weight_edge)
            if weight and weight.format.block:
                plan.decline(layer.node, "it has a step for each block")
            elif axis is None:
                plan.decline(layer.node, "a vector or a stack of matrices has no axis of outputs")
            else:
                plan.update(layer.weight_edge, axis=axis)
                steps = layer.weight.shape[axis]
                plan.note(layer.node, "per channel", f"{steps} steps, along axis {axis}")
