"""Statistics on disk, so that they outlive the kernel.

A file is an `.npz` of plain arrays, named after a hash of the float graph and the data. `index`
holds JSON: the format's version, and the tensors in order, with the scalars of each. The arrays
of the tensor at position `n` are `n.lows`, `n.highs`, `n.mean`, `n.sample` and `n.histogram`.
"""

import json
import tempfile
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from workbench.calibration.summary import Summary
from workbench.errors import WorkbenchError
from workbench.files import replacing
from workbench.graph.graph import Array

VERSION = 1
#: A file holds values drawn from the user's data.
_PRIVATE = 0o600

Summaries = Mapping[str, Summary | None]


def save(path: Path, summaries: Summaries) -> None:
    """Store summaries. `None` stands for a tensor that calibration never reached."""
    arrays: dict[str, Array] = {}
    tensors = {}
    for number, (tensor, summary) in enumerate(summaries.items()):
        fields = vars(summary) if summary else {}
        arrays |= {f"{number}.{k}": v for k, v in fields.items() if isinstance(v, np.ndarray)}
        tensors[tensor] = {k: v for k, v in fields.items() if isinstance(v, int | float)}
    index = np.array(json.dumps({"version": VERSION, "tensors": tensors}))
    with replacing(path) as draft:
        np.savez_compressed(draft, index=index, allow_pickle=False, **arrays)
        draft.chmod(_PRIVATE)
    path.chmod(_PRIVATE)  # in place of an earlier file's permissions


def check_writable(folder: Path) -> None:
    """Make the cache's folder, and refuse one that cannot be written before the work is done."""
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise WorkbenchError(
            f"Cannot use {folder} as a cache: {error.strerror}. Choose another folder, or none."
        ) from error


def load(path: Path) -> Summaries:
    """Return the stored summaries: none if the file is missing, damaged or of a later version."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            index = json.loads(archive["index"].item())
            if index["version"] != VERSION:
                return {}
            fields = list(index["tensors"].values())
            for key in set(archive) - {"index"}:
                number, name = key.split(".")
                fields[int(number)][name] = archive[key]
        return {t: Summary(**found) if found else None for t, found in index["tensors"].items()}
    except (OSError, EOFError, ValueError, LookupError, TypeError, zipfile.BadZipFile, zlib.error):
        return {}
