"""The noise at the outputs that each of many errors causes, from one backward pass over a feed.

An error `e` in a tensor changes the outputs by `J e`, to first order. For a probe `r` of random
signs, `g = Jᵀ r` is the tensor's gradient, and `⟨g, e⟩²` is on average `‖J e‖²`.

The sum runs over a channel's positions before it is squared, since a plain background is rounded
alike everywhere. Channels are rounded independently, so their squares are added, which is far
steadier than the square of their sum.

An error that no gradient reaches, as behind an unknown operator, is put in and run to the outputs.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from workbench.graph.arrays import by_channel
from workbench.graph.graph import Array, Edge
from workbench.graph.operators import is_quantized
from workbench.measure.budget.sources import Source
from workbench.measure.budget.weighing import Weights
from workbench.progress import check
from workbench.runtime.gradients import FLAT, Backward, gradient
from workbench.runtime.trace import Trace, Value

#: The probe is large, since CPUs are very slow with the tiny floats that a Softmax would leave.
_LARGE = 2.0**40
_SIGNS = np.array([-_LARGE, _LARGE], np.float32)


class BackwardPass:
    """`weights` say how much an error counts in each value of the outputs."""

    def __init__(
        self,
        trace: Trace,
        sources: Sequence[Source],
        weights: list[tuple[Value, Weights]],
        seed: int,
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
        exposed, lost, operators = self._exposed(), set[Value](), self._trace.operators
        gradients = dict[Value, Array]()
        for value, weights in self._weights:
            probe = weights.transposed(self._random.choice(_SIGNS, weights.shape))
            gradients[value] = gradients.get(value, 0) + probe
        for call in reversed(self._trace.calls):
            check()
            given = [gradients.pop(value, None) for value in call.outputs]
            astray = not lost.isdisjoint(call.outputs)
            if not astray and all(g is None for g in given):
                continue
            for index, value in enumerate(call.inputs):
                edge = call.edges[index] if call.edges else None
                sources = self._on.get(edge, []) if edge else []
                if edge and edge.tensor in self._trace.graph.constants:
                    self._unreached.update(sources * astray)
                    if sources and not astray:
                        self._add_constants(sources, Backward(call, index, given, operators))
                elif call.node.op not in FLAT and (sources or value in exposed):
                    step = Backward(call, index, given, operators)
                    g = None if astray else gradient(step)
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

    def _add_constants(self, sources: Sequence[Source], step: Backward) -> None:
        """A matrix's gradient serves all its formats. Any other reader is run with each of them."""
        call, operands = step.call, step.call.operands
        by_gradient = step.node.op == "MatMul" and step.index == 1 and step.x.ndim == 2
        g = gradient(step) if by_gradient and len(sources) > 1 else None
        for source in sources:
            operands[step.index] = source.apply(step.x)
            if g is not None:
                self._add(source, g, operands[1] - step.x)
            else:
                for own, y, other in zip(
                    step.gradients, call.outputs, call.run(operands), strict=True
                ):
                    if own is not None:
                        self._add(source, own, other - y.array)
            if source.shift is not None:
                self._add(source, step.g, np.broadcast_to(source.shift, step.g.shape))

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
            check()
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
        moved = (w.weigh(changed[v] - v.array) for v, w in self._weights if v in changed)
        return sum(float(np.square(each, dtype=np.float64).sum()) for each in moved)


def _is_float(value: Any) -> bool:
    """Whole numbers, such as choices and shapes, stay as the float model had them."""
    return isinstance(value, list) or (value is not None and value.dtype.kind == "f")
