"""Rounding a layer's weight by the second moments of its input."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from workbench.algorithms.gptq import Feedback, round_in_turn
from workbench.calibration.statistics import Statistics
from workbench.graph.derivation import weight_of
from workbench.graph.graph import SMALL, Array
from workbench.graph.layer import Layer
from workbench.plan.adjustment import PerChannel, Rounding
from workbench.plan.numbers import Numbers
from workbench.plan.plan import PlanView

#: A layer's second moments take the square of its inputs per output in memory.
_MAX_DEPTH = 8192
DAMPING = 0.01


@dataclass(frozen=True)
class Adaptive(Rounding):
    """One weight is rounded for all its readers, by the sum of their moments."""

    statistics: Statistics
    damping: float = DAMPING

    def codes(self, numbers: Numbers, layer: Layer) -> Array | None:
        if unsuited(numbers.plan, layer) or not self.has_moments(layer):
            return None
        first = layer.sharers[0]
        edge, inputs = first.weight_edge, _largest_inputs(numbers.plan, layer.sharers)
        key = self, edge, numbers.identity(edge), numbers.grid(edge), inputs
        return numbers.memo(key, partial(self._round, numbers, first, inputs))

    def has_moments(self, layer: Layer) -> bool:
        return bool(self.statistics.second_moments(layer.sharers))

    def _round(self, numbers: Numbers, layer: Layer, inputs: PerChannel | None) -> Array:
        plan, edge = numbers.plan, layer.weight_edge
        grid, weight, sums = numbers.grid(edge), numbers.constant(edge), plan.table.accumulator
        limit = sums.code_limit(layer, inputs.values) if sums and inputs else None
        steps = grid.steps_over(weight)
        columns = layer.columns(layer.blocks(weight / steps))
        sizes = layer.columns(layer.blocks(steps)) if grid.format.block else np.float32(1)
        if factor := plan.expected_factor(layer.data_edge):
            sizes = sizes / layer.per_column(factor.values)[:, None]
        codes = round_in_turn(columns, sizes, self._feedback(layer), grid.format, limit)
        return np.ascontiguousarray(layer.from_columns(codes), grid.dtype)

    def _feedback(self, layer: Layer) -> Feedback:
        """It depends on no step and no factor, so rounding again after a switch is quick."""

        def compute() -> Feedback:
            moments = self.statistics.second_moments(layer.sharers).values()
            return Feedback.of(reduce(np.add, moments), self.damping)

        return self.statistics.factorized((layer.node.name, self.damping), compute)


def unmeasurable(layer: Layer) -> str | None:
    """Return why a layer has no second moments, if it has none."""
    if not layer.regular or layer.node.op == "ConvTranspose":
        return "only a plain Conv, Gemm or MatMul is rounded adaptively"
    if layer.weight.size // layer.outputs > _MAX_DEPTH:
        return f"it has more than {_MAX_DEPTH} inputs for each output"
    return None


def unsuited(plan: PlanView, layer: Layer) -> str | None:
    """Return why a quantized weight cannot have codes chosen for it, if it cannot."""
    pairs = (plan.quantizer(each.weight_edge) if each.regular else None for each in layer.sharers)
    formats = {pair.format if pair and not pair.pinned else None for pair in pairs}
    if (
        len(formats) != 1
        or layer.tied
        or (layer.weight.size > SMALL and _is_read_in_float(plan, layer))
    ):
        return "its weight has a reader that could not take the same codes"
    return None


def _is_read_in_float(plan: PlanView, layer: Layer) -> bool:
    """Tell whether the whole of a layer's weight, in some form, has a reader with no quantizer."""
    graph = plan.graph
    whole = (
        name
        for name in graph.relatives(layer.weight_edge.tensor)
        if graph.constants[name].size == weight_of(graph.origin(name)).size
    )
    return any(edge not in plan.quantizers for name in whole for edge in graph.edges(name))


def _largest_inputs(plan: PlanView, layers: Sequence[Layer]) -> PerChannel | None:
    guarded = [
        each.values for layer in layers if (each := plan.adjustment(layer.node).largest_inputs)
    ]
    return PerChannel(np.max(guarded, axis=0)) if guarded else None
