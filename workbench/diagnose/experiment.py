"""A result under examination, and the measurements that detectors and fixes share."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cache, partial

from workbench.allocation.survey import Survey, for_tokens, survey
from workbench.calibration.statistics import CalibrationData, Statistics
from workbench.diagnose.profile import Profile
from workbench.diagnose.spikes import Spike, spikes_in
from workbench.graph.graph import Edge, Graph
from workbench.lowering.emitter import emit
from workbench.measure.accuracy import Accuracy
from workbench.measure.baseline import reference
from workbench.measure.evaluator import Evaluator, Record
from workbench.measure.latency import Timings
from workbench.measure.outputs.figures import SQNR_LIMITS
from workbench.measure.verdict import changes_answers
from workbench.memo import cached_property
from workbench.passes.place.protect_sensitive import ProtectSensitive
from workbench.plan.numbers import Numbers
from workbench.plan.plan import Plan
from workbench.plan.quantizer import IMPORTER
from workbench.quantization import Quantization
from workbench.recipe.edits import all_in
from workbench.targets.base import Runner

_RACE_SECONDS = 0.6
_GLANCE = 4
#: With fewer calibration samples, ranges are guesses.
TOO_FEW = 8


class Experiment:
    """Measures a result, and variations on it, on one bounded part of the evaluation data."""

    def __init__(self, result: Quantization, feeds: Iterable[int] = ()) -> None:
        self.result, self.project = result, result.project
        self.plan, self.graph = result.plan, result.plan.graph
        self.numbers = result.snapshot.numbers
        if not feeds and result.on_calibration_data and not result.baseline.conditions.state:
            # Whatever mends a spike's harm to the other feeds clips the spike itself.
            odd = {spike.feed for spike in self.spikes}
            feeds = [feed for feed in range(len(result.baseline.samples)) if feed not in odd]
        self._feeds = result.baseline.affordable(feeds)
        self.samples = result.baseline.samples.subset(self._feeds)
        self.profile = Profile(result)
        self._accuracies: dict[Plan, Accuracy] = {}
        self._times: dict[tuple[Graph | Plan, ...], Timings] = {}

    @cached_property
    def spikes(self) -> list[Spike]:
        """Those of the calibration data."""
        data, inputs = (
            self.project.calibration,
            self.graph.activations.intersection(self.graph.inputs),
        )
        return list(spikes_in(data, sorted(inputs))) if data else []

    @cached_property
    def imported(self) -> bool:
        """Whether the pairs are where the model's own file put them."""
        recipe = self.result.recipe
        dropped = recipe.is_enabled("import_qdq") and recipe["import_qdq"].keep == "none"
        return not dropped and self.project.pipeline.graph.quantized

    @cached_property
    def pinned(self) -> bool:
        """Whether their numbers are the file's too, so that no pass can change them."""
        return self.imported and all(
            any(pair.pinned for pair in pairs)
            for pairs in self.plan.quantizers.values()
            if pairs[0].owner == IMPORTER
        )

    @property
    def meets_the_aim(self) -> bool:
        """Whether it is good, and not measurably under the aim of `protect_sensitive`."""
        sqnr, (_, high) = self.baseline.worst_sqnr, self.baseline.sqnr_interval
        good = sqnr >= SQNR_LIMITS[0] and not changes_answers(self.baseline)
        return good and max(sqnr, high) >= ProtectSensitive().min_sqnr

    @property
    def sound(self) -> bool:
        """Whether it does so with pairs of our own, which spares the slow searches."""
        return self.meets_the_aim and not self.imported and self.calibration.available

    @property
    def calibration(self) -> Statistics:
        return self.result.snapshot.statistics

    @property
    def unrounded(self) -> Graph:
        return self.result.unrounded

    @cached_property
    def survey(self) -> Survey:
        """The error budget, with the richer formats that a fix could choose from."""
        result, plan = self.result, self.plan
        names = for_tokens(plan) if self.calibration.available and not self.pinned else []
        if any(plan.format_of(node) == "w4" for node in plan.graph.nodes) and not self.pinned:
            names.append("w8")
        recipes = (all_in(result.recipe, name) for name in names)
        others = [result.with_recipe(recipe).snapshot.numbers for recipe in recipes]
        return survey(self.numbers, others, self.unrounded, self.evaluator, self.baseline, True)

    def share(self, tensors: Collection[str]) -> float:
        """Return the share of the error that the pairs on these activations hold."""
        held = sum(noise for edge, noise in self.survey.pairs.items() if edge.tensor in tensors)
        return held / (self.survey.noise or 1)

    @cached_property
    def glance(self) -> Evaluator:
        """A few of the feeds, for a first look at a model that is slow to run."""
        return self.evaluator.part(self._feeds[:_GLANCE])

    @cached_property
    def evaluation(self) -> Statistics:
        """What the float graph's tensors hold on the evaluation data."""
        providers = self.result.baseline.conditions.providers
        decoder = self.result.baseline.rollout.decoder
        data = CalibrationData(self.samples, providers, None, False, decoder)
        return Statistics(self.unrounded, data)

    @property
    def seen(self) -> Statistics:
        """Those statistics, or for a sound model those of calibration, which take no run."""
        enough = self.sound and sum(self.calibration.samples.sizes) >= TOO_FEW
        return self.calibration if enough else self.evaluation

    @property
    def timed(self) -> bool:
        """Whether anything is quantized, for a runtime that really runs here."""
        return bool(self.plan.quantizers) and not self.result.target.simulated

    def race(self, *models: Graph | Plan) -> Timings:
        """Time models in the result's runtime."""
        if models not in self._times:
            snapshot = partial(self.project.snapshot, target=self.result.target)
            graphs = [m if isinstance(m, Graph) else snapshot(m).lowered.graph for m in models]
            self._times[models] = self.result.baseline.race(
                self.result.target, graphs, _RACE_SECONDS
            )
        return self._times[models]

    @property
    def baseline(self) -> Accuracy:
        return self.accuracy(self.result)

    def accuracy(self, result: Quantization) -> Accuracy:
        """Measure a result in its runtime."""
        if result.plan not in self._accuracies:
            self._accuracies[result.plan] = self.measure(result.runner())
        return self._accuracies[result.plan]

    @cached_property
    def as_written(self) -> Accuracy:
        """The result's accuracy when every operator runs as the file states it."""
        return self.measure(literal(self.result.snapshot.lowered.graph))

    def measure(self, run: Runner, evaluator: Evaluator | None = None) -> Accuracy:
        """Measure any model against the float one, without the user's slow metric or labels."""
        return (evaluator or self.evaluator).measure(run, self.result.baseline.closeness)

    def distance(self, other: Runner, run: Runner) -> float:
        """Return the worst output's SQNR against another model's."""
        evaluator = replace(self.evaluator, record=Record(), open_reference=lambda: other)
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
        numbers = Numbers(Plan(self.unrounded, self.plan.table, frozen), self.evaluation)
        return self.measure(literal(emit(numbers).graph), self._against_own_graph).worst_sqnr

    @cached_property
    def evaluator(self) -> Evaluator:
        return self.result.baseline.evaluator.part(self._feeds)

    @cached_property
    def _against_own_graph(self) -> Evaluator:
        """A file's graph may keep rounded weights, whose error is another cause's."""
        if not self.imported:
            return self.evaluator
        return replace(
            self.evaluator,
            record=Record(),
            open_reference=cache(partial(reference, self.unrounded)),
        )


def literal(graph: Graph) -> Runner:
    """Open a graph so that nothing is fused, and no integer kernel runs."""
    return reference(graph, optimize=False)
