"""Arrays that wait in a temporary file, so that memory does not grow with them."""

import tempfile
import threading
import weakref
from collections.abc import Hashable, Mapping
from contextlib import suppress
from typing import IO, Any

import numpy as np

from workbench.files import temporary_space

Layout = tuple[tuple[str, np.dtype[Any], tuple[int, ...]], ...]

#: Up to this many bytes, no file is opened.
_IN_MEMORY = 2**18


class Spool:
    """Dicts of arrays, by position, in a temporary file that goes when this object does.

    It is read, never mapped, so that the pages of arrays already used do not stay resident.
    """

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY, prefix="workbench-")  # noqa: SIM115
        weakref.finalize(self, _close, self._file)
        self._lock = threading.Lock()
        self._records: list[tuple[int, Layout]] = []
        self._layouts: dict[Layout, Layout] = {}  # so that equal layouts are one object
        self.nbytes = 0

    def append(self, arrays: Mapping[str, np.ndarray]) -> int:
        """Store arrays, and return their position."""
        plain = {
            name: np.asarray(array, str if array.dtype.hasobject else None, order="C")
            for name, array in arrays.items()
        }
        layout = tuple((name, array.dtype, array.shape) for name, array in plain.items())
        with self._lock, temporary_space():
            self._file.seek(self.nbytes)
            size = sum(self._file.write(_bytes_of(array)) for array in plain.values())
            self._file.flush()
            self._records.append((self.nbytes, self._layouts.setdefault(layout, layout)))
            self.nbytes += size
            return len(self._records) - 1

    def __len__(self) -> int:
        return len(self._records)

    def layout(self, position: int) -> Layout:
        return self._records[position][1]

    def __getitem__(self, position: int) -> dict[str, np.ndarray]:
        offset, layout = self._records[position]
        arrays = {name: np.empty(shape, dtype) for name, dtype, shape in layout}
        with self._lock:
            self._file.seek(offset)
            for array in arrays.values():
                self._file.readinto(_bytes_of(array))
        return arrays


class Shelf:
    """Remembers dicts of arrays by a key, in a spool."""

    def __init__(self) -> None:
        self._spool, self._places = Spool(), dict[Hashable, int]()

    @property
    def nbytes(self) -> int:
        return self._spool.nbytes

    def __contains__(self, key: Hashable) -> bool:
        return key in self._places

    def __getitem__(self, key: Hashable) -> dict[str, np.ndarray]:
        return self._spool[self._places[key]]

    def __setitem__(self, key: Hashable, arrays: Mapping[str, np.ndarray]) -> None:
        self._places[key] = self._spool.append(arrays)


def _bytes_of(array: np.ndarray) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def _close(file: IO[bytes]) -> None:
    with suppress(OSError):  # what a full disk did not take is not wanted
        file.close()
