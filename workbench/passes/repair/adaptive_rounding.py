from dataclasses import dataclass
from functools import partial

import numpy as np

from workbench.algorithms.gptq import round_in_turn
from workbench.calibration.statistics import Statistics
from workbench.graph.graph import Array
from workbench.graph.layer import Layer
from workbench.passes.base import Pass
from workbench.passes.options import option
from workbench.plan.adjustment import Codes
from workbench.plan.draft import Draft
from workbench.progress import track

#: A layer's second moments take the square of its inputs per output in memory.
_MAX_DEPTH = 8192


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
        0.01, "How little to trust the moments, as a share of their mean.", low=1e-6
    )

    def apply(self, plan: Draft, statistics: Statistics) -> None:
        layers = []
        for layer in plan.layers():
            if not layer.regular or layer.node.op == "ConvTranspose":
                plan.decline(layer.node, "only a plain Conv, Gemm or MatMul is rounded adaptively")
            elif layer.weight.size // layer.outputs > _MAX_DEPTH:
                plan.decline(layer.node, f"it has more than {_MAX_DEPTH} inputs for each output")
            else:
                layers.append(layer)
        moments = statistics.second_moments(layers)
        for layer in track(layers, "Rounding weights"):
            node, edge = layer.node, layer.weight_edge
            if node.name not in moments:
                plan.decline(node, "calibration saw no values of its input")
                continue
            grid, bounds = plan.numbers.grid(edge), plan.adjustment(node).largest_inputs
            key = self, node.name, plan.numbers.identity(edge), grid, bounds
            codes = statistics.memo(key, partial(self._round, plan, layer, moments[node.name]))
            plan.adjust(node, codes=codes)
            moved = np.mean(codes.values != plan.numbers.codes(edge))
            plan.note(node, "rounded", f"{moved:.0%} of its weights are not at their nearest code")

    def _round(self, plan: Draft, layer: Layer, moments: Array) -> Codes:
        numbers, edge = plan.numbers, layer.weight_edge
        grid, weight = numbers.grid(edge), numbers.constant(edge)
        if factor := plan.expected_factor(layer.data_edge):
            scale = layer.per_column(factor.values)
            moments = moments / scale[:, :, None] / scale[:, None, :]
        accumulator, inputs = plan.table.accumulator, plan.adjustment(layer.node).largest_inputs
        limit = accumulator.code_limit(layer, inputs.values) if accumulator and inputs else None
        columns = layer.columns(layer.blocks(weight / grid.steps_over(weight)))
        codes = round_in_turn(columns, moments, self.damping, grid.format, limit)
        return Codes(np.ascontiguousarray(layer.from_columns(codes), grid.dtype), grid)
