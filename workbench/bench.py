"""The way in: a model and its data, on which recipes are run."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from workbench.calibration.ranges import NEED_HISTOGRAM
from workbench.calibration.statistics import Source
from workbench.errors import WorkbenchError, listed, unknown
from workbench.files import StrPath
from workbench.graph.graph import Graph
from workbench.graph.load import Model, load
from workbench.graph.operators import is_quantized
from workbench.graph.session import Provider, check_providers
from workbench.measure.accuracy import Metric
from workbench.memo import Memo
from workbench.passes.pipeline import Pipeline
from workbench.recipe import Recipe
from workbench.result import Result
from workbench.samples import Samples, load_samples, mismatches
from workbench.setting import Setting, inputs_of
from workbench.trials import ablation_table, trial_table

_RESULTS = 48


class Workbench:
    """A model with its data. As the value of a notebook cell, it is the live view.

    Args:
        model: The path of an ONNX file or a Paddle folder, or a `ModelProto`. It is never changed.
        calibration: Samples to choose ranges from; None for a model that is quantized already.
        evaluation: Samples to measure on. Without them, the calibration samples are used.
        labels: A label for each evaluation sample, which makes the metric top-1.
        metric: `metric(outputs, labels)`, given a dict of outputs for each feed, returns a number.
        higher_is_better: Which way that metric improves.
        recipe: Where to start.
        reference: The float original of a quantized model.
        threads: How many threads models are timed on.
        latency_feed: The feed that they are timed on; by default the first.
        state: `{output: input}` for a streaming model, which is then evaluated on its own state.
        providers: ONNX Runtime's execution providers, for calibration and float evaluation.
        cache: A folder in which statistics outlive the kernel.
    """

    #: Whether the first pass over the data prepares for every range method, or only for one.
    _interactive = True

    def __init__(
        self,
        model: Model,
        calibration: Any = None,
        evaluation: Any = None,
        *,
        labels: Any = None,
        metric: Metric | None = None,
        higher_is_better: bool = True,
        recipe: Recipe | None = None,
        reference: Model | None = None,
        threads: int = 1,
        latency_feed: Any = None,
        state: Mapping[str, str] | None = None,
        providers: Sequence[Provider] | None = None,
        cache: StrPath | None = None,
    ) -> None:
        self.recipe = _checked_recipe(Recipe() if recipe is None else recipe)
        providers = check_providers(providers)
        if not isinstance(threads, int) or threads < 1:
            raise WorkbenchError(f"Expected 1 or more threads, not {threads!r}.")
        if metric is not None and not callable(metric):
            raise WorkbenchError(f"Expected a function metric(outputs, labels), not {metric!r}.")
        if not isinstance(state, Mapping | None):
            raise WorkbenchError(f"Expected a dict of {{output: input}} as state=, not {state!r}.")
        graph, original = (
            load(model).normalized,
            None if reference is None else load(reference).normalized,
        )
        quantized = any(is_quantized(node.op) for node in graph.nodes)
        _check_names(graph, original, state or {})
        if calibration is None and not quantized:
            raise WorkbenchError("The model is not quantized, so it needs calibration samples.")

        inputs = inputs_of(graph)
        self.calibration: Samples | None = None
        self.evaluation: Samples | None = None
        if calibration is not None:
            own = labels if evaluation is None else None
            self.calibration = load_samples(calibration, inputs, role="calibration", labels=own)
            self.evaluation = self.calibration
        if evaluation is not None:
            self.evaluation = load_samples(evaluation, inputs, role="evaluation", labels=labels)
        if latency_feed is not None:
            latency_feed = load_samples([latency_feed], inputs, role="latency")[0]

        given = model, reference, calibration, evaluation
        paths = [Path(each).expanduser() for each in given if isinstance(each, str | os.PathLike)]
        self.path = paths[0] if isinstance(model, str | os.PathLike) else None
        self.name = self.path.stem if self.path else graph.header.graph.name or "model"
        folder = None if cache is None else Path(cache).expanduser()
        histograms = self._interactive or _needs_histograms(self.recipe)
        source = Source(self.calibration, providers, folder, histograms)
        self.setting = Setting(
            Pipeline(graph, source, original),
            original,
            self.evaluation,
            metric,
            higher_is_better,
            dict(state or {}),
            providers,
            threads,
            latency_feed,
            paths,
            self._warnings(quantized and original is None),
        )
        self._results = Memo(_RESULTS)

    def _warnings(self, lacks_reference: bool) -> list[str]:
        calibration, evaluation = self.calibration, self.evaluation
        found = [warning for data in (calibration, evaluation) if data for warning in data.warnings]
        if calibration and evaluation and calibration is not evaluation:
            found += mismatches(calibration, evaluation)
        if lacks_reference and evaluation and self._interactive:
            found.append(
                "The model is quantized already and has no reference, so it is measured against "
                "itself without its pairs. Pass its float original as reference= to see the loss."
            )
        return found

    def run(self, recipe: Recipe | None = None) -> Result:
        """Return the result of a recipe: by default of `self.recipe`, which the view edits."""
        chosen = _checked_recipe(self.recipe if recipe is None else recipe)
        return self._results(chosen, lambda: Result(self, chosen))

    def trials(self) -> pd.DataFrame:
        """Return a row for each recipe measured so far, marking those on the Pareto front."""
        return trial_table(self.setting.trials)

    def ablate(self, recipe: Recipe | None = None) -> pd.DataFrame:
        """Flip each pass in turn, and return what that does to accuracy and latency."""
        return ablation_table(self.run, self.run(recipe))

    def sensitivity(self, recipe: Recipe | None = None) -> pd.DataFrame:
        """Return what keeping each node float would gain at the output, and cost in time."""
        from workbench.diagnose import sensitivity

        return sensitivity(self, self.run(recipe))

    def diagnose(self, recipe: Recipe | None = None) -> pd.DataFrame:
        """Return ranked findings: a cause, its nodes and evidence, a fix, and its measured gain.

        With no recipe chosen, a model that came quantized is examined with just its own pairs.
        """
        from workbench.diagnose import as_it_came, diagnose

        return diagnose(self, self.run(recipe or as_it_came(self)))

    def tune(
        self,
        max_drop: float | None = None,
        *,
        min_sqnr: float | None = None,
        time_limit: float = 600,
    ) -> Result:
        """Return the fastest result that loses at most `max_drop`, or keeps `min_sqnr` dB."""
        from workbench.diagnose import tune

        return tune(self, max_drop=max_drop, min_sqnr=min_sqnr, time_limit=time_limit)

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


def _check_names(graph: Graph, reference: Graph | None, state: Mapping[str, str]) -> None:
    for output, name in state.items():
        if output not in graph.outputs:
            raise unknown("output, in state=,", output, graph.outputs)
        if name not in graph.inputs:
            raise unknown("input, in state=,", name, graph.inputs)
    for kind in ("inputs", "outputs") if reference else ():
        ours, theirs = getattr(graph, kind), getattr(reference, kind)
        if set(ours) != set(theirs):
            raise WorkbenchError(
                f"The reference has the {kind} {listed(theirs)}, but the model has {listed(ours)}."
            )
