from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from workbench.algorithms.gptq import round_in_turn
from workbench.calibration.statistics import Statistics
from workbench.graph.derivation import weight_of
from workbench.graph.graph import SMALL, Array, Node
from workbench.graph.layer import Layer
from workbench.passes.base import Pass
from workbench.passes.options import option
from workbench.plan.adjustment import Codes, PerChannel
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
        weights: dict[Node, Sequence[Layer]] = {}
        for layer in plan.layers():
            if reason := _unmeasurable(layer) or _unsuited(plan, layer):
                plan.decline(layer.node, reason)
            else:
                weights[layer.sharers[0].node] = layer.sharers
        # Float layers are measured too, so that giving one a format later reads no data.
        every = filter(None, (Layer.of(plan.graph, node) for node in plan.graph.nodes))
        measured = [layer for layer in every if weights and not _unmeasurable(layer)]
        moments = statistics.second_moments(measured)
        for layers in track(weights.values(), "Rounding weights"):
            if moments.keys().isdisjoint(layer.node.name for layer in layers):
                for layer in layers:
                    plan.decline(layer.node, "calibration saw no values of its input")
                continue
            edge, inputs = layers[0].weight_edge, _largest_inputs(plan, layers)
            key = self, edge, plan.numbers.identity(edge), plan.numbers.grid(edge), inputs
            codes = statistics.memo(key, partial(self._round, plan, layers, moments, inputs))
            moved = np.mean(codes.values != plan.numbers.codes(edge))
            for node in (layer.node for layer in layers):
                plan.adjust(node, codes=codes)
                plan.note(
                    node, "rounded", f"{moved:.0%} of its weights are not at their nearest code"
                )

    def _round(
        self,
        plan: Draft,
        layers: Sequence[Layer],
        known: dict[str, Array],
        inputs: PerChannel | None,
    ) -> Codes:
        """Round one weight for all its readers, by the sum of their moments."""
        layer, accumulator = layers[0], plan.table.accumulator
        grid, weight = (
            plan.numbers.grid(layer.weight_edge),
            plan.numbers.constant(layer.weight_edge),
        )
        moments = reduce(np.add, (known[e.node.name] for e in layers if e.node.name in known))
        if factor := plan.expected_factor(layer.data_edge):
            scale = layer.per_column(factor.values)
            moments = moments / scale[:, :, None] / scale[:, None, :]
        limit = accumulator.code_limit(layer, inputs.values) if accumulator and inputs else None
        steps = grid.steps_over(weight)
        columns = layer.columns(layer.blocks(weight / steps))
        sizes = layer.columns(layer.blocks(steps)) if grid.format.block else None
        codes = round_in_turn(columns, moments, self.damping, grid.format, limit, sizes)
        return Codes(np.ascontiguousarray(layer.from_columns(codes), grid.dtype), grid)


def _unmeasurable(layer: Layer) -> str | None:
    if not layer.regular or layer.node.op == "ConvTranspose":
        return "only a plain Conv, Gemm or MatMul is rounded adaptively"
    if layer.weight.size // layer.outputs > _MAX_DEPTH:
        return f"it has more than {_MAX_DEPTH} inputs for each output"
    return None


def _unsuited(plan: Draft, layer: Layer) -> str | None:
    pairs = (plan.quantizer(each.weight_edge) if each.regular else None for each in layer.sharers)
    formats = {pair.format if pair and not pair.pinned else None for pair in pairs}
    if (
        len(formats) != 1
        or layer.tied
        or (layer.weight.size > SMALL and _is_read_in_float(plan, layer))
    ):
        return "its weight has a reader that could not take the same codes"
    return None


def _is_read_in_float(plan: Draft, layer: Layer) -> bool:
    """Tell whether the whole of a layer's weight, in some form, has a reader with no quantizer."""
    graph = plan.graph
    whole = (
        name
        for name in graph.relatives(layer.weight_edge.tensor)
        if graph.constants[name].size == weight_of(graph.origin(name)).size
    )
    return any(edge not in plan.quantizers for name in whole for edge in graph.edges(name))


def _largest_inputs(plan: Draft, layers: Sequence[Layer]) -> PerChannel | None:
    guarded = [
        each.values for layer in layers if (each := plan.adjustment(layer.node).largest_inputs)
    ]
    return PerChannel(np.max(guarded, axis=0)) if guarded else None
