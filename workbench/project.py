"""What all of a workbench's results share."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import pandas as pd

from workbench.allocation.protector import Protector
from workbench.files import StrPath
from workbench.graph.graph import Graph
from workbench.io.load import ModelFile
from workbench.io.metadata import TARGET, entries_of
from workbench.measure.accuracy import Accuracy
from workbench.measure.baseline import Baseline
from workbench.measure.gates import Gates
from workbench.measure.latency import Latency
from workbench.measure.snapshot import Snapshot
from workbench.memo import Memo
from workbench.pipeline import Pipeline
from workbench.plan.plan import Plan
from workbench.recipe import Recipe
from workbench.samples import Samples
from workbench.targets.base import Target

Objective = Literal["speed", "size"]
Ending = Literal["finished", "time limit", "interrupt", "too few samples"]


@dataclass(frozen=True, eq=False)
class Search:
    """One run of `tune`."""

    #: What it chose, and that recipe's latency if it was timed as the user will get it.
    recipe: Recipe
    latency: Latency | None
    gates: Gates
    objective: Objective
    time_limit: float
    conclusion: str
    ending: Ending
    #: Whether it got far enough to choose: a recipe, or that none of them will do.
    decided: bool
    #: What it tried, measured on the part of the data that it searched on.
    trials: pd.DataFrame

    @property
    def request(self) -> str:
        best = "fastest" if self.objective == "speed" else "smallest"
        return f"the {best} model with {self.gates}, within {self.time_limit:g} s"


@dataclass(frozen=True, eq=False)
class Project:
    """The model with its passes and statistics, its baseline, and what has been measured."""

    model: ModelFile
    reference: ModelFile | None
    pipeline: Pipeline
    baseline: Baseline
    warnings: list[str]
    #: Every recipe whose latency, and accuracy on all the data, have been measured.
    trials: dict[Recipe, tuple[Accuracy, Latency | None]] = field(default_factory=dict, init=False)
    #: The last search that chose each recipe.
    searches: dict[Recipe, Search] = field(default_factory=dict, init=False)
    #: The results of the latest recipes, with their measurements.
    results: Memo = field(default_factory=lambda: Memo(48), init=False)
    _protectors: dict[Recipe, Protector] = field(default_factory=dict, init=False)
    _written: Memo = field(default_factory=lambda: Memo(3), init=False)
    _recent: Memo = field(default_factory=lambda: Memo(8), init=False)

    @property
    def calibration(self) -> Samples | None:
        return self.pipeline.data.feeds

    def writable(self, path: StrPath) -> Path:
        """Return a path that a result can be saved to, or say why it cannot."""
        pair = self.model.pair
        return pair.writable(path, self.baseline.files) if pair else self.baseline.writable(path)

    def snapshot(self, plan: Plan, target: Target) -> Snapshot:
        return Snapshot(plan, target, self.pipeline, self._recent)

    def protector(self, recipe: Recipe) -> Protector:
        """Return what chooses for `protect_sensitive`: one for each target and default format."""
        usual = Recipe(recipe.target).disable("protect_sensitive")
        formats = recipe["formats"]
        if recipe.is_enabled("formats") and formats.default in ("w4", "w8"):
            usual = usual.enable("formats", default=formats.default, block=formats.block)
        if self.pipeline.graph.quantized:
            usual = usual.enable("import_qdq", keep=recipe["import_qdq"].keep)
        protector = Protector(self.pipeline, self.baseline.conditions, usual)
        return self._protectors.setdefault(usual, protector)

    def written(self, graph: Graph, target: Target) -> Graph:
        """Return a float graph as its file would be: the same object, so that it is opened once."""

        def write() -> Graph:
            return target.lower(self.pipeline.numbers(Plan(graph, target.table))).graph

        return self._written((graph, target), write)

    def calibrated_on(self, samples: Samples) -> "Project":
        """Return a project that is like this one but for its calibration data."""
        return replace(self, pipeline=self.pipeline.calibrated_on(samples))


def made_for_another(file: ModelFile, target: Target) -> list[str]:
    """Return a warning if a file says that it was quantized for another target."""
    if (own := entries_of(file.graph.header).get(TARGET, target.name)) == target.name:
        return []
    return [f"{file.name} was made for the target {own}, and is measured on {target.name}."]
