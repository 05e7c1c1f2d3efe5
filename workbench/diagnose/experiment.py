"""A result under examination, and the measurements that detectors and fixes share."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

from workbench.calibration.statistics import Source, Statistics
from workbench.diagnose.profile import Profile
from workbench.graph.graph import Edge, Graph
from workbench.importing.originals import restore_originals
from workbench.lowering.emitter import lower
from workbench.measure.accuracy import Accuracy
from workbench.measure.baseline import reference
from workbench.measure.evaluator import Evaluator
from workbench.measure.latency import Timings
from workbench.memo import cached_property
from workbench.plan.numbers import Numbers
from workbench.plan.plan import IMPORTER, Plan
from workbench.plan.rewrite import Rewrite
from workbench.result import Result
from workbench.samples import Samples
from workbench.targets.base import Runner

if TYPE_CHECKING:
    from workbench.bench import Workbench

#: Measurements use at most this many feeds, and fewer of large ones, or of a large model's.
_MOST_FEEDS = 64
_LEAST_FEEDS = 8
_INPUT_VALUES = 2**22
_WEIGHT_BYTES = 2**33
_RACE_SECONDS = 0.6


class Case:
    """Measures a result, and variations on it, on one bounded part of the evaluation data."""

    def __init__(self, bench: Workbench, result: Result, feeds: Iterable[int] = ()) -> None:
        self.bench, self.result, self.setting = bench, result, result.setting
        self.plan, self.graph, self.numbers = result.plan, result.plan.graph, result.state.numbers
        self.feeds = self.bounded(feeds or range(len(self.setting.baseline.samples)))
        self.samples: Samples = self.setting.baseline.samples.subset(self.feeds)
        self.profile = Profile(result)
        self._accuracies: dict[Plan, Accuracy] = {}
        self._times: dict[tuple[Graph | Plan, ...], Timings] = {}

    def bounded(self, feeds: Iterable[int]) -> list[int]:
        """Return as many of these evaluation feeds as a measurement can afford."""
        values = sum(array.size for array in self.setting.baseline.samples[0].values())
        count = min(_INPUT_VALUES // max(values, 1), _WEIGHT_BYTES // max(self.graph.nbytes, 1))
        count = int(np.clip(count, _LEAST_FEEDS, _MOST_FEEDS))
        if not self.setting.baseline.conditions.state:  # a stream must stay in order
            feeds = np.random.default_rng(0).permutation(list(feeds)).tolist()
        return sorted(list(feeds)[:count])

    @cached_property
    def imported(self) -> bool:
        """Whether the pairs are where the model's own file put them."""
        recipe = self.result.recipe
        afresh = recipe.is_enabled("import_qdq") and recipe["import_qdq"].keep == "none"
        return not afresh and self.setting.pipeline.graph.quantized

    @cached_property
    def pinned(self) -> bool:
        """Whether their numbers are the file's too, so that no pass can change them."""
        return self.imported and all(
            any(pair.pinned for pair in pairs)
            for pairs in self.plan.quantizers.values()
            if pairs[0].owner == IMPORTER
        )

    @property
    def calibration(self) -> Statistics:
        return self.result.state.statistics

    @cached_property
    def unrounded(self) -> Graph:
        """The float graph, with the reference's constants in place of a file's rounded ones."""
        if not self.pinned or (original := self.setting.reference_graph) is None:
            return self.graph
        restore_originals(rewrite := Rewrite(self.plan), original)
        return rewrite.freeze().graph

    @cached_property
    def evaluation(self) -> Statistics:
        """What the float graph's tensors hold on the evaluation data."""
        providers = self.setting.baseline.conditions.providers
        return Statistics(self.unrounded, Source(self.samples, providers, None, False))

    @property
    def timed(self) -> bool:
        """Whether anything is quantized, for a runtime that really runs here."""
        return bool(self.plan.quantizers) and not self.result.target.simulated

    def race(self, *models: Graph | Plan) -> Timings:
        """Time models in the result's runtime."""
        if models not in self._times:
            snapshot = self.setting.snapshot
            graphs = [m if isinstance(m, Graph) else snapshot(m).lowered.graph for m in models]
            self._times[models] = self.setting.baseline.race(
                self.result.target, graphs, _RACE_SECONDS
            )
        return self._times[models]

    @property
    def baseline(self) -> Accuracy:
        return self.accuracy(self.result)

    def accuracy(self, result: Result) -> Accuracy:
        """Measure a result in its runtime."""
        if result.plan not in self._accuracies:
            self._accuracies[result.plan] = self.measure(result.runner())
        return self._accuracies[result.plan]

    @cached_property
    def as_written(self) -> Accuracy:
        """The result's accuracy when every operator runs as the file states it."""
        return self.measure(literal(self.result.state.lowered.graph))

    def measure(self, run: Runner, evaluator: Evaluator | None = None) -> Accuracy:
        """Measure any model against the float one, without the user's slow metric or labels."""
        return (evaluator or self._evaluator).measure(run, self.setting.baseline.closeness)

    def distance(self, other: Runner, run: Runner) -> float:
        """Return the worst output's SQNR against another model's."""
        evaluator = replace(self._evaluator, open_reference=lambda: other)
        return self.measure(run, evaluator).worst_sqnr

    def alone(self, edges: Iterable[Edge]) -> float:
        """Return the SQNR that the pairs on these edges leave, with all else in float."""
        frozen = {
            edge: tuple(
                replace(pair, grid=self.numbers.grid(edge, pair))
                for pair in self.plan.quantizers[edge]
            )
            for edge in edges
        }
        numbers = Numbers(Plan(self.unrounded, self.plan.rules, frozen), self.evaluation)
        return self.measure(literal(lower(numbers).graph), self._against_own_graph).worst_sqnr

    @cached_property
    def _evaluator(self) -> Evaluator:
        return self.setting.baseline.evaluator_on(self.samples)

    @cached_property
    def _against_own_graph(self) -> Evaluator:
        """A file's graph may keep rounded weights, whose error is another cause's."""
        if not self.imported:
            return self._evaluator
        return replace(self._evaluator, open_reference=cache(partial(reference, self.unrounded)))


def literal(graph: Graph) -> Runner:
    """Open a graph so that nothing is fused, and no integer kernel runs."""
    return reference(graph, optimize=False)
