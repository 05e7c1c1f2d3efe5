"""Rounding a layer's weight by the second moments of its input."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from workbench.algorithms.clipping import best_steps
from workbench.algorithms.gptq import Feedback, round_in_turn
from workbench.calibration.moments import key_of
from workbench.calibration.statistics import Statistics
from workbench.graph.arrays import pieces
from workbench.graph.derivation import weight_of
from workbench.graph.graph import SMALL, Array
from workbench.graph.layer import Layer
from workbench.plan.adjustment import PerChannel, Rounding
from workbench.plan.numbers import Numbers
from workbench.plan.plan import PlanView
from workbench.runtime.blas import single_threaded

#: A layer's second moments take the square of its inputs per output in memory.
_MAX_DEPTH = 8192
DAMPING = 0.01
_FEW_BITS = 4
#: This many weights are rounded at a time.
_PIECE = 2**20


@dataclass(frozen=True)
class Adaptive(Rounding):
    """One weight is rounded for all its readers, by the sum of their moments.

    The statistics may be of another prepared graph, as long as it `has` the layer.
    """

    statistics: Statistics
    damping: float = DAMPING
    #: Whether float layers are measured too, so that giving one a format later reads no data.
    every_layer: bool = False

    def has(self, layer: Layer) -> bool:
        graph = self.statistics.graph
        own = Layer.of(graph, graph.by_name.get(layer.node.name))
        return own is not None and own.weight is layer.weight

    def steps(self, numbers: Numbers, layer: Layer, steps: Callable[[], Array]) -> Array:
        """Only with few levels is there much to gain by clipping."""
        edge = layer.sharers[0].weight_edge if layer.sharers else layer.weight_edge
        format = numbers.plan.quantizers[layer.weight_edge][-1].format
        plain = layer.weight.ndim == 2 and format.axis == layer.input_axis
        if format.bits > _FEW_BITS or not plain or not self._suits(numbers.plan, layer):
            return steps()

        def search() -> Array:
            power = sum(power[0] for _, power in self._measured(layer))
            if factor := numbers.plan.expected_factor(layer.data_edge):
                power = power / factor.values**2
            weight, given = (
                np.moveaxis(x, layer.input_axis, 0) for x in (numbers.constant(edge), steps())
            )
            with single_threaded():
                found = best_steps(
                    weight, given, np.asarray(power + DAMPING * np.median(power)), format
                )
            return np.ascontiguousarray(np.moveaxis(found, 0, layer.input_axis))

        return self.statistics.memo(("steps", edge, numbers.identity(edge), format), search)

    def codes(self, numbers: Numbers, layer: Layer) -> Array | None:
        if not self._suits(numbers.plan, layer):
            return None
        first = layer.sharers[0]
        edge, inputs = first.weight_edge, _largest_inputs(numbers.plan, layer.sharers)
        key = self.damping, edge, numbers.identity(edge), numbers.grid(edge), inputs
        return self.statistics.memo(key, partial(self._round, numbers, first, inputs))

    def measure(self, layers: Iterable[Layer]) -> None:
        if self.every_layer:
            graph = self.statistics.graph
            every = filter(None, (Layer.of(graph, node) for node in graph.nodes))
            layers = (layer for layer in every if not unmeasurable(layer))
        self.statistics.moments.require(each for layer in layers for each in self._sharers(layer))

    def _suits(self, plan: PlanView, layer: Layer) -> bool:
        return not unsuited(plan, layer) and bool(self._measured(layer))

    def _sharers(self, layer: Layer) -> Sequence[Layer]:
        graph = self.statistics.graph
        own = Layer.of(graph, graph.by_name[layer.node.name])
        return own.sharers if own else ()

    def _measured(self, layer: Layer) -> list[tuple[Layer, Array]]:
        powers = ((each, self.statistics.moments.power(each)) for each in self._sharers(layer))
        return [(each, power) for each, power in powers if power is not None]

    @single_threaded()
    def _round(self, numbers: Numbers, layer: Layer, inputs: PerChannel | None) -> Array:
        plan, edge = numbers.plan, layer.weight_edge
        grid, weight, sums = numbers.grid(edge), numbers.constant(edge), plan.table.accumulator
        limit = sums.code_limit(layer, inputs.values) if sums and inputs else None
        columns, steps = (
            layer.columns(layer.blocks(np.broadcast_to(each, weight.shape)))
            for each in (weight, grid.steps_over(weight))
        )
        factor, feedback = plan.expected_factor(layer.data_edge), self._feedback(layer)
        codes = np.empty(columns.shape, grid.dtype)
        for part in pieces(columns.shape[1], columns[:, 0].size, _PIECE):  # outputs are independent
            sizes = steps[:, part] if grid.format.block else np.float32(1)
            sizes = sizes / layer.per_column(factor.values)[:, None] if factor else sizes
            scaled = columns[:, part] / steps[:, part]
            codes[:, part] = round_in_turn(scaled, sizes, feedback, grid.format, limit)
        return np.ascontiguousarray(layer.from_columns(codes))

    def _feedback(self, layer: Layer) -> Feedback:
        """It depends on no step and no factor, so rounding again after a switch is quick."""
        layers, shelf = [each for each, _ in self._measured(layer)], self.statistics.factorized
        if (key := (*map(key_of, layers), self.damping)) not in shelf:
            moments = reduce(np.add, (self.statistics.moments[each] for each in layers))
            shelf[key] = Feedback.of(moments, self.damping)._asdict()
        return Feedback(**shelf[key])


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
