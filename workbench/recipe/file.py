"""The format of recipe files."""

import tomllib
from pathlib import Path
from typing import Any, NamedTuple

import tomli_w

from workbench.errors import WorkbenchError, unknown
from workbench.files import StrPath
from workbench.io.load import load
from workbench.io.metadata import RECIPE, entries_of

VERSION = 1

#: A file of this version gives these their default where it leaves them out. Any later pass is off
#: unless the file names it, so that no saved recipe changes. Never add to this set.
PASSES_OF_THIS_VERSION = frozenset({
    "import_qdq", "fold_constants", "remove_identity", "fold_batchnorm", "fuse_activations",
    "subgraph_qdq", "compute_qdq", "residual_qdq", "pool_qdq", "elementwise_qdq", "embedding_qdq",
    "every_op_qdq", "protect_outputs", "keep_float",
    "equalize", "smooth", "activation_ranges", "concat_scales", "channel_scales",
    "saturation_guard", "adaptive_rounding", "bias_correction",
})  # fmt: skip


class RecipeFile(NamedTuple):
    """What a file states: perhaps a target, and for some passes, their switch and options."""

    target: str | None
    passes: dict[str, tuple[bool, dict[str, Any]]]

    @staticmethod
    def read(path: StrPath) -> "RecipeFile":
        document = tomllib.loads(_text_of(Path(path).expanduser()))
        if (version := document.get("version")) != VERSION:
            if isinstance(version, int) and version > VERSION:
                raise WorkbenchError(f"Its format has version {version}. Upgrade quant-workbench.")
            raise WorkbenchError(f"Expected the file to start with `version = {VERSION}`.")
        for key in document.keys() - {"version", "target", "passes"}:
            raise unknown("key", key, ("version", "target", "passes"))
        tables, passes = document.get("passes", {}), {}
        if not isinstance(tables, dict):
            raise WorkbenchError("Expected a table for each pass, such as [passes.residual_qdq].")
        for name, table in tables.items():
            enabled = table.pop("enabled", True) if isinstance(table, dict) else None
            if not isinstance(enabled, bool):
                raise WorkbenchError(f"Expected [passes.{name}] with `enabled = true` or `false`.")
            passes[name] = enabled, table
        return RecipeFile(document.get("target"), passes)

    def text(self) -> str:
        passes = {name: {"enabled": on} | options for name, (on, options) in self.passes.items()}
        return tomli_w.dumps({"version": VERSION, "target": self.target, "passes": passes})


def _text_of(path: Path) -> str:
    if path.suffix.lower() != ".onnx":
        return path.read_text(encoding="utf-8-sig")
    if text := entries_of(load(path).graph.header).get(RECIPE):
        return text
    raise WorkbenchError("The model does not say how it was made.")
