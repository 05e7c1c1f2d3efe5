"""Every form of data as a stream of parts: arrays by input name, with their labels."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from workbench.errors import WorkbenchError
from workbench.files import located
from workbench.samples.archives import SUFFIXES, contents, files_in
from workbench.samples.folders import labels_among
from workbench.samples.inputs import Input, as_array, check_names
from workbench.samples.pictures import Images, is_picture
from workbench.samples.texts import Texts

LABEL_NAMES = ("labels", "label")


@dataclass(frozen=True)
class Part:
    """One feed or, if `stacked`, samples along a leading axis. Its arrays are not yet checked."""

    arrays: Mapping[str, Any]
    labels: Any
    stacked: bool


class Source:
    """Reads a user's data once, and knows how far it has got, for messages."""

    def __init__(self, data: Any, inputs: Sequence[Input]) -> None:
        #: The optional ones are among them if the first part has them.
        self.inputs = [each for each in inputs if not each.optional]
        self._offered: Sequence[Input] | None = inputs
        self.tokenizer: Any = None
        #: Whether the next part starts a sequence of feeds.
        self.restarts = False
        self.place = ""
        self.labels: Any = None  # of the whole, where they lie apart from the samples
        self.ignored: dict[str, None] = {}
        self.warnings: list[str] = []
        self.is_iterator = isinstance(data, Iterator) or hasattr(data, "get_next")
        self.description = f"{type(data).__name__} in memory"
        #: Every file that was read, and the file of each part that has one.
        self.files: list[Path] = []
        self.sample_files: list[Path] = []
        self.classes: Mapping[str, int] | None = None
        self.folders: int | None = None
        #: The class that each subfolder of pictures stands for, unless its name is that number.
        self.class_folders: dict[str, int] = {}
        self.bgr = False
        self._data = data

    def __iter__(self) -> Iterator[Part]:
        data = self._data
        if _is_path(data):
            self.description = str(located(data))
            yield from self._path(located(data))
        elif isinstance(data, Images | Texts):
            self.description, self.classes = data.description, data.classes
            self.files += data.files
            yield from self._pictures(data) if isinstance(data, Images) else self._texts(data)
        elif isinstance(data, Image.Image):
            raise _picture_in_memory()
        elif _is_array(data) or isinstance(data, Mapping) or self._is_labelled_stack(data):
            yield self._part(data, stacked=True)
        elif hasattr(data, "get_next"):
            yield from self._feeds(_drain(data))
        elif hasattr(data, "__iter__") or hasattr(data, "__getitem__"):
            yield from self._feeds(data)
        else:
            advice = " Call the function, and pass what it returns." if callable(data) else ""
            raise WorkbenchError(
                "expected a list or iterable of feeds, an array, a dict of arrays, or the path "
                f"of an .npz or .npy file, not {type(data).__name__}.{advice}"
            )

    def _pictures(self, pictures: Images) -> Iterator[Part]:
        self.folders, self.bgr = pictures.folders, pictures.bgr
        for file, x, label in pictures.read(self.inputs, self.warnings):
            self.place = str(file)
            self.sample_files.append(file)
            if label is not None and pictures.folders:
                self.class_folders[file.relative_to(pictures.root).parts[0]] = label
            yield Part({self.inputs[0].name: x}, label, stacked=False)

    def _texts(self, texts: Texts) -> Iterator[Part]:
        self.labels, self.tokenizer = texts.labels, texts.tokenizer
        inputs = list(filter(texts.fills, self._offered or ()))
        yield from self._feeds(texts.read(inputs, self.warnings))

    def _feeds(self, items: Any) -> Iterator[Part]:
        takes_text = all(np.dtype(each.dtype).hasobject for each in self.inputs)
        for number, item in enumerate(items):
            self.place = f"feed {number}"
            if isinstance(item[0] if isinstance(item, tuple) and item else item, Image.Image):
                raise _picture_in_memory()
            if _is_sequence(item):
                self.restarts = True
                yield from (self._part(feed, stacked=False) for feed in item)
            elif not _is_path(item) or (takes_text and not _names_file(item)):
                yield self._part(item, stacked=False)
            elif _names_file(item):
                yield from self._file(located(item))
                self.description = f"files such as {self.files[0]}"
            else:
                raise WorkbenchError(
                    f"{item[:40]!r} is text, and the model takes numbers. "
                    "Use wb.texts(strings, tokenizer)."
                )

    def _path(self, path: Path) -> Iterator[Part]:
        self.place = str(path)
        if not path.is_dir():
            yield from self._file(path)
            return
        files = [file for file in files_in(path) if file.suffix.lower() in SUFFIXES]
        if not files:
            advice = ""
            if any(map(is_picture, files_in(path, "**/*"))):
                advice = " For pictures, use wb.images(folder, size=…, mean=…, std=…)."
            raise WorkbenchError(f"there are no samples: no .npy or .npz file is in it.{advice}")
        self.files += files
        by_name = {file.stem: file for file in files if file.suffix.lower() == ".npy"}
        names = [x.name for x in self._offered or () if not x.optional or x.name in by_name]
        self.labels = labels_among(files, names)
        if len(names) > 1 and all(name in by_name for name in names):
            for arrays in zip_longest(*(contents(by_name[name]) for name in names)):
                if any(array is None for array in arrays):
                    raise WorkbenchError("the inputs' files hold different numbers of arrays.")
                yield self._part(dict(zip(names, arrays, strict=True)), stacked=True)
        else:
            for file in (file for file in files if file != self.labels):
                yield from self._file(file)

    def _file(self, path: Path) -> Iterator[Part]:
        self.place = str(path)
        if is_picture(path):
            raise WorkbenchError("for pictures, use wb.images(folder, size=…, mean=…, std=…).")
        self.files.append(path)
        self.sample_files.append(path)
        for content in contents(path):
            yield self._part(content, stacked=True)

    def _is_labelled_stack(self, data: Any) -> bool:
        """Tell (x, y), with a label or a target for each row of x, from two feeds of one sample."""
        if not (isinstance(data, tuple) and len(data) == 2 and all(map(_is_array, data))):
            return False
        x, y = map(as_array, data)
        if not x.ndim or x.shape[:1] != y.shape[:1]:
            return False
        rank = len(self.inputs[0].shape or ())
        return x.shape != y.shape or (len(x) > 1 and x.ndim >= rank)

    def _part(self, item: Any, stacked: bool) -> Part:
        """Name the arrays of a dict, a tuple such as (x, y), or a bare array."""
        if self._offered:
            self.inputs, self._offered = _given(self._offered, item), None
        names = [each.name for each in self.inputs]
        labels = None
        if _is_group(item) and len(item) == 2 and len(names) > 1 and _is_group(item[0]):
            item = (*item[0], item[1])
        if _is_group(item) and len(item) <= 2 and isinstance(item[0], Mapping):
            item, labels = item[0], item[1] if len(item) == 2 else None
        elif _is_group(item) and len(item) in (len(names), len(names) + 1):
            labels = item[-1] if len(item) > len(names) else None
            item = dict(zip(names, item, strict=False))
        if not isinstance(item, Mapping):
            if len(names) != 1:
                raise WorkbenchError(
                    f"the model has {len(names)} inputs, so give a dict by name: "
                    f"{', '.join(map(repr, names))}."
                )
            if _is_group(item) and len({np.shape(each) for each in item}) > 1:
                raise WorkbenchError(f"expected x or (x, labels), not {len(item)} items.")
            item = {names[0]: item}

        keys = {key: key for key in item}
        if len(names) == 1 and names[0] not in keys and "arr_0" in keys and "arr_1" not in keys:
            keys[names[0]] = keys.pop("arr_0")  # np.savez(path, x)
        label_key = next((key for key in LABEL_NAMES if key in keys and key not in names), None)
        if label_key:
            labels = _get(item, keys.pop(label_key))
        self.ignored.update(dict.fromkeys(check_names(keys, self.inputs)))
        return Part({name: _get(item, keys[name]) for name in names}, labels, stacked)


