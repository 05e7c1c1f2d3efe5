"""Any two ONNX files with one interface, measured as they are."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from workbench import targets
from workbench.bench import Workbench, check_interface, files_of
from workbench.diagnose import as_imported, diagnose_device, diagnose_pairs, diagnose_parting
from workbench.errors import WorkbenchError
from workbench.files import StrPath
from workbench.graph.graph import Graph
from workbench.io.load import Libraries, Model, ModelFile, load
from workbench.io.shapes import Shapes, free_inputs, in_words, is_fixed
from workbench.measure.baseline import Baseline, Conditions, Metric
from workbench.measure.original import Original
from workbench.measure.stored import Stored
from workbench.memo import cached_property
from workbench.plan.inputs import Inputs, in_equal_batches
from workbench.project import made_for_another
from workbench.recipe import Recipe
from workbench.result import Result
from workbench.runtime.rollout import Rollout
from workbench.runtime.session import Provider, check_providers
from workbench.targets.base import Target


class Compared(Stored):
    """A model against its original. As the value of a notebook cell, it is a live view."""

    def __init__(
        self,
        original: Original,
        other: Original,
        baseline: Baseline,
        target: Target,
        notes: list[str],
    ) -> None:
        super().__init__(other.graph, baseline, target, notes)
        self.original: ModelFile = original.file
        self.other: ModelFile = other.file
        self.name = f"{self.other.name} against {self.original.name}"

    def parting_layers(self) -> pd.DataFrame:
        """Return the first of the findings alone, which is quicker: where the two part."""
        return self._parting_layers.copy()

    @cached_property
    def _parting_layers(self) -> pd.DataFrame:
        return diagnose_parting(self.parting, self)

    def diagnose(self) -> pd.DataFrame:
        """Return findings: what the target alone does, where the two part, and what ails pairs."""
        tables = [self.device_findings(), self.parting_layers()]
        if any(node.op.rpartition("::")[2] == "QuantizeLinear" for node in self.graph.nodes):
            tables.append(diagnose_pairs(self._imported))
        rows = [row for table in tables for row in table.to_numpy()]
        return pd.DataFrame(rows, columns=tables[0].columns).astype({"gain": float})

    def device_findings(self) -> pd.DataFrame:
        """Return those that tell why the file is right on a laptop, and wrong on the target."""
        return self._device_findings.copy()

    @cached_property
    def _device_findings(self) -> pd.DataFrame:
        return diagnose_device(self)

    @cached_property
    def _imported(self) -> Result:
        """Open the other file for its pairs to be examined, with the data to try fixes on."""
        conditions, samples = self.baseline.conditions, self.baseline.samples
        bench = Workbench(
            self.other,
            samples,
            reference=self.original,
            recipe=Recipe(self.target.name),
            metric=conditions.metric,
            higher_is_better=conditions.higher_is_better,
            outputs=conditions.outputs,
            threads=conditions.threads,
            state=conditions.state,
            providers=conditions.providers,
        )
        return bench.run(as_imported(bench.project, bench.recipe))

    def report(self, path: StrPath, *, samples: int = 0) -> None:
        """Write one self-contained HTML file about the comparison.

        It holds none of the data, but for the `samples` that changed most, with their outputs.
        """
        from workbench import report

        report.write(self, self.baseline.writable(path), samples)

    def __repr__(self) -> str:
        return f"<Comparison of {self.name}>"

    def _repr_mimebundle_(self, **options: Any) -> Any:
        from workbench.widgets.panel import ComparisonView

        return ComparisonView(self)._repr_mimebundle_(**options)


def compare(
    original: Model,
    other: Model,
    data: Any,
    *,
    labels: Any = None,
    metric: Metric | None = None,
    higher_is_better: bool = True,
    outputs: Mapping[str, str] | None = None,
    target: str = targets.DEFAULT,
    threads: int = 1,
    latency_feed: Any = None,
    state: Mapping[str, str] | None = None,
    providers: Sequence[Provider] | None = None,
    shapes: Shapes | None = None,
    custom_ops: Libraries = None,
) -> Compared:
    """Measure a model against its original, on a target. The options are those of `Workbench`."""
    runtime, providers = targets.find(target), check_providers(providers)
    files = [load(original, custom_ops), load(other, custom_ops)]
    check_interface(files[0], files[1], "The original", "the other model")
    files = [file.with_shapes(shapes) for file in files]
    files[0] = files[0].with_shapes(_fixed_in(files[1].graph, free_inputs(files[0].graph)))
    rollout = Rollout.of(files[0], state or {}, providers)
    conditions = Conditions(metric, higher_is_better, outputs or {}, rollout, threads)
    conditions.check(files[0].graph)
    if data is None:
        raise WorkbenchError("Comparing two models needs data to run them on.")
    samples = rollout.load(data, files[0].graph, "evaluation", labels)
    notes = [*samples.warnings, *made_for_another(files[1], runtime)]
    if runtime.table.fixed_shapes and (free := free_inputs(files[1].graph)):
        samples = in_equal_batches(samples)[0] or samples
        fixed = Inputs(data=(samples,)).of_data(free, runtime.title)
        files = [file.with_shapes(fixed) for file in files]
        notes.append(
            f"{runtime.title} takes no free size, so it would leave all of the file to the CPU. "
            f"It is measured with {in_words(fixed)}, as the data has it."
        )
    conditions = conditions.timed_on(latency_feed, files[0].graph)
    first, second = (
        Original(file, given, samples, providers)
        for file, given in zip(files, (original, other), strict=True)
    )
    baseline = Baseline(lambda: first.graph, samples, conditions, files_of(*files, samples))
    return Compared(first, second, baseline, runtime, notes)


def _fixed_in(other: Graph, inputs: list[str]) -> dict[str, Any]:
    """Return the shapes that the other file has fixed for these inputs, which the data must fit."""
    return {name: shape for name in inputs if is_fixed(shape := other.shape(name))}
