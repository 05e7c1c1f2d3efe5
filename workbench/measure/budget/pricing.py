"""The noise at the outputs that each of many errors causes, from one backward pass for each feed.

An error `e` in a tensor changes the outputs by `J e`, to first order. For a probe `r` of random
signs, `g = Jᵀ r` is the tensor's gradient, and `⟨g, e⟩²` is on average `‖J e‖²`.

The sum runs over a channel's positions before it is squared, since a plain background is rounded
alike everywhere. Channels are rounded independently, so their squares are added, which is far
steadier than the square of their sum.

An error that no gradient reaches, as behind an unknown operator, is put in and run to the outputs.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.graph.arrays import by_channel
from workbench.graph.graph import Array, Edge, Graph
from workbench.graph.operators import is_quantized
from workbench.measure.budget.sources import Source
from workbench.measure.budget.weighing import Weighing
from workbench.measure.outputs.kinds import Example
from workbench.measure.outputs.output import Output
from workbench.progress import track
from workbench.runtime.gradients import FLAT, Backward, gradient
from workbench.runtime.noise import with_fixed_noise
from workbench.runtime.operators import Operators
from workbench.runtime.session import side_by_side
from workbench.runtime.trace import Call, Trace, Value

#: No error costs more than this many times the signal.
_RUINOUS = 1e6
#: The probe is large, since CPUs are very slow with the tiny floats that a Softmax would leave.
_LARGE = 2.0**40
_SIGNS = np.array([-_LARGE, _LARGE], np.float32)


@dataclass(frozen=True)
class Prices:
    """What some sources cost, and how much work the graph does, on some feeds."""

    #: For each source and feed: its noise over the signal, summed over the outputs.
    by_feed: Mapping[Source, Array]
    #: For each activation, its mean number of values in a feed.
    sizes: Mapping[str, float]

    def __getitem__(self, source: Source) -> float:
        return float(self.by_feed[source].mean())


def price(
    graph: Graph, sources: Sequence[Source], outputs: Sequence[Output], examples: Sequence[Example]
) -> Prices:
    """Price errors in a float graph, on the feeds of these examples."""
    graph, weighing = with_fixed_noise(graph), Weighing(outputs, examples)
    operators, sizes = Operators(graph), defaultdict[str, float](float)

    def of_feed(index: int) -> tuple[list[float], Mapping[str, int]]:
        with np.errstate(all="ignore"):
            trace = Trace(graph, operators, examples[index].feed)
            return _Run(trace, sources, dict(weighing(trace)), index).noise(), trace.sizes

    rows, feeds = [], range(len(examples))
    for noise, seen in track(side_by_side(of_feed, feeds), "Pricing the errors", len(feeds)):
        rows.append(noise)
        for tensor, size in seen.items():
            sizes[tensor] += size / len(feeds)
    table = np.nan_to_num(rows, nan=_RUINOUS).clip(max=_RUINOUS)
    return Prices(dict(zip(sources, table.T, strict=True)), dict(sizes))


class _Run:
    def __init__(
        self, trace: Trace, sources: Sequence[Source], weights: dict[Value, Array], seed: int
    ) -> None:
        self._trace, self._sources, self._weights = trace, sources, weights
        self._random = np.random.default_rng(seed)
        self._on = defaultdict[Edge, list[Source]](list)
        for source in sources:
            for edge in source.edges:
                self._on[edge].append(source)
        #: For each source, its sum in each channel.
        self._sums = defaultdict[Source, dict[int, Array]](dict)
        self._unreached: set[Source] = set()

    def noise(self) -> list[float]:
        self._backward()
        return [
            (self._forward(source) if source in self._unreached else self._squares(source))
            / source.run
            for source in self._sources
        ]

    def _squares(self, source: Source) -> float:
        return sum(float(sums @ sums) for sums in self._sums[source].values())

    def _backward(self) -> None:
        exposed, lost = self._exposed(), set[Value]()
        gradients = {
            value: weights * self._random.choice(_SIGNS, weights.shape)
            for value, weights in self._weights.items()
        }
        for call in reversed(self._trace.calls):
            given = [gradients.pop(value, None) for value in call.outputs]
            astray = not lost.isdisjoint(call.outputs)
            if not astray and all(g is None for g in given):
                continue
            for index, value in enumerate(call.inputs):
                edge = call.edges[index] if call.edges else None
                sources = self._on.get(edge, []) if edge else []
                if edge and edge.tensor in self._trace.graph.constants:
                    self._unreached.update(sources * astray)
                    for source in () if astray else sources:
                        self._add_constant(source, call, index, given)
                elif call.node.op not in FLAT and (sources or value in exposed):
                    step = Backward(call, index, given, self._trace.operators)
                    g = None if astray else gradient(step) if np.size(value.array) else step.x
                    if g is None:
                        lost.add(value)
                        self._unreached.update(sources)
                        continue
                    for source in sources:
                        if (changed := source.apply(value.array)) is not None:
                            self._add(source, g, changed - value.array)
                    gradients[value] = gradients[value] + g if value in gradients else g

    def _exposed(self) -> set[Value]:
        """Return the values that some error can reach."""
        exposed = set[Value]()
        for call in self._trace.calls:
            if not exposed.isdisjoint(call.inputs) or not self._on.keys().isdisjoint(call.edges):
                codes = is_quantized(call.node.op)
                exposed.update(v for v in call.outputs if codes or _is_float(v.array))
        return exposed

    def _add_constant(
        self, source: Source, call: Call, index: int, given: Sequence[Array | None]
    ) -> None:
        """A weight is far from its gradient, so its reader is run again with the other values."""
        operands = call.operands
        operands[index] = source.apply(operands[index])
        for g, before, after in zip(given, call.outputs, call.run(operands), strict=True):
            if g is not None:
                error = after - before.array
                self._add(source, g, error if source.shift is None else error + source.shift)

    def _add(self, source: Source, g: Array, error: Array) -> None:
        if not error.size:
            return
        cubes = by_channel(g, source.axis), by_channel(error, source.axis)
        sums, known = np.einsum("ocp,ocp->c", *cubes) / np.float64(_LARGE), self._sums[source]
        known[len(sums)] = known.get(len(sums), 0) + sums

    def _forward(self, source: Source) -> float:
        """Run on from an error, along the branches that the float model took."""
        changed: dict[Value, Any] = {}
        for call in self._trace.calls:
            operands = [changed.get(value, value.array) for value in call.inputs]
            own = [index for index, edge in enumerate(call.edges) if edge in source.edges]
            applied = {n: x for n in own if (x := source.apply(operands[n])) is not None}
            if call.node.op in FLAT or (not applied and changed.keys().isdisjoint(call.inputs)):
                continue
            results = call.run([applied.get(n, operand) for n, operand in enumerate(operands)])
            if applied and source.shift is not None:
                results[0] = results[0] + source.shift
            codes = is_quantized(call.node.op)
            pairs = zip(call.outputs, results, strict=True)
            changed |= {value: array for value, array in pairs if codes or _is_float(array)}
        moved = ((w, changed[v] - v.array) for v, w in self._weights.items() if v in changed)
        return sum(float(np.square(np.where(w > 0, w * d, 0), dtype=float).sum()) for w, d in moved)


def _is_float(value: Any) -> bool:
    """Whole numbers, such as choices and shapes, stay as the float model had them."""
    return isinstance(value, list) or (value is not None and value.dtype.kind == "f")
