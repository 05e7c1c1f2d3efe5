from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from workbench.calibration.statistics import Statistics
from workbench.errors import unknown
from workbench.passes.base import Pass
from workbench.passes.options import Table, option
from workbench.plan.draft import PINNED, Draft
from workbench.plan.quantizer import IMPORTER, Method, RangeRule

_DEFAULT: Method = "headroom"


@dataclass(frozen=True)
class ActivationRanges(Pass):
    """Choose the range that each activation's codes cover. When off, that is all that was seen.

    `minmax` keeps everything seen, and `headroom` adds room where a channel's peaks suggest that
    other data will go further. `average` keeps the mean of each feed's extremes, and `percentile`
    that share of values at either end. `entropy` and `mse` clip where the divergence, or the
    squared error, is least; `entropy` clips at most 1 in 100,000 of the values other than 0.
    Sixteen bits are more exact, but have no integer kernels.
    """

    method: Method = option(_DEFAULT, "How to choose a range.")
    percentile: float = option(
        99.999, "The share to keep; alone, it also sets the method.", low=50, high=100
    )
    bits: Literal[8, 16] = option(8, "The width of the codes.")
    tensors: tuple[str, ...] = option(
        (), "Apply the options above to these only, if any are named."
    )
    methods: Table[Method] = option((), "Exceptions: a method for each of these tensors.")
    wide: tuple[str, ...] = option((), "Exceptions: tensors that get 16 bits.")

    def with_options(self, **options: Any) -> Self:
        """A percentile that no method would use is taken to ask for that method."""
        changed = super().with_options(**options)
        unused = "percentile" not in (changed.method, *dict(changed.methods).values())
        if unused and changed.percentile != self.percentile and "method" not in options:
            return replace(changed, method="percentile")
        return changed

    def apply(self, plan: Draft, statistics: Statistics) -> None:
        tensors, wide = (
            {_current(plan, name) for name in each} for each in (self.tensors, self.wide)
        )
        methods = {_current(plan, name): method for name, method in self.methods}
        for tensor in dict.fromkeys(edge.tensor for edge in plan.quantizers):
            pair = plan.quantizer(tensor)
            if pair is None or pair.kind != "activation":
                continue
            named = not tensors or tensor in tensors
            rule = RangeRule(
                methods.get(tensor, self.method if named else _DEFAULT), self.percentile
            )
            bits = 16 if tensor in wide else self.bits if named else 8
            if pair.pinned:
                plan.decline(tensor, PINNED)
            elif plan.fixed_grid(tensor):
                plan.decline(tensor, f"a gate fixes the range of {tensor}")
            elif plan.graph.opset < replace(pair.format, bits=bits).opset:
                plan.decline(tensor, f"opset {plan.graph.opset} has no {bits}-bit codes")
            else:
                plan.update(tensor, rule=rule)
                for edge in plan.graph.edges(tensor):  # what an earlier pass widened stays wide
                    if (own := plan.quantizer(edge)) and (own.bits < bits or own.owner == IMPORTER):
                        plan.update(edge, bits=bits)
                plan.note(tensor, "set range", _described(plan, statistics, tensor))


def _current(plan: Draft, name: str) -> str:
    """Return the tensor that a name from the user's file stands for, after the prepare passes."""
    graph = plan.graph
    if (tensor := graph.tensor_heirs.get(name, name)) not in graph.activations:
        raise unknown("tensor, for activation_ranges,", name, sorted(graph.activations))
    return tensor


def _described(plan: Draft, statistics: Statistics, tensor: str) -> str:
    pair = plan.quantizer(tensor)
    assert pair is not None
    low, high = statistics.range(pair)
    return f"{tensor} keeps {low:z.3g} to {high:z.3g}, by {pair.rule.method}, in {pair.bits} bits"
