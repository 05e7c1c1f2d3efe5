"""What a recipe gives: a model, the steps that led to it, and its measurements."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from types import MappingProxyType

import onnx
import pandas as pd

from workbench.diagnose import TIME_LIMIT, diagnose_stages
from workbench.files import StrPath
from workbench.graph.graph import Graph
from workbench.importing.ends import end_grids
from workbench.io import metadata, write
from workbench.memo import cached_property
from workbench.pipeline import PassRecord
from workbench.project import Search
from workbench.quantization import Quantization


class Step:
    """What one pass did."""

    def __init__(self, record: PassRecord, result: Quantization) -> None:
        self.name, self.stage, self.summary = record.by.name, record.by.stage, record.by.summary
        self.snapshot_before = result.project.snapshot(record.before, result.target)
        self.snapshot_after = result.project.snapshot(record.after, result.target)
        self.record = record

    @property
    def before(self) -> onnx.ModelProto:
        return self.snapshot_before.model

    @property
    def after(self) -> onnx.ModelProto:
        return self.snapshot_after.model

    @property
    def changes(self) -> pd.DataFrame:
        """`node`, `action` and `reason`. The action is `declined` for what it chose not to do."""
        rows = (change[:3] for change in self.record.changes)
        return pd.DataFrame(rows, columns=["node", "action", "reason"])

    @property
    def tally(self) -> dict[str, int]:
        """How many things it `changed`, and how many it `declined`."""
        actions = Counter(change.action for change in self.record.changes)
        changed = actions.total() - actions["declined"] - actions["measured"]
        return {"changed": changed, "declined": actions["declined"]}

    def __repr__(self) -> str:
        return "<Step {}: {changed} changes, {declined} declined>".format(self.name, **self.tally)

    def _repr_html_(self) -> str:
        from workbench.report import step_html

        return step_html(self)


class Result(Quantization):
    """A quantized model. Each measurement is taken when it is first asked for."""

    @cached_property
    def steps(self) -> Mapping[str, Step]:
        return MappingProxyType({record.by.name: Step(record, self) for record in self.records})

    @property
    def name(self) -> str:
        return self.project.model.name

    def diagnose(self, *, time_limit: float = TIME_LIMIT) -> pd.DataFrame:
        """Return the findings of `Workbench.diagnose` for this result's recipe."""
        *_, findings = self.diagnose_stages(time_limit=time_limit)
        return findings

    def diagnose_stages(self, *, time_limit: float = TIME_LIMIT) -> Iterator[pd.DataFrame]:
        """Yield the findings so far whenever there is a new one, and at last all of them."""
        return diagnose_stages(self, time_limit=time_limit)

    @property
    def search(self) -> Search | None:
        """What `tune` was asked and what it found, if it chose this recipe."""
        return self.project.searches.get(self.recipe)

    @property
    def conclusion(self) -> str:
        return self.search.conclusion if self.search else ""

    @property
    def model(self) -> onnx.ModelProto:
        """The model, with standard operators and the original's inputs and outputs."""
        return self.snapshot.recent((self.plan, self.recipe), lambda: write.to_proto(self._stamped))

    @property
    def _stamped(self) -> Graph:
        grids = end_grids(self.file)
        return metadata.stamped(self.file, self.target.name, self.recipe.to_toml(), grids)

    def save(self, path: StrPath) -> None:
        """Write the model. Past 2 GB, its weights go in a second file beside it.

        For an encoder with its decoder, `path` is a folder.
        """
        pair = self.project.model.pair
        (pair.save if pair else write.save)(self._stamped, self.project.writable(path))

    def save_calibration_cache(self, cache_path: StrPath, model_path: StrPath) -> None:
        """Write a TensorRT calibration cache, and the float model whose tensors it fits."""
        paths = self.baseline.writable(cache_path), self.baseline.writable(model_path)
        self.target.save_calibration_cache(self.plan, self.snapshot.statistics, *paths)

    def report(self, path: StrPath, *, samples: int = 0) -> None:
        """Write one self-contained HTML file about this result.

        It holds none of the data, but for the `samples` that changed most, with their outputs.
        """
        from workbench import report

        report.write(self, self.baseline.writable(path), samples)

    @property
    def formats(self) -> pd.DataFrame:
        """A row for each node with weights: `node`, `op`, `format`."""
        rows = ((n.name, n.op, self.plan.format_of(n)) for n in self.plan.graph.nodes)
        return pd.DataFrame([row for row in rows if row[2]], columns=["node", "op", "format"])

    @property
    def scales(self) -> pd.DataFrame:
        """A row for each channel of each quantizer."""
        return self.snapshot.scales

    def channels(self, tensor: str) -> pd.DataFrame:
        """Return the range of each of a tensor's channels, and how many levels it uses."""
        return self.snapshot.channels(tensor)

    def distribution(self, tensor: str) -> pd.DataFrame:
        """Return a histogram of a tensor's values, as its quantizer sees them."""
        return self.snapshot.distribution(tensor)

    def __repr__(self) -> str:
        return f"<Result of {self.recipe!r}>"

    def _repr_html_(self) -> str:
        from workbench.report import result_html

        return result_html(self)
