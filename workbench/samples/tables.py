"""Text files with a row for each sample, as people and spreadsheets write them."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from workbench.errors import WorkbenchError

_DELIMITERS = "\t;,|"
#: A header may stand below a title, within this many rows.
_TITLE_ROWS = 10
_TOTALS = "total", "totals", "grand_total", "sum"
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Table:
    """Rows of one width. The names are empty if there is no header."""

    path: Path
    names: list[str]
    rows: list[Row]

    def column(self, index: int) -> list[str]:
        return [row.cells[index] for row in self.rows]

    def named(self, wanted: Collection[str]) -> int | None:
        """Return the column that has one of these names."""
        found = [index for index, name in enumerate(self.names) if _key(name) in wanted]
        if len(found) > 1:
            a, b = (self.names[index] for index in found[:2])
            raise WorkbenchError(f"{self.path} has the columns {a!r} and {b!r}. Keep one of them.")
        return found[0] if found else None

    def fault(self, row: Row, problem: str) -> WorkbenchError:
        return WorkbenchError(f"{self.path}, line {row.line}: {problem}")


def read_text(path: Path) -> str:
    try:
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise WorkbenchError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise WorkbenchError(f"{path} is not text in UTF-8. Save it with that encoding.")
    return text


def read_table(path: Path, known: Collection[str], spaces: bool = False) -> Table:
    """Read a table. Its header is the first row with a `known` name, or words above numbers.

    With `spaces`, columns may be parted by those too.
    """
    text = read_text(path)
    readings = [list(_rows(text, delimiter)) for delimiter in _DELIMITERS + " " * spaces]
    if not readings[0]:
        raise WorkbenchError(f"{path} is empty.")
    headed = [rows[top:] for rows in readings if (top := _header(rows, known)) is not None]
    if headed:
        header, *rows = max(headed, key=lambda rows: _fit(rows, len(rows[0].cells)))
        return _rectangular(path, header.cells, rows)
    rows = max(readings, key=lambda rows: _fit(rows, _usual_width(rows)))
    rows = [row for row in rows if not (spaces and row.cells[0].startswith("#"))]
    numeric = [any(number(cell) is not None for cell in row.cells) for row in rows[:_TITLE_ROWS]]
    if len(rows) > 1 and not rows[0].cells[0] and rows[1].cells[0]:
        numeric[0] = False  # pandas numbers its columns, and leaves its index unnamed
    top = numeric.index(True) if True in numeric else 0
    width = _usual_width(rows[top:])
    names = rows[top - 1].cells if top and len(rows[top - 1].cells) == width else [""] * width
    return _rectangular(path, names, rows[top:])


def number(cell: str) -> float | None:
    """Return the number in a cell, with a point or a comma, or a truth value as 1 or 0."""
    text = cell.lower().replace("−", "-").removeprefix("'")
    if re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", text):
        thousands = re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", text)
        return None if thousands else float(text.replace(",", "."))
    return {"true": 1.0, "false": 0.0}.get(text)


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    """Yield the rows that are not blank. Quotes that do not pair up are text, as in TSV files."""
    try:
        stream = io.StringIO(text.replace("\t", " ") if delimiter == " " else text)
        reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=True)
        rows = [(reader.line_num, cells) for cells in reader]
    except csv.Error:
        lines = enumerate(text.split("\n"), 1)
        rows = [(n, list(map(_unquoted, line.split(delimiter)))) for n, line in lines]
    for line, cells in rows:
        stripped = [cell.strip() for cell in cells]
        while stripped and not stripped[-1]:
            stripped.pop()
        if stripped and stripped[0] not in ("sep=", *(f"sep={each}" for each in _DELIMITERS)):
            yield Row(line, stripped)


def _unquoted(cell: str) -> str:
    match = _QUOTED.fullmatch(cell)
    return match[1].replace('""', '"') if match else cell


def _key(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


def _header(rows: list[Row], known: Collection[str]) -> int | None:
    """Return where the header is. Of rows that could be it, a title comes first."""
    named = [
        place
        for place, row in enumerate(rows[:_TITLE_ROWS])
        if any(_key(cell) in known for cell in row.cells)
    ]
    return max(named, key=lambda place: _fit(rows[place:], len(rows[place].cells)), default=None)


def _usual_width(rows: list[Row]) -> int:
    return max(Counter(len(row.cells) for row in rows).most_common(1), default=(1, 0))[0]


def _fit(rows: list[Row], width: int) -> tuple[bool, float]:
    """Rank a reading: several columns before one, and then by its share of whole rows."""
    share = sum(len(row.cells) == width for row in rows) / max(len(rows), 1)
    return width > 1 and share > 0.5, share


def _rectangular(path: Path, names: list[str], rows: list[Row]) -> Table:
    rows = [row for row in rows if row.cells != names]  # files that were joined repeat it
    table = Table(path, names, rows)
    if not rows:
        raise WorkbenchError(f"{path} has a header and no rows.")
    for row in rows:
        if len(row.cells) > len(names):
            raise table.fault(row, f"it has {len(row.cells)} columns, and not {len(names)}.")
        row.cells.extend([""] * (len(names) - len(row.cells)))
    return Table(path, names, rows[:-1]) if _ends_in_a_total(table) else table


def _ends_in_a_total(table: Table) -> bool:
    """Tell whether the last row is a spreadsheet's sum of the others, and is named as one."""
    if _key(table.rows[-1].cells[0]) not in _TOTALS:
        return False
    columns = ([number(cell) for cell in table.column(c)] for c in range(1, len(table.names)))
    sums = ([each for each in column if each is not None] for column in columns)
    return any(each and math.isclose(sum(each[:-1]), each[-1], rel_tol=1e-3) for each in sums)
