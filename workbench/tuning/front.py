"""Every choice of formats for a result's layers, with its noise and its measured cost."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from workbench.allocation.costs import stored_bytes
from workbench.allocation.market import STATIC, Formats, Market
from workbench.allocation.survey import Survey, for_tokens, survey
from workbench.formats.names import FormatName
from workbench.graph.graph import Node
from workbench.measure.accuracy import Accuracy
from workbench.measure.evaluator import Evaluator
from workbench.memo import cached_property
from workbench.project import Objective
from workbench.quantization import Quantization
from workbench.recipe import Recipe
from workbench.recipe.edits import all_in, reformatted

#: What time and size count for. The other objective settles ties.
_WEIGHTS = {"speed": (1, 0.2), "size": (0.02, 1)}


@dataclass(frozen=True)
class Front:
    """Prices the formats around a result, which was `measured` by an evaluator."""

    result: Quantization
    evaluator: Evaluator
    measured: Accuracy
    objective: Objective
    #: Whether weights may have 4 bits, where the objective is size.
    smaller: bool = True

    def recipe(self, formats: Formats) -> Recipe:
        return reformatted(self.result.recipe, self._survey.changes(formats))

    @property
    def weights_share(self) -> float:
        return self._survey.weights_share

    @cached_property
    def market(self) -> Market:
        surveyed, graph = self._survey, self.result.plan.graph
        times, size = surveyed.times, max(graph.nbytes, 1)
        for_time, for_size = _WEIGHTS[self.objective]

        def cost(node: Node, name: FormatName) -> float:
            timed = self._shares.get("w8" if name == "float" else name)
            time = timed[node.name] if timed else times.of(node, name) / times.whole
            return for_time * time + for_size * stored_bytes(graph, node, name) / size

        return surveyed.market(cost, lambda t: for_time * times.conversion(t) / times.whole)

    @cached_property
    def _others(self) -> dict[FormatName, Quantization]:
        result, plan = self.result, self.result.plan
        names: list[FormatName] = ["w8", *for_tokens(plan)]
        if self.objective == "size":
            names = ["w4"] if self.smaller else []
        return {name: result.with_recipe(all_in(result.recipe, name)) for name in names}

    @cached_property
    def _survey(self) -> Survey:
        result, others = self.result, [each.snapshot.numbers for each in self._others.values()]
        numbers = result.snapshot.numbers
        return survey(numbers, others, result.plan.graph, self.evaluator, self.measured)

    @cached_property
    def _shares(self) -> Mapping[FormatName, Mapping[str, float]]:
        """Each node's time in each format, as a share of the whole model's in float."""
        if self.objective == "size":
            return {}
        results = {**self._others, STATIC: self.result}
        whole = results["w8"].kernels["ms"].sum() or 1
        return {
            name: node_times(each.kernels, conversions=name == "w8a8-token", unit=whole)
            for name, each in results.items()
        }


def node_times(kernels: pd.DataFrame, conversions: bool, unit: float = 1) -> dict[str, float]:
    """Return the time of the kernels that serve each node."""
    own = kernels if conversions else kernels[~kernels["reason"].str.startswith("it converts")]
    totals = own["ms"].groupby(own["serves"]).sum() / unit
    return defaultdict(float, {str(name): ms for name, ms in totals.items()})
