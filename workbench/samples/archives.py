"""NumPy's files, read a few rows at a time and never unpickled."""

import math
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from workbench.errors import WorkbenchError

SUFFIXES = (".npy", ".npz")
BLOCK_BYTES = 1 << 18


class StoredArray:
    """An array in an open .npy stream. It can be read once: whole, or row by row."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        with _reading():
            if np.lib.format.read_magic(stream) == (1, 0):
                header = np.lib.format.read_array_header_1_0(stream)
            else:
                header = np.lib.format.read_array_header_2_0(stream)
        self._shape, self._fortran_order, self._dtype = header

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape. Objects are refused here, so that an array nobody uses may hold them."""
        if self._dtype.hasobject:
            raise WorkbenchError(
                "it holds pickled Python objects, which are never loaded. Save plain arrays, "
                "with one file for each feed if their sizes vary."
            )
        return self._shape

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self._dtype.itemsize

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self._read(self.shape[::-1]).T if self._fortran_order else self._read(self.shape)

    def __iter__(self) -> Iterator[np.ndarray]:
        if self._fortran_order:
            yield from np.asarray(self)
            return
        count, *row = self.shape
        step = max(1, BLOCK_BYTES // max(1, math.prod(row) * self._dtype.itemsize))
        for start in range(0, count, step):
            yield from self._read((min(step, count - start), *row))

    def _read(self, shape: tuple[int, ...]) -> np.ndarray:
        with _reading():
            content = self._stream.read(math.prod(shape) * self._dtype.itemsize)
            if len(content) < math.prod(shape) * self._dtype.itemsize:
                raise EOFError("it ends early")
            return np.frombuffer(content, self._dtype).reshape(shape)


def contents(path: Path) -> Iterator[StoredArray | dict[str, StoredArray]]:
    """Yield an .npz file's arrays by name, or each array that was saved to an .npy file in turn."""
    with ExitStack() as stack:
        with _reading():
            file = stack.enter_context(path.open("rb"))
            end = path.stat().st_size
        if path.suffix.lower() == ".npz":
            with _reading():
                archive = stack.enter_context(zipfile.ZipFile(file))
                arrays = {
                    name.removesuffix(".npy"): StoredArray(stack.enter_context(archive.open(name)))
                    for name in archive.namelist()
                }
            yield arrays
            return
        while True:
            array = StoredArray(file)
            after = file.tell() + array.nbytes
            yield array
            if file.seek(after) >= end:
                return


def files_in(folder: Path, pattern: str = "*") -> list[Path]:
    """Return the files that are not hidden, in a person's order: 2 comes before 10."""

    def order(path: Path) -> list[Any]:
        parts = re.split(r"([0-9]+)", path.relative_to(folder).as_posix())
        return [[int(part) if i % 2 else part for i, part in enumerate(parts)], parts]

    visible = (
        path
        for path in folder.glob(pattern)
        if path.is_file() and not any(map(is_hidden, path.relative_to(folder).parts))
    )
    return sorted(visible, key=order)


def is_hidden(name: str) -> bool:
    """Tell what an operating system or a tool left in a folder from what a person put there."""
    return name.startswith(".") or name in ("__MACOSX", "Thumbs.db", "desktop.ini")


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WorkbenchError(f"cannot read it: {error.strerror or error}.") from error
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise WorkbenchError(f"it is damaged, or not an .npy or .npz file ({error}).") from error
