from dataclasses import dataclass

import numpy as np

from workbench.calibration.statistics import Statistics
from workbench.graph.layer import Layer
from workbench.graph.patterns import results
from workbench.passes.base import Pass
from workbench.plan.draft import Draft

#: Noise averages out over a channel's places, and a shift does not. So that counts for the fourth
#: root of their number, up to this, where one step costs the median channel less than a bit.
_COHERENT = 4


@dataclass(frozen=True)
class ChannelScales(Pass):
    """Give each output channel of a weight its own step. When off, a weight has one.

        step = max |w| / largest code

    An all-zero channel takes the widest step. A step widens where the int32 bias would overflow.
    On an NPU, a 16-bit layer with outliers in its output keeps one step, which is more exact there.
    """

    needs_data = False

    def apply(self, plan: Draft, statistics: Statistics) -> None:
        for layer in plan.layers():
            axis, weight = layer.channel_axis, plan.quantizer(layer.weight_edge)
            if weight and weight.format.block:
                plan.decline(layer.node, "it has a step for each block")
            elif axis is None:
                plan.decline(layer.node, "a vector or a stack of matrices has no axis of outputs")
            elif _offsets_weigh_more(plan, statistics, layer):
                plan.decline(
                    layer.node, "its 16-bit kernel would shift channels by more than it gains"
                )
            else:
                plan.update(layer.weight_edge, axis=axis)
                steps = layer.weight.shape[axis]
                plan.note(layer.node, "per channel", f"{steps} steps, along axis {axis}")


def _offsets_weigh_more(plan: Draft, statistics: Statistics, layer: Layer) -> bool:
    """Tell whether `(wide_error × output step)²` passes the noise that one step would add.

    That is so where outliers set the range of the output.
    """
    table, numbers = plan.table, plan.numbers
    data, summary = plan.quantizer(layer.data_edge), table.wide and statistics.channels_of(layer)
    given = results(plan.graph, plan.last_of(layer.node))
    edge = next(
        (edge for t in given for edge in plan.graph.edges(t) if edge in plan.quantizers), None
    )
    if not (data and summary and edge and data.format == table.wide):
        return False
    peaks = table.weights.along(layer.channel_axis).peaks(numbers.constant(layer.weight_edge))
    shift = table.wide_error * float(numbers.grid(edge, plan.quantizers[edge][0]).step)
    if np.median(peaks) >= peaks.max() / 2:
        shift *= min((summary.count / summary.feeds) ** 0.25, _COHERENT)
    seen = summary.divided(data.factor.values) if data.factor else summary
    power = np.square(seen.sample, dtype=float).mean() * layer.weight.size / layer.outputs
    added = table.weights.noise(2 * float(peaks.max())) - table.weights.noise(2 * peaks).mean()
    return bool(shift**2 > power * added)