def _given(inputs: Sequence[Input], item: Any) -> list[Input]:
    """Return the inputs that are required, and the optional ones that a part has."""
    if _is_group(item) and isinstance(item[0], Mapping):
        item = item[0]
    if _is_group(item) and len(item) >= len(inputs):
        return list(inputs)
    named = item if isinstance(item, Mapping) else ()
    return [each for each in inputs if not each.optional or each.name in named]


def _get(arrays: Mapping[str, Any], name: str) -> Any:
    try:
        return arrays[name]
    except ValueError as error:  # what np.load returned, on an array of objects
        raise WorkbenchError(f"cannot read {name!r}: {error}.") from error


def _drain(reader: Any) -> Iterator[Any]:
    while feed := reader.get_next():
        yield feed


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _is_array(value: Any) -> bool:
    return hasattr(value, "__array__")


def _is_group(value: Any) -> bool:
    """Tell a tuple or list of arrays, as a DataLoader gives, from a nested list of numbers."""
    if not isinstance(value, list | tuple) or not value:
        return False
    first = value[0]
    return (
        isinstance(first, Mapping)
        or (_is_array(first) and not isinstance(first, np.generic))
        or _is_group(first)
    )


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list) and len(value) > 1 and all(isinstance(v, Mapping) for v in value)


def _names_file(item: Any) -> bool:
    if isinstance(item, os.PathLike):
        return True
    return Path(item).suffix.lower() in SUFFIXES or is_picture(Path(item)) or os.path.isfile(item)  # noqa: PTH113


def _picture_in_memory() -> WorkbenchError:
    return WorkbenchError(
        "a PIL picture needs the model's preprocessing. Save the pictures in a folder, and use "
        "wb.images(folder, size=…, mean=…, std=…), or give arrays that you have prepared."
    )
