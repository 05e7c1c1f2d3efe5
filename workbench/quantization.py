"""One recipe, applied to a project: its plan, the graph that it lowers to, and their figures."""

from typing import Self

import pandas as pd

from workbench import targets
from workbench.graph.graph import Graph
from workbench.importing.originals import restore_originals
from workbench.io import write
from workbench.measure.budget.table import budget_table
from workbench.measure.comparison import Comparison
from workbench.measure.kernels import kernel_table
from workbench.measure.latency import Latency, race
from workbench.measure.layers import layer_table
from workbench.measure.measurement import Measurement
from workbench.measure.scoring import Scoring
from workbench.memo import cached_property
from workbench.passes.prepare.import_qdq import foldings
from workbench.plan.plan import Plan
from workbench.plan.rewrite import Rewrite
from workbench.project import Project, made_for_another
from workbench.recipe import Recipe


class Quantization(Measurement):
    """What `diagnose` and `tune` work on. Users get a `Result`, which adds saving and showing."""

    def __init__(self, project: Project, recipe: Recipe, latency: Latency | None = None) -> None:
        self.project, self.recipe = project, recipe
        target, pipeline = targets.find(recipe.target), project.pipeline
        enabled = recipe.enabled(project.protector(recipe))
        self.records = pipeline.run(enabled, target.table)
        self.plan = self.records[-1].after if enabled else Plan(pipeline.graph, target.table)
        self.snapshot = project.snapshot(self.plan, target)
        raised = (warning for record in self.records for warning in record.warnings)
        notes = list(dict.fromkeys([*project.warnings, *raised]))
        if any(pair.pinned for *_, pair in self.plan.quantizers.values()):
            notes += made_for_another(project.model, target)
        if not self.plan.quantizers and not self.plan.graph.quantized:
            notes.append("Nothing is quantized. Each step's changes say what it declined.")
        super().__init__(project.baseline, target, notes)
        self._latency = latency

    @classmethod
    def of(cls, project: Project, recipe: Recipe) -> Self:
        """Return the one that the project has, with all that has been measured, or a new one."""
        return project.results((cls, recipe), lambda: cls(project, recipe))

    def with_recipe(self, recipe: Recipe) -> Self:
        return self.of(self.project, recipe)

    @property
    def graph(self) -> Graph:
        return self.snapshot.lowered.graph

    @property
    def file(self) -> Graph:
        return self.snapshot.file

    @property
    def prepared(self) -> Graph | None:
        """The float model after the prepare passes, as its file would be written."""
        graph = self.plan.graph
        return None if graph.quantized else self.project.written(graph, self.target)

    @property
    def on_calibration_data(self) -> bool:
        return self.measurable and self.baseline.evaluation is self.project.calibration

    def _measured(self) -> None:
        if self._accuracy and (self._latency or self.target.simulated):
            self.project.trials[self.recipe] = self._accuracy, self._latency

    @cached_property
    def kernels(self) -> pd.DataFrame:
        """What the runtime really ran: `node`, `kernel`, `integer`, `ms`, and why if in float."""
        return self.profiled()

    def profiled(self) -> pd.DataFrame:
        """Return `kernels`, timed again."""
        origins, recipe = self.snapshot.lowered.origins, self.recipe
        ran = [kernel._replace(node=origins.get(kernel.node, "")) for kernel in self._profile()]
        off = [each for each in recipe.passes if not recipe.is_enabled(each.name)]
        return kernel_table(ran, self.plan, self.records, off)

    @cached_property
    def layers(self) -> pd.DataFrame:
        """For each quantized activation, the error that it adds and the error so far."""
        return layer_table(self.snapshot, self.baseline.samples)

    @cached_property
    def error_budget(self) -> pd.DataFrame:
        """Each quantizer's share of the noise at the outputs, largest first."""
        return budget_table(
            self.snapshot.numbers, self.unrounded, self.baseline.evaluator, self.accuracy
        )

    def sample_budget(self, sample: int) -> pd.DataFrame:
        """Return the error budget of one evaluation sample, by its number among all of them.

        Where the measured noise is in the same terms, `attrs["explained"]` is the part of it that
        the shares account for. They follow float's decisions, such as the branch that it took.
        """
        baseline = self.baseline
        evaluator = baseline.evaluator_on(baseline.samples.only(sample))
        measured = evaluator.measure(self.runner(), Scoring(baseline.scoring.outputs))
        table = budget_table(self.snapshot.numbers, self.unrounded, evaluator, measured)
        plain = all(each.kind not in ("sound", "tokens") for each in baseline.scoring.outputs)
        if plain and len(table) and (noise := measured.sample_noise.sum()) > 0:
            table.attrs["explained"] = min(table.attrs["noise"] / noise, 1)
        return table

    @cached_property
    def unrounded(self) -> Graph:
        """The float graph, with the reference's constants in place of a file's rounded ones."""
        plan, original = self.plan, self.project.pipeline.reference
        if original is None or not any(pair.pinned for *_, pair in plan.quantizers.values()):
            return plan.graph
        restore_originals(rewrite := Rewrite(plan), foldings(Plan(original, plan.table)))
        return rewrite.freeze().graph

    def compare(self, earlier: "Quantization") -> Comparison:
        """Measure what changed since another result of the same workbench."""
        if self.target is earlier.target and self.fingerprint == earlier.fingerprint:
            return Comparison(earlier.accuracy, earlier.accuracy, identical=True)
        accuracies, baseline = (earlier.accuracy, self.accuracy), self.baseline
        if self.target.simulated or earlier.target.simulated:
            return Comparison(*accuracies)
        runners = [baseline.runner(each.target, each.file, timed=True) for each in (earlier, self)]
        return Comparison(*accuracies, *race(runners, baseline.timed_feeds, 0.6).speedup())

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the model, which is equal for recipes that give the same nodes and weights."""
        return write.fingerprint(self.file)
