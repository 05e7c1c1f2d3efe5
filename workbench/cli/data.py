"""Data as the command line names it: files of arrays, folders of pictures, and texts."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from workbench.errors import WorkbenchError
from workbench.files import located
from workbench.measure.outputs.figures import BUILT_IN
from workbench.samples import images, texts
from workbench.samples.archives import SUFFIXES, files_in
from workbench.samples.pictures import is_picture

_TEXT_SUFFIXES = (".txt", ".csv", ".tsv", ".jsonl", ".ndjson")
_READERS: dict[str, Any] = {"images": images, "texts": texts}


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


class Call(NamedTuple):
    """A call of `wb.images` or `wb.texts`, to make or to write in a notebook."""

    function: str
    path: str
    options: dict[str, Any]

    def __repr__(self) -> str:
        options = (f"{name}={value!r}" for name, value in self.options.items())
        return f"wb.{self.function}({', '.join([repr(self.path), *options])})"


@dataclass(frozen=True)
class DataOptions:
    evaluation: Annotated[
        Path | None,
        typer.Option(
            help="Samples to measure on: an .npz or .npy file or a folder of them, a folder of "
            "pictures, or a text file."
        ),
    ] = None
    labels: Annotated[
        Path | None, typer.Option(help="Their labels, in a CSV, text or .npy file.")
    ] = None
    classes: Annotated[
        str | None, _option("NAMES", "The classes in the model's order: cat,dog or a file of them.")
    ] = None
    metric: Annotated[str | None, _option("NAME", f"One of {', '.join(BUILT_IN)}.")] = None
    kind: Annotated[
        list[str] | None, _option("OUTPUT=KIND", "What an output is, if that is assumed wrongly.")
    ] = None
    size: Annotated[str | None, _option("H[,W]", "Pictures: the size that the model takes.")] = None
    resize: Annotated[
        int | None, _option("N", "Pictures: scale the shorter side to this, and crop the centre.")
    ] = None
    mean: Annotated[str | None, _option("R,G,B", "Pictures: subtracted from the pixels.")] = None
    std: Annotated[str | None, _option("R,G,B", "Pictures: what they are then divided by.")] = None
    bgr: Annotated[bool, typer.Option("--bgr", help="Pictures: put blue first.")] = False
    white: Annotated[float | None, _option("X", "Pictures: the white of 16- or 32-bit files.")] = (
        None
    )
    tokenizer: Annotated[
        str | None, _option("PATH", "Texts: a tokenizer.json, or a model's name on the hub.")
    ] = None
    max_length: Annotated[int | None, _option("N", "Texts: the most tokens to keep.")] = None
    shape: Annotated[
        list[str] | None, _option("INPUT=SIZES", "Fix an input's shape, such as x=1,3,224,224.")
    ] = None
    custom_ops: Annotated[
        list[Path] | None, _option("PATH", "A library of operators that running the model needs.")
    ] = None

    def described(self, **paths: Path | None) -> dict[str, Any]:
        """Return the arguments of `Workbench`, with a `Call` for data that needs one."""
        paths = {**paths, "evaluation": self.evaluation}
        data = {role: self._source(located(path)) for role, path in paths.items() if path}
        used = {each.function for each in data.values() if isinstance(each, Call)}
        for function, what in (("images", "a folder of pictures"), ("texts", "a text file")):
            options = self._options(function).keys() - ({"classes"} if used else set())
            if options and function not in used:
                flag = min(options).replace("_", "-")
                raise WorkbenchError(f"--{flag} is for {what}, and the data is none.")
        kinds = _by_name(self.kind, "--kind OUTPUT=KIND, such as --kind logits=classes")
        shapes = _by_name(self.shape, "--shape INPUT=SIZES, such as --shape x=1,3,224,224")
        rest = {
            "labels": self.labels and str(located(self.labels)),
            "metric": self.metric,
            "custom_ops": [str(located(path)) for path in self.custom_ops or ()],
            "outputs": kinds,
            "shapes": {name: _tuple("shape", sizes, int) for name, sizes in shapes.items()},
        }
        return data | {name: value for name, value in rest.items() if value}

    def opened(self, **paths: Path | None) -> dict[str, Any]:
        """Return those arguments with the calls made."""
        return {
            name: _READERS[given.function](given.path, **given.options)
            if isinstance(given, Call)
            else given
            for name, given in self.described(**paths).items()
        }

    def _source(self, path: Path) -> Call | str:
        if path.is_dir():
            arrays = [f for f in files_in(path) if f.suffix.lower() in SUFFIXES]
            arrays = [f for f in arrays if not self.labels or f != located(self.labels)]
            if not arrays and any(map(is_picture, files_in(path, "**/*"))):
                return Call("images", str(path), self._options("images"))
        elif path.suffix.lower() in _TEXT_SUFFIXES:
            if not self.tokenizer:
                raise WorkbenchError(f"{path} is text, so it needs --tokenizer.")
            return Call("texts", str(path), self._options("texts"))
        return str(path)

    def _options(self, function: str) -> dict[str, Any]:
        classes = self.classes and (_file(self.classes) or self.classes.split(","))
        if isinstance(classes, list) and len(classes) == 1:
            raise WorkbenchError(f"--classes {self.classes} is no file, and no list such as a,b.")
        if function == "texts":
            tokenizer = self.tokenizer and (_file(self.tokenizer) or self.tokenizer)
            options: dict[str, Any] = {"tokenizer": tokenizer, "max_length": self.max_length}
        else:
            options = {
                "size": _numbers("size", self.size, int),
                "resize": self.resize,
                "mean": _numbers("mean", self.mean, float),
                "std": _numbers("std", self.std, float),
                "bgr": self.bgr or None,
                "white": self.white,
            }
        return {k: v for k, v in (options | {"classes": classes}).items() if v is not None}


def _file(text: str) -> str | None:
    return str(located(text)) if os.path.exists(located(text)) else None  # noqa: PTH110


def _by_name(given: list[str] | None, usage: str) -> dict[str, str]:
    if any("=" not in each for each in given or ()):
        raise WorkbenchError(f"Expected {usage}.")
    return dict(each.rsplit("=", 1) for each in given or ())


def _numbers(name: str, text: str | None, kind: type) -> Any:
    values = None if text is None else _tuple(name, text, kind)
    return values[0] if values and len(values) == 1 else values


def _tuple(name: str, text: str, kind: type) -> tuple[Any, ...]:
    try:
        return tuple(map(kind, re.split(r"[,x×\s]+", text.strip("()[], "))))
    except ValueError as error:
        raise WorkbenchError(f"Expected numbers with commas for --{name}, not {text!r}.") from error
