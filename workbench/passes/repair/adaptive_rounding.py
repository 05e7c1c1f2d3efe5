from dataclasses import dataclass

from workbench.algorithms.rounding import DAMPING, Adaptive, unmeasurable, unsuited
from workbench.calibration.statistics import Statistics
from workbench.passes.base import Pass
from workbench.passes.options import option
from workbench.plan.draft import Draft


@dataclass(frozen=True)
class AdaptiveRounding(Pass):
    """Round weights so as to minimize each layer's output error, not each weight's own.

    As in GPTQ, weights are rounded one input at a time, and each error is offset by the weights
    still to come, as far as the second moments of the input say that they can stand in for it.
    It takes one more pass over the data, and stays within `saturation_guard`'s bound.
    """

    stage = "repair"
    on_by_default = False

    damping: float = option(
        DAMPING, "How little to trust the moments, as a share of each input's power.", low=1e-6
    )

    def apply(self, plan: Draft, statistics: Statistics) -> None:
        rounding = Adaptive(statistics, self.damping, every_layer=True)
        for layer in plan.layers():
            inputs = (each.node.inputs[0] for each in layer.sharers)
            if reason := unmeasurable(layer) or unsuited(plan, layer):
                plan.decline(layer.node, reason)
            elif not any(map(statistics.get, inputs)):
                plan.decline(layer.node, "calibration saw no values of its input")
            else:
                plan.adjust(layer.node, rounding=rounding)
                plan.note(
                    layer.node, "rounded adaptively", "later weights make up for each one's error"
                )
