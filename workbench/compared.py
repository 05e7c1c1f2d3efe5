"""Any two ONNX files with one interface, measured as they are."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from workbench import targets
from workbench.bench import Workbench, check_interface, files_of
from workbench.diagnose import as_imported, diagnose_pairs, diagnose_parting
from workbench.errors import WorkbenchError
from workbench.files import StrPath
from workbench.graph.graph import Graph
from workbench.io.load import Libraries, Model, ModelFile, load
from workbench.io.shapes import Shapes
from workbench.measure.baseline import Baseline, Conditions, Metric
from workbench.measure.kernels import file_kernel_table
from workbench.measure.measurement import Measurement
from workbench.measure.original import Original
from workbench.measure.parting import Parting
from workbench.memo import cached_property
from workbench.recipe import Recipe
from workbench.result import Result
from workbench.runtime.rollout import Rollout
from workbench.runtime.session import Provider, check_providers
from workbench.targets.base import Target


class Compared(Measurement):
    """A model against its original. As the value of a notebook cell, it is a live view."""

    def __init__(
        self, original: Original, other: Original, baseline: Baseline, target: Target
    ) -> None:
        super().__init__(baseline, target, baseline.samples.warnings)
        self.original: ModelFile = original.file
        self.other: ModelFile = other.file
        self.name = f"{self.other.name} against {self.original.name}"
        self._graph = other.graph

    @property
    def graph(self) -> Graph:
        return self._graph

    @cached_property
    def kernels(self) -> pd.DataFrame:
        """What the runtime really ran of the other file: `node`, `kernel`, `integer`, `ms`."""
        return file_kernel_table(self._profile(), self.graph)

    @property
    def layers(self) -> pd.DataFrame:
        """The original's tensors that the other file has too, with their errors there."""
        return self._parting.table

    def sample_layers(self, sample: int) -> pd.DataFrame:
        """Return `layers` for one sample, by its number among all of them."""
        return self._parting.on(self.baseline.samples.only(sample)).table

    @cached_property
    def _parting(self) -> Parting:
        return Parting(self.baseline.graph, self.graph, self.baseline.samples)

    def parting_layers(self) -> pd.DataFrame:
        """Return the first of the findings alone, which is quicker: where the two part."""
        return self._parting_layers.copy()

    @cached_property
    def _parting_layers(self) -> pd.DataFrame:
        return diagnose_parting(self._parting, self)

    def diagnose(self) -> pd.DataFrame:
        """Return findings: the layers where the two part and, for a file with pairs, the causes."""
        found = self.parting_layers()
        if not any(node.op.rpartition("::")[2] == "QuantizeLinear" for node in self.graph.nodes):
            return found
        rows = [*found.to_numpy(), *diagnose_pairs(self._imported).to_numpy()]
        return pd.DataFrame(rows, columns=found.columns).astype({"gain": float})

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
    rollout = Rollout.of(files[0], state or {}, providers)
    conditions = Conditions(metric, higher_is_better, outputs or {}, rollout, threads)
    conditions.check(files[0].graph)
    if data is None:
        raise WorkbenchError("Comparing two models needs data to run them on.")
    samples = rollout.load(data, files[0].graph, "evaluation", labels)
    conditions = conditions.timed_on(latency_feed, files[0].graph)
    first, second = (
        Original(file, given, samples, providers)
        for file, given in zip(files, (original, other), strict=True)
    )
    baseline = Baseline(lambda: first.graph, samples, conditions, files_of(*files, samples))
    return Compared(first, second, baseline, runtime)
