"""What a recipe gives: a model, the steps that led to it, and its measurements."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING

import onnx
import pandas as pd

from workbench import targets
from workbench.files import StrPath
from workbench.graph.graph import Graph
from workbench.io import write
from workbench.measure.comparison import Comparison
from workbench.measure.kernels import kernel_table
from workbench.measure.latency import Latency, race
from workbench.measure.layers import layer_table
from workbench.measure.measurement import Measurement
from workbench.measure.snapshot import Snapshot
from workbench.memo import cached_property
from workbench.pipeline import Applied
from workbench.plan.plan import Change, Plan
from workbench.project import Search, Setting
from workbench.recipe import Recipe
from workbench.targets import tensorrt

if TYPE_CHECKING:
    from workbench.bench import Workbench


class Step:
    """What one pass did."""

    def __init__(self, applied: Applied, setting: Setting) -> None:
        self.name, self.stage = applied.source.name, applied.source.stage
        self.summary = applied.source.summary
        self.plan_before, self.plan_after = applied.before, applied.after
        self.state_before = setting.snapshot(applied.before)
        self.state_after = setting.snapshot(applied.after)
        self._changes = applied.changes

    @property
    def before(self) -> onnx.ModelProto:
        return self.state_before.model

    @property
    def after(self) -> onnx.ModelProto:
        return self.state_after.model

    @property
    def changes(self) -> pd.DataFrame:
        """`node`, `action` and `reason`. The action is `declined` for what it chose not to do."""
        return pd.DataFrame(self._changes, columns=list(Change._fields))

    def __repr__(self) -> str:
        declined = sum(change.action == "declined" for change in self._changes)
        return f"<Step {self.name}: {len(self._changes) - declined} changes, {declined} declined>"

    def _repr_html_(self) -> str:
        from workbench.report import step_html

        return step_html(self)


class Result(Measurement):
    """A quantized model. Each measurement is taken when it is first asked for."""

    def __init__(
        self,
        bench: Workbench,
        recipe: Recipe,
        setting: Setting | None = None,
        latency: Latency | None = None,
    ) -> None:
        self.bench, self.recipe = bench, recipe
        self.setting = setting = setting or bench.setting
        target = targets.find(recipe.target)
        enabled = [each for each in recipe.passes if recipe.is_enabled(each.name)]
        self._applied: Sequence[Applied] = setting.pipeline.run(enabled, target.rules)
        self.plan = (
            self._applied[-1].after if enabled else Plan(setting.pipeline.graph, target.rules)
        )
        self.state: Snapshot = setting.snapshot(self.plan)
        self.steps: Mapping[str, Step] = MappingProxyType(
            {applied.source.name: Step(applied, setting) for applied in self._applied}
        )
        raised = (warning for applied in self._applied for warning in applied.warnings)
        notes = list(dict.fromkeys([*setting.warnings, *raised]))
        if not self.plan.quantizers and not self.plan.graph.quantized:
            notes.append("Nothing is quantized. Each step's changes say what it declined.")
        super().__init__(setting.baseline, target, notes)
        self._latency = latency

    @property
    def graph(self) -> Graph:
        return self.state.lowered.graph

    @property
    def prepared(self) -> Graph | None:
        return None if self.plan.graph.quantized else self.plan.graph

    @property
    def on_calibration_data(self) -> bool:
        return self.measurable and self.bench.evaluation is self.bench.calibration

    @property
    def name(self) -> str:
        return self.bench.name

    def diagnose(self) -> pd.DataFrame:
        """Return the findings of `Workbench.diagnose` for this result's recipe."""
        return self.bench.diagnose(self.recipe)

    @property
    def search(self) -> Search | None:
        """What `tune` was asked and what it found, if it chose this recipe."""
        return self.setting.searches.get(self.recipe)

    @property
    def conclusion(self) -> str:
        return self.search.conclusion if self.search else ""

    @property
    def model(self) -> onnx.ModelProto:
        """The model, with standard operators and the original's inputs and outputs."""
        return self.state.model

    def save(self, path: StrPath) -> None:
        """Write the model. Past 2 GB, its weights go in a second file beside it."""
        write.save(self.graph, self.baseline.writable(path))

    def save_calibration_cache(self, cache_path: StrPath, model_path: StrPath) -> None:
        """Write a TensorRT calibration cache, and the float model whose tensors it fits."""
        paths = self.baseline.writable(cache_path), self.baseline.writable(model_path)
        tensorrt.save_calibration_cache(self.plan, self.state.statistics, *paths)

    def report(self, path: StrPath) -> None:
        """Write one self-contained HTML file about this result."""
        from workbench import report

        report.write(self, self.baseline.writable(path))

    @property
    def scales(self) -> pd.DataFrame:
        """A row for each channel of each quantizer."""
        return self.state.scales

    def channels(self, tensor: str) -> pd.DataFrame:
        """Return the range of each of a tensor's channels, and how many levels it uses."""
        return self.state.channels(tensor)

    def distribution(self, tensor: str) -> pd.DataFrame:
        """Return a histogram of a tensor's values, as its quantizer sees them."""
        return self.state.distribution(tensor)

    def _measured(self) -> None:
        if self._accuracy and (self._latency or self.target.simulated):
            self.setting.trials[self.recipe] = self._accuracy, self._latency

    @cached_property
    def kernels(self) -> pd.DataFrame:
        """What the runtime really ran: `node`, `kernel`, `integer`, `ms`, and why if in float."""
        origins, recipe = self.state.lowered.origins, self.recipe
        ran = [kernel._replace(node=origins.get(kernel.node, "")) for kernel in self._profile()]
        off = [each for each in recipe.passes if not recipe.is_enabled(each.name)]
        return kernel_table(ran, self.plan, self._applied, off)

    @cached_property
    def layers(self) -> pd.DataFrame:
        """For each quantized activation, the error that it adds and the error so far."""
        return layer_table(self.state, self.baseline.samples)

    def compare(self, earlier: Result) -> Comparison:
        """Measure what changed since another result of the same workbench."""
        if self.target is earlier.target and self.fingerprint == earlier.fingerprint:
            return Comparison(earlier.accuracy, earlier.accuracy, identical=True)
        accuracies, baseline = (earlier.accuracy, self.accuracy), self.baseline
        if self.target.simulated or earlier.target.simulated:
            return Comparison(*accuracies)
        runners = [baseline.runner(each.target, each.graph, timed=True) for each in (earlier, self)]
        return Comparison(*accuracies, *race(runners, baseline.timed_feeds, 0.6).speedup())

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the model, which is equal for recipes that give the same file."""
        return write.fingerprint(self.graph)

    def __repr__(self) -> str:
        return f"<Result of {self.recipe!r}>"

    def _repr_html_(self) -> str:
        from workbench.report import result_html

        return result_html(self)
