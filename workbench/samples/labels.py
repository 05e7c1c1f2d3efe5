"""Lining labels up with samples."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from workbench.errors import WorkbenchError
from workbench.files import located
from workbench.samples.archives import SUFFIXES, contents
from workbench.samples.inputs import as_array
from workbench.samples.label_files import class_number, read_label_file


def read_labels(labels: Any, files: Sequence[Path] = ()) -> np.ndarray:
    """Return labels from memory or a file. A text file may name the `files` of the samples."""
    if isinstance(labels, str | os.PathLike):
        path = located(labels)
        return _stored(path) if path.suffix.lower() in SUFFIXES else read_label_file(path, files)
    return as_labels(labels)


def numbered(labels: np.ndarray, classes: Mapping[str, int] | None) -> np.ndarray:
    """Return labels that are the classes' names as their numbers."""
    if classes is None or labels.dtype.kind != "U":
        return labels
    return np.array([class_number(str(name), classes) for name in labels.flat]).reshape(
        labels.shape
    )


def _stored(path: Path) -> np.ndarray:
    saved = []
    for content in contents(path):
        if isinstance(content, dict) and "labels" not in content:
            raise WorkbenchError(f"{path} has no array named 'labels'.")
        saved.append(np.array(content["labels"] if isinstance(content, dict) else content))
    return saved[0] if len(saved) == 1 else joined(list(map(np.atleast_1d, saved)))


def as_labels(labels: Any) -> np.ndarray:
    """Return labels that are in memory as an array of our own: of objects, if their shapes vary."""
    if hasattr(labels, "__array__"):
        return as_array(labels).copy()
    if isinstance(labels, str | bytes | Mapping) or not hasattr(labels, "__iter__"):
        return np.array(labels)
    return _stacked([as_labels(row) for row in labels])


def label_rows(labels: np.ndarray, counts: Sequence[int]) -> tuple[np.ndarray, bool]:
    """Return a row for each sample of feeds that hold `counts`, and whether rows are per feed.

    Labels may come as a row for each sample, or as an entry for each feed. Where a feed has a
    single label, its leading axis was not a batch after all, and the label is repeated along it.
    """
    total = sum(counts)
    if labels.ndim and len(labels) == total:
        return labels, False
    if len(counts) == 1 and (total == 1 or not labels.ndim):
        return np.repeat(labels[None], total, axis=0), total != 1
    if labels.ndim and len(labels) == len(counts):
        if all(np.shape(entry)[:1] == (n,) for entry, n in zip(labels, counts, strict=True)):
            return joined(list(labels)), False
        return np.repeat(labels, counts, axis=0), True
    raise WorkbenchError(
        f"there are {len(labels) if labels.ndim else 1} labels for {total} samples. "
        "Give one label for each sample, in the same order."
    )


def joined(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Concatenate rows of labels, as objects if their shapes vary."""
    if len({part.shape[1:] for part in parts}) == 1:
        return np.concatenate(parts)
    return _stacked([np.asarray(row) for part in parts for row in part])


def _stacked(rows: Sequence[np.ndarray]) -> np.ndarray:
    if len({row.shape for row in rows}) == 1:
        return np.stack(rows)
    return np.fromiter(rows, dtype=object, count=len(rows))
