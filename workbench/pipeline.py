"""Running passes in order, remembering the plan after every prefix of them."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from workbench.calibration.statistics import Source, Statistics
from workbench.graph.graph import Graph
from workbench.memo import Memo
from workbench.passes.base import BasePass, Pass, PreparePass
from workbench.plan.draft import Draft
from workbench.plan.kernels import Rules
from workbench.plan.numbers import Numbers
from workbench.plan.plan import Change, Plan
from workbench.plan.rewrite import Rewrite
from workbench.progress import track
from workbench.samples import Samples

#: How many float graphs keep their statistics and plans, and how many plans each keeps.
_GRAPHS = 3
_PLANS = 256


@dataclass(frozen=True, eq=False)
class Applied:
    """What one pass did."""

    source: BasePass
    before: Plan
    after: Plan
    changes: Sequence[Change]
    warnings: Sequence[str]


class Pipeline:
    """Makes plans for one model and one set of calibration data."""

    def __init__(
        self,
        graph: Graph,
        source: Source,
        reference: Graph | None = None,
        check: Callable[[Sequence[Applied]], None] = lambda steps: None,
    ) -> None:
        """`check` is shown what the prepare passes did, before anything is built on it."""
        self.graph, self._source, self._reference, self._check = graph, source, reference, check
        self._prepared = Memo(6 * _GRAPHS)
        self._statistics = Memo(_GRAPHS)
        self._plans = Memo(_GRAPHS)
        self._lock = threading.RLock()

    def run(self, passes: Sequence[BasePass], rules: Rules) -> list[Applied]:
        """Apply the passes, starting from the all-float plan."""
        with self._lock:
            plan, steps = Plan(self.graph, rules), list[Applied]()
            if not (preparing := sum(isinstance(each, PreparePass) for each in passes)):
                self._check(steps)
            for count, each in enumerate(track(passes, "Running passes"), 1):
                if isinstance(each, PreparePass):
                    key = each, plan.graph, tuple(plan.quantizers.items()), rules
                    step = self._prepared(key, partial(self._prepare, each, plan))
                else:
                    assert isinstance(each, Pass)
                    earlier = [p for p in passes[: count - 1] if isinstance(p, Pass)]
                    plans = self._plans(plan.graph, partial(Memo, _PLANS))
                    prefix = tuple(passes[:count]), rules
                    step = plans(prefix, partial(self._edit, each, plan, earlier))
                steps.append(step)
                plan = step.after
                if count == preparing:
                    self._check(steps)
            return steps

    def calibrated_on(self, samples: Samples) -> "Pipeline":
        source = Source(samples, self._source.providers, histograms=False)
        return Pipeline(self.graph, source, self._reference, self._check)

    def statistics(self, graph: Graph) -> Statistics:
        return self._statistics(graph, lambda: Statistics(graph, self._source))

    def numbers(self, plan: Plan) -> Numbers:
        return Numbers(plan, self.statistics(plan.graph))

    def _prepare(self, source: PreparePass, plan: Plan) -> Applied:
        rewrite = Rewrite(plan, self._reference, self._extremes if self._source.feeds else None)
        source.apply(rewrite)
        return Applied(source, plan, rewrite.freeze(), rewrite.changes, rewrite.warnings)

    def _extremes(self, graph: Graph, tensor: str) -> tuple[float, float] | None:
        if tensor in graph.constants:
            return self.statistics(graph).constant_extremes(tensor)
        summary = self.statistics(graph).get(tensor)
        return summary.extremes if summary else None

    def _edit(self, source: Pass, plan: Plan, earlier: Sequence[Pass]) -> Applied:
        statistics = self.statistics(plan.graph)
        if not statistics.available:
            return Applied(source, plan, plan, [Change("", "declined", "there is no data")], [])
        placing = [each.apply for each in earlier if each.stage == "place"]
        draft = Draft(plan, statistics, source.name, placing)
        source.apply(draft, statistics)
        return Applied(source, plan, draft.freeze(), draft.changes, draft.warnings)
