"""Which of a folder's NumPy files are samples, and which are their labels."""

import re
from collections.abc import Sequence
from pathlib import Path

from workbench.errors import WorkbenchError, listed

_LABEL_WORDS = {"y", "label", "labels", "target", "targets"}


def labels_among(files: Sequence[Path], inputs: Sequence[str]) -> Path | None:
    """Return the file of labels: `labels.npy`, or the `y` that goes with one file of samples."""
    others = [file for file in files if file.stem not in inputs]
    if plain := [file for file in others if file.name.lower() == "labels.npy"]:
        return plain[0]
    marked = [f for f in others if _LABEL_WORDS & set(re.findall("[a-z]+", f.stem.lower()))]
    if len(marked) in (0, len(files)):
        return None
    if len(marked) == 1 and len(files) - 1 <= len(inputs):
        return marked[0]
    raise WorkbenchError(
        f"by name, {listed(file.name for file in marked)} may hold labels and not samples. "
        "Give the files of samples as a list, and the labels as labels=."
    )
