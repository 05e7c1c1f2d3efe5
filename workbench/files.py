"""Writing files so that nothing of the user's is lost, even on a failure."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from workbench.errors import WorkbenchError

StrPath = str | os.PathLike[str]


def located(path: StrPath) -> Path:
    """Return a path that names the same file after a change of directory."""
    return Path(path).expanduser().absolute()


def named(path: StrPath) -> Path:
    """Return a path to write to, unless its name is blank."""
    if not os.fspath(path).strip() or Path(path).name.isspace():
        raise WorkbenchError(f"Cannot write {os.fspath(path)!r}: the name is blank.")
    return Path(path).expanduser()


def writable(path: StrPath, inputs: Iterable[Path] = ()) -> Path:
    """Return a path to write a file to, unless it is one of the user's inputs or cannot be one."""
    path = named(path)
    if path.exists() and any(each.exists() and path.samefile(each) for each in inputs):
        raise WorkbenchError(f"{path} is one of the inputs. Choose another name to write to.")
    if path.exists() and not path.is_file():
        what = "a folder" if path.is_dir() else "not an ordinary file"
        raise WorkbenchError(f"Cannot write {path}: it is {what}. Give the name of a file.")
    if not path.parent.is_dir():
        raise WorkbenchError(f"Cannot write {path}: there is no folder {path.parent}.")
    return path


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path to write, which takes the place of `path` if nothing goes wrong.

    A link stays a link, and its target is replaced. A file keeps its permissions.
    """
    try:
        target = Path(os.path.realpath(writable(path)))
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".workbench-") as folder:
            draft = Path(folder, target.name)
            yield draft
            inherit_access(target, draft)
            draft.replace(target)
    except OSError as error:
        raise WorkbenchError(f"Cannot write {path}: {error.strerror or error}.") from error


def inherit_access(earlier: Path, new: Path) -> None:
    """Give a new file the permissions of an earlier one, if there is one, and its owners."""
    if not earlier.exists():
        return
    status = earlier.stat()
    for owners in ((-1, status.st_gid), (status.st_uid, -1)) if hasattr(os, "chown") else ():
        with suppress(OSError):  # only root may give a file away
            os.chown(new, *owners)
    shutil.copymode(earlier, new)


@contextmanager
def temporary_space() -> Iterator[None]:
    """Put a failure to write temporary files down to their disk."""
    try:
        yield
    except OSError as error:
        where = f" in {tempfile.tempdir}" if tempfile.tempdir else ""
        raise WorkbenchError(
            f"Cannot write a temporary file{where}: {error.strerror or error}. "
            "Make room there, or point TMPDIR at another disk."
        ) from error


@contextmanager
def temporary_folder() -> Iterator[Path]:
    with temporary_space(), tempfile.TemporaryDirectory(prefix="workbench-") as folder:
        yield Path(folder)
