"""The folder that Optimum writes: a model, or an encoder and its decoder, with their settings."""

import json
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from workbench.errors import WorkbenchError
from workbench.files import StrPath, named, replacing, writable
from workbench.graph.graph import Graph
from workbench.io import pair, write

_ENCODER = "encoder_model.onnx"
#: The first of these that a folder has is its decoder.
_DECODERS = "decoder_model_merged.onnx", "decoder_model.onnx"
_SINGLE = "model.onnx"
#: The files of settings and of the tokenizer.
_BESIDE = ".json", ".model", ".spm", ".txt"


def models_in(folder: Path) -> list[Path]:
    """Return a folder's one model, or its encoder and its decoder."""
    present = [folder / name for name in (*_DECODERS, _SINGLE) if (folder / name).is_file()]
    if not present:
        raise WorkbenchError(
            f"{folder} is a folder with no Paddle model, and no {_SINGLE} or {_DECODERS[0]} as "
            "Optimum exports them. Name the model's file."
        )
    paired = (folder / _ENCODER).is_file() and present[0].name != _SINGLE
    return [folder / _ENCODER, present[0]] if paired else present[:1]


class Settings(NamedTuple):
    """How a model writes."""

    #: The token that a decoder starts from, if it has an encoder.
    start: int | None = None
    #: Those that end a text.
    ends: tuple[int, ...] = ()
    tokenizer: Path | None = None

    @staticmethod
    def in_folder(folder: Path) -> "Settings":
        found = _read(folder / "config.json") | _read(folder / "generation_config.json")
        ends, tokenizer = found.get("eos_token_id", []), folder / "tokenizer.json"
        return Settings(
            found.get("decoder_start_token_id"),
            tuple(ends) if isinstance(ends, list) else (ends,),
            tokenizer if tokenizer.is_file() else None,
        )


def _read(path: Path) -> dict[str, Any]:
    try:
        found = json.loads(path.read_bytes()) if path.is_file() else {}
        return {key: value for key, value in found.items() if value is not None}
    except (OSError, ValueError, AttributeError) as error:
        raise WorkbenchError(f"Cannot read the settings in {path}: {error}.") from error


@dataclass(frozen=True)
class Pair:
    """The files of an encoder and its decoder, and the name of the encoder's output."""

    paths: Sequence[Path]
    result: str

    @property
    def beside(self) -> list[Path]:
        files = self.paths[0].parent.iterdir()
        return sorted(file for file in files if file.suffix in _BESIDE and file.is_file())

    def writable(self, folder: StrPath, inputs: Iterable[Path]) -> Path:
        """Return a folder to write to, unless it cannot be one or holds the user's inputs."""
        folder, inputs = named(folder), list(inputs)
        if folder.is_file() or (folder.suffix == ".onnx" and not folder.is_dir()):
            raise WorkbenchError(
                f"Cannot write {folder}: an encoder and its decoder are two files. Name a folder."
            )
        for path in [folder / p.name for p in self.paths] if folder.is_dir() else [folder]:
            writable(path, inputs)
        return folder

    def save(self, graph: Graph, folder: Path) -> None:
        """Write both under their own names, and any settings and tokenizer that a folder lacks."""
        try:
            folder.mkdir(exist_ok=True)
        except OSError as error:
            raise WorkbenchError(f"Cannot write {folder}: {error.strerror}.") from error
        for path, part in zip(self.paths, pair.parted(graph, self.result), strict=True):
            write.save(part, folder / path.name)
        for file in (file for file in self.beside if not (folder / file.name).exists()):
            with replacing(folder / file.name) as draft:
                shutil.copyfile(file, draft)
