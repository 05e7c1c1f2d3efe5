from dataclasses import dataclass

from workbench.algorithms.rounding import DAMPING, Adaptive, unmeasurable, unsuited
from workbench.calibration.statistics import Statistics
from workbench.graph.layer import Layer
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
        rounding, layers = Adaptive(statistics, self.damping), list[Layer]()
        for layer in plan.layers():
            if reason := unmeasurable(layer) or unsuited(plan, layer):
                plan.decline(layer.node, reason)
            else:
                layers.append(layer)
        # Float layers are measured too, so that giving one a format later reads no data.
        every = filter(None, (Layer.of(plan.graph, node) for node in plan.graph.nodes))
        rounding.measure(layer for layer in every if layers and not unmeasurable(layer))
        for layer in layers:
            if rounding.suits(plan, layer):
                plan.adjust(layer.node, rounding=rounding)
                plan.note(layer.node, "rounded", "later weights make up for each one's error")
            else:
                plan.decline(layer.node, "calibration saw no values of its input")
