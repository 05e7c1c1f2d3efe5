"""The way in: a model and its data, on which recipes are run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from workbench import targets
from workbench.calibration.ranges import NEED_HISTOGRAM
from workbench.calibration.statistics import CalibrationData
from workbench.diagnose import TIME_LIMIT, as_imported
from workbench.errors import WorkbenchError, listed
from workbench.files import StrPath, located
from workbench.graph.graph import Graph
from workbench.importing.ends import end_grids, with_float_ends
from workbench.io.load import Libraries, Model, ModelFile, load
from workbench.io.shapes import Shapes
from workbench.io.write import to_proto
from workbench.measure.baseline import Baseline, Conditions, Metric
from workbench.measure.gates import Gates
from workbench.measure.original import Checkpoint, Original
from workbench.measure.verdict import Flaw
from workbench.passes.prepare.import_qdq import ImportQdq
from workbench.pipeline import PassRecord, Pipeline
from workbench.plan.inputs import Inputs, in_equal_batches
from workbench.project import Objective, Project
from workbench.recipe import Recipe
from workbench.result import Result
from workbench.runtime.rollout import Rollout
from workbench.runtime.session import Provider, check_providers
from workbench.samples import Samples, mismatches
from workbench.tuning.ablation import ablation_table
from workbench.tuning.search import tune
from workbench.tuning.sensitivity import sensitivity
from workbench.tuning.trials import trial_table

_NO_REFERENCE = (
    "The model is quantized already and has no reference, so it is measured against itself "
    "without its pairs. Pass its float original as reference= to see the loss."
)
_NO_DATA = (
    "There are no calibration samples, so only formats that need none are used. With samples, "
    "convolutions run in integers too."
)


class Workbench:
    """A model with its data. As the value of a notebook cell, it is the live view.

    Args:
        model: The path of an ONNX file or of a Paddle or Optimum folder, or a `ModelProto`.
        calibration: Samples to choose ranges from; without them, only formats that need none.
        evaluation: Samples to measure on. Without them, the calibration samples are used.
        labels: A label for each evaluation sample, which makes the metric top-1.
        metric: A built-in's name, or `metric(outputs, labels)`, which is given a dict of outputs
            for each feed. With a parameter `reference`, it gets the float model's too.
        higher_is_better: Which way that function improves.
        outputs: The kind of some outputs, or "ignore", where what is assumed of them is wrong.
        recipe: Where to start.
        reference: The float original of a quantized model.
        threads: How many threads models are timed on.
        latency_feed: The feed that they are timed on; by default the first, or a spread of them.
        state: `{output: input}` for a streaming model, which then runs on its own state.
        providers: ONNX Runtime's execution providers, for calibration and float evaluation.
        cache: A folder in which statistics outlive the kernel.
        shapes: `{input: shape}`, which fixes those inputs in the file. The data must fit.
        custom_ops: The path of a library of custom operators for ONNX Runtime, or several.
    """

    #: Whether the first pass over the data prepares for every range method, or only for one.
    _interactive = True

    def __init__(
        self,
        model: Model | ModelFile,
        calibration: Any = None,
        evaluation: Any = None,
        *,
        labels: Any = None,
        metric: Metric | None = None,
        higher_is_better: bool = True,
        outputs: Mapping[str, str] | None = None,
        recipe: Recipe | None = None,
        reference: Model | ModelFile | None = None,
        threads: int = 1,
        latency_feed: Any = None,
        state: Mapping[str, str] | None = None,
        providers: Sequence[Provider] | None = None,
        cache: StrPath | None = None,
        shapes: Shapes | None = None,
        custom_ops: Libraries = None,
    ) -> None:
        self.recipe = _checked_recipe(Recipe() if recipe is None else recipe)
        providers = check_providers(providers)
        file = load(model, custom_ops).with_shapes(shapes)
        twin = None if reference is None else load(reference, custom_ops)
        coded = list(end_grids(file.graph, twin.graph)) if twin else []
        if twin and coded:
            file = model = _with_float_ends(file, twin)
        graph = file.normalized
        rollout = Rollout.of(file, state or {}, providers)
        conditions = Conditions(metric, higher_is_better, outputs or {}, rollout, threads)
        conditions.check(graph)
        if twin:
            check_interface(twin, file, "The reference", "the model")
            twin = twin.with_shapes(file.shapes)

        exact = twin.normalized if twin and (rollout.state or rollout.decoder) else graph
        self.calibration, self.evaluation = (
            None if data is None else rollout.load(data, exact, role, own_labels)
            for data, role, own_labels in (
                (calibration, "calibration", labels if evaluation is None else None),
                (evaluation, "evaluation", labels),
            )
        )
        if targets.find(self.recipe.target).table.fixed_shapes:
            self.calibration, self.evaluation = in_equal_batches(self.calibration, self.evaluation)
        self.evaluation = self.evaluation or self.calibration
        conditions = conditions.timed_on(latency_feed, exact)

        own = Original(file, model, self.evaluation, providers)
        original = twin and Original(twin, reference, self.evaluation, providers)
        if original:
            original.check()
        histograms = self._interactive or _needs_histograms(self.recipe)
        data = CalibrationData(
            self.calibration,
            providers,
            located(cache) if cache else None,
            histograms,
            rollout.decoder,
        )
        inputs = Inputs(bool(file.shapes), tuple(filter(None, (self.calibration, self.evaluation))))
        pipeline = Pipeline(
            graph, data, twin.normalized if twin else None, partial(_check_passes, own), inputs
        )
        lacks_reference = graph.quantized and not original
        baseline = Baseline(
            partial(_without_pairs, pipeline)
            if lacks_reference
            else lambda: (original or own).graph,
            self.evaluation,
            conditions,
            files_of(file, twin, self.calibration, self.evaluation),
            [Flaw("unknown", _NO_REFERENCE)] * lacks_reference,
        )
        self.path, self.name = file.path, file.name
        warnings = self._warnings(graph.quantized, lacks_reference)
        if coded:
            warnings.append(
                f"The model has codes for {listed(map(repr, coded))}, where its reference has "
                "floats. So has a result, if integer_io is on."
            )
        self.project = Project(file, twin, pipeline, baseline, warnings)

    def _warnings(self, quantized: bool, lacks_reference: bool) -> list[str]:
        calibration, evaluation = self.calibration, self.evaluation
        found = [warning for data in (calibration, evaluation) if data for warning in data.warnings]
        if calibration and evaluation:
            found += mismatches(calibration, evaluation)
        if calibration is None and not quantized:
            found.append(_NO_DATA)
        if lacks_reference and evaluation and self._interactive:
            found.append(_NO_REFERENCE)
        return found

    def run(self, recipe: Recipe | None = None) -> Result:
        """Return the result of a recipe: by default of `self.recipe`, which the view edits."""
        chosen = _checked_recipe(self.recipe if recipe is None else recipe)
        return Result.of(self.project, chosen)

    def trials(self) -> pd.DataFrame:
        """Return a row for each recipe measured so far, marking those on the Pareto front."""
        return trial_table(self.project.trials)

    def ablate(self, recipe: Recipe | None = None) -> pd.DataFrame:
        """Flip each pass in turn, and return what that does to accuracy and latency."""
        return ablation_table(self.run(recipe))

    def sensitivity(self, recipe: Recipe | None = None) -> pd.DataFrame:
        """Return what keeping each node float would gain at the output, and cost in time."""
        return sensitivity(self.run(recipe))

    def diagnose(
        self, recipe: Recipe | None = None, *, time_limit: float = TIME_LIMIT
    ) -> pd.DataFrame:
        """Return ranked findings: a cause, its nodes and evidence, a fix, and its measured gain.

        With no recipe chosen, a model that came quantized is examined with just its own pairs.
        """
        return self.run(recipe or as_imported(self.project, self.recipe)).diagnose(
            time_limit=time_limit
        )

    def tune(
        self,
        max_drop: float | None = None,
        *,
        min_sqnr: float | None = None,
        time_limit: float = 600,
        objective: Objective = "speed",
        recipe: Recipe | None = None,
    ) -> Result:
        """Return the fastest result that loses at most `max_drop`, or keeps `min_sqnr` dB.

        With `objective="size"`, it is the smallest. The search starts from `recipe`.
        """
        budget = Gates(max_drop, min_sqnr)
        start = _checked_recipe(self.recipe if recipe is None else recipe)
        search = tune(self.project, self.run, start, budget, objective, time_limit)
        self.project.searches[search.recipe] = search
        result = Result(self.project, search.recipe, search.latency)
        if not result.plan.quantizers:
            result.notes = [*self.project.warnings, search.conclusion]
        return result

    def __repr__(self) -> str:
        return f"<Workbench for {self.name}>"

    def _repr_mimebundle_(self, **options: Any) -> Any:
        from workbench.widgets import View

        return View(self)._repr_mimebundle_(**options)


class _OneShot(Workbench):
    _interactive = False


def quantize(
    model: Model, calibration: Any = None, recipe: Recipe | None = None, **options: Any
) -> Result:
    """Quantize a model with one recipe. The options are those of `Workbench`."""
    return _OneShot(model, calibration, recipe=recipe, **options).run()


def _checked_recipe(recipe: object) -> Recipe:
    if not isinstance(recipe, Recipe):
        raise WorkbenchError(
            f"Expected a Recipe, not {recipe!r}. Recipe.load reads one from a file."
        )
    return recipe


def _needs_histograms(recipe: Recipe) -> bool:
    ranges = recipe["activation_ranges"]
    methods = {ranges.method, *dict(ranges.methods).values()}
    return recipe.is_enabled(ranges.name) and not NEED_HISTOGRAM.isdisjoint(methods)


def _check_passes(original: Original, records: Sequence[PassRecord]) -> None:
    """Importing takes the rounding out of a graph, and where it stays, it magnifies any change."""
    original.check(
        [
            Checkpoint(
                record.after.graph,
                record.by.name,
                exact=record.by.name != ImportQdq.name and not record.before.graph.quantized,
            )
            for record in records
        ]
    )


def _with_float_ends(file: ModelFile, original: ModelFile) -> ModelFile:
    graph = with_float_ends(file.graph, original.graph)
    floats = load(to_proto(graph), graph.libraries)
    return replace(floats, path=file.path, files=file.files, shapes=file.shapes)


def _without_pairs(pipeline: Pipeline) -> Graph:
    (record,) = pipeline.run([ImportQdq()], targets.find(targets.DEFAULT).table)
    return record.after.graph


def check_interface(first: ModelFile, second: ModelFile, *names: str) -> None:
    """Refuse two models whose inputs or outputs have other names."""
    for kind in ("inputs", "outputs"):
        ours, theirs = getattr(first.graph, kind), getattr(second.graph, kind)
        if set(ours) != set(theirs):
            raise WorkbenchError(
                f"{names[0]} has the {kind} {listed(ours)}, but {names[1]} has {listed(theirs)}."
            )


def files_of(*sources: ModelFile | Samples | None) -> list[Path]:
    return [
        file
        for source in filter(None, sources)
        for file in (source.provenance if isinstance(source, Samples) else source).files
    ]
