"""Labels in a CSV or text file: in the order of the samples, or beside their files' names."""

from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from workbench.errors import WorkbenchError, listed, unknown
from workbench.files import StrPath, located
from workbench.samples.tables import Table, number, read_table, read_text

#: The classes' names in the order of the model's outputs, a file of those, or a dict with numbers.
Classes = Sequence[str] | Mapping[str, int] | Mapping[int, str] | StrPath

LABEL_COLUMNS = (
    *("label", "labels", "label_id", "class", "class_id", "class_index"),
    *("target", "targets", "y"),
)
_COUNTERS = ("id", "idx", "index", "sample")


def class_numbers(classes: Classes) -> dict[str, int]:
    if isinstance(classes, str | Path):
        classes = read_text(located(classes)).strip().split("\n")
        classes = [name.strip() for name in classes]
    pairs = classes.items() if isinstance(classes, Mapping) else enumerate(classes)  # type: ignore[arg-type]
    numbers: dict[str, int] = {}
    for key, value in pairs:
        named = isinstance(key, str) and isinstance(value, int | np.integer)
        name, index = (key, value) if named else (value, key)
        if not str(index).isdecimal():
            raise WorkbenchError(
                f"Expected a name and a number in classes, not {key!r}: {value!r}."
            )
        if numbers.setdefault(str(name), int(index)) != int(index):
            numbers[str(name)] = -1  # which is a fault only if it is used
    return numbers


def class_number(name: str, numbers: Mapping[str, int], kind: str = "class") -> int:
    if name not in numbers:
        raise unknown(kind, name, numbers)
    if numbers[name] < 0:
        raise WorkbenchError(f"Two of the classes are named {name!r}. Give each its own name.")
    return numbers[name]


def read_label_file(path: Path, files: Sequence[Path] = ()) -> np.ndarray:
    """Return a file's labels. If it names the samples' `files`, they come in the order of those."""
    table = read_table(path, LABEL_COLUMNS, spaces=True)
    columns = range(len(table.names))
    if len(table.rows) == 1 and not any(table.names) and len(files) != 1:  # all on one line
        return np.concatenate([labels_in(table, column) for column in columns])
    named = table.named(LABEL_COLUMNS)
    others = [column for column in columns if column != named] if len(columns) > 1 else []
    key, order = _keyed_by(table, others, files)
    if named is not None:
        return labels_in(table, named)[order]
    left = [column for column in columns if column != key and any(table.column(column))]
    left = [c for c in left if not _names_files(table, c) and not _counts_rows(table, c)] or left
    if left == [table.named(_COUNTERS)]:
        raise WorkbenchError(f"{path} numbers the samples, but has no column headed `label`.")
    if len(left) == 1:
        return labels_in(table, left[0])[order]
    if any(table.names) or any(number(table.rows[0].cells[column]) is None for column in left):
        raise WorkbenchError(f"{path} has several columns. Head the one with the labels `label`.")
    return np.stack([labels_in(table, column) for column in left], axis=1)[order]


def labels_in(table: Table, column: int) -> np.ndarray:
    """Return a column as numbers, whole ones if they all are, or else as names."""
    cells = table.column(column)
    numbers = [number(cell) for cell in cells]
    numeric = 2 * numbers.count(None) < len(numbers)
    for row, cell, value in zip(table.rows, cells, numbers, strict=True):
        if not cell:
            raise table.fault(row, "it has no label.")
        if numeric and value is None:
            raise table.fault(row, f"the label {cell!r} is not a plain number, as the others are.")
    if not numeric:
        return np.array(cells)
    values = np.array(numbers)
    return values if np.any(values % 1) else values.astype(np.int64)


def _keyed_by(
    table: Table, columns: Sequence[int], files: Sequence[Path]
) -> tuple[int | None, list[int] | slice]:
    """Return the column that names the files, and the row for each of them."""
    for column in columns if files else ():
        keys = [PurePosixPath(cell.replace("\\", "/")).parts for cell in table.column(column)]
        rows = _rows_for(files, keys)
        if None not in rows and len(set(rows)) == len(rows):
            return column, [row for row in rows if row is not None]
        if _names_files(table, column):
            lacking = [file.name for file, row in zip(files, rows, strict=True) if row is None]
            problem = f"no row, or several, for {listed(lacking)}" if lacking else "no folders"
            raise WorkbenchError(f"{table.path} has {problem}. Name each file once, by its path.")
    counter = table.named(_COUNTERS) if len(columns) == 1 else None
    if (
        counter is not None
        and _counts_rows(table, counter, in_any_order=True)
        and not _counts_rows(table, counter)
    ):
        raise WorkbenchError(
            f"{table.path} is not sorted by {table.names[counter]!r}, so it is unclear which "
            "order the samples have. Sort it, or drop that column."
        )
    return None, slice(None)


def _rows_for(files: Sequence[Path], keys: Sequence[tuple[str, ...]]) -> list[int | None]:
    """Match by as much of the path's end as it takes, with the suffix or without."""
    rows: dict[tuple[str, ...], set[int]] = {}
    for row, key in enumerate(keys):
        for start in range(len(key)):
            rows.setdefault(key[start:], set()).add(row)

    def row_for(file: Path) -> int | None:
        for parts in (file.parts, file.with_suffix("").parts):
            found = next(filter(None, (rows.get(parts[at:]) for at in range(len(parts)))), set())
            if len(found) == 1:
                return min(found)
        return None

    return list(map(row_for, files))


def _names_files(table: Table, column: int) -> bool:
    return all(PurePosixPath(cell).suffix[1:2].isalpha() for cell in table.column(column))


def _counts_rows(table: Table, column: int, in_any_order: bool = False) -> bool:
    values = np.array([number(cell) for cell in table.column(column)], float)
    values = np.sort(values) if in_any_order else values
    return values[0] in (0, 1) and bool(np.all(np.diff(values) == 1))
