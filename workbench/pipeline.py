"""Running passes in order, remembering the plan after every prefix of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from workbench.calibration.statistics import CalibrationData, Statistics
from workbench.graph.graph import Graph
from workbench.memo import Memo
from workbench.passes.base import BasePass, Pass, PreparePass
from workbench.passes.place.formats import Formats
from workbench.plan.draft import Draft
from workbench.plan.inputs import Inputs
from workbench.plan.kernels import KernelTable
from workbench.plan.numbers import Numbers
from workbench.plan.plan import Change, Plan
from workbench.plan.rewrite import Rewrite
from workbench.plan.verify import verify
from workbench.progress import track
from workbench.samples import Samples

#: How many float graphs keep their statistics and plans, and how many plans each keeps.
_GRAPHS = 3
_PLANS = 256


@dataclass(frozen=True, eq=False)
class PassRecord:
    """What one pass did."""

    by: BasePass
    before: Plan
    after: Plan
    changes: Sequence[Change]
    warnings: Sequence[str]


class Pipeline:
    """Makes plans for one model and one set of calibration data, on any number of threads."""

    def __init__(
        self,
        graph: Graph,
        data: CalibrationData,
        reference: Graph | None,
        check: Callable[[Sequence[PassRecord]], None],
        inputs: Inputs,
    ) -> None:
        """`check` is shown what the prepare passes did, before anything is built on it."""
        self.graph, self.data, self.reference, self._check = graph, data, reference, check
        self.inputs = inputs
        self._prepared = Memo(6 * _GRAPHS)
        self._statistics = Memo(_GRAPHS)
        self._plans = Memo(_GRAPHS)

    def run(self, passes: Sequence[BasePass], table: KernelTable) -> list[PassRecord]:
        """Apply the passes, starting from the all-float plan."""
        plan, records = Plan(self.graph, table), list[PassRecord]()
        if not (preparing := sum(isinstance(each, PreparePass) for each in passes)):
            self._check(records)
        defaults = {each.default for each in passes if isinstance(each, Formats)}
        integers = self.data.feeds is not None and (
            defaults <= {"auto", "w8a8"} or table.all_integer
        )
        for count, each in enumerate(track(passes, "Running passes"), 1):
            if isinstance(each, PreparePass) and each.for_integers and not integers:
                record = _skipped(each, plan, "it only pays where layers are w8a8")
            elif isinstance(each, PreparePass):
                key = each, plan.graph, tuple(plan.quantizers.items()), table
                record = self._prepared(key, partial(self._prepare, each, plan))
            else:
                assert isinstance(each, Pass)
                plans = self._plans(plan.graph, partial(Memo, _PLANS))
                record = plans((tuple(passes[:count]), table), partial(self._edit, each, plan))
            records.append(record)
            plan = record.after
            if count == preparing:
                self._check(records)
        return records

    def calibrated_on(self, samples: Samples) -> "Pipeline":
        data = replace(self.data, feeds=samples, cache=None, histograms=False)
        return Pipeline(self.graph, data, self.reference, self._check, self.inputs)

    def statistics(self, graph: Graph) -> Statistics:
        return self._statistics(graph, lambda: Statistics(graph, self.data))

    def numbers(self, plan: Plan) -> Numbers:
        return Numbers(plan, self.statistics(plan.graph))

    def _prepare(self, by: PreparePass, plan: Plan) -> PassRecord:
        extremes = self._extremes if self.data.feeds else None
        rewrite = Rewrite(plan, self.reference, extremes, self.inputs)
        by.apply(rewrite)
        return _verified(by, plan, rewrite)

    def _extremes(self, graph: Graph, tensor: str) -> tuple[float, float] | None:
        if tensor in graph.constants:
            return self.statistics(graph).constant_extremes(tensor)
        summary = self.statistics(graph).get(tensor)
        return summary.extremes if summary else None

    def _edit(self, by: Pass, plan: Plan) -> PassRecord:
        statistics = self.statistics(plan.graph)
        if by.needs_data and not statistics.available:
            return _skipped(by, plan, "there is no data")
        draft = Draft(plan, statistics, by.name, self.graph.quantized and not statistics.available)
        by.apply(draft, statistics)
        return _verified(by, plan, draft)


def _skipped(by: BasePass, plan: Plan, reason: str) -> PassRecord:
    return PassRecord(by, plan, plan, [Change("", "declined", reason)], [])


def _verified(by: BasePass, before: Plan, edits: Draft | Rewrite) -> PassRecord:
    verify(after := edits.freeze(), before, by.name)
    return PassRecord(by, before, after, edits.changes, edits.warnings)
