"""Where a table starts, below whatever stands above it, and what its columns are called."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median_high

from hushwave_client.files.errors import FileError
from hushwave_client.files.read.cells import CellType, cell_type_of
from hushwave_client.files.read.table import TextTable

_EMPTY = (CellType.BLANK, CellType.MISSING)


@dataclass(frozen=True)
class Column:
    position: int
    name: str
    labels: tuple[str, ...]  # the name, and what stands right above and below it, such as a unit
    cells: list[str]  # those of the first rows
    cell_type: CellType

    def __str__(self) -> str:
        # A row of readings may have been mistaken for the header, and no message may quote a
        # reading. So show the name only if it is plainly text.
        is_safe = cell_type_of(self.name) is CellType.TEXT and not re.search(r"\d[.,]\d", self.name)
        return repr(self.name[:80]) if is_safe else f"column {self.position + 1}"

    def is_called(self, pattern: str) -> bool:
        """Whether a label matches `pattern`, once in lower case and without punctuation."""
        return any(re.fullmatch(pattern, _normalized(label)) for label in self.labels)


@dataclass(frozen=True)
class Header:
    columns: list[Column]
    rows_above_data: int

    def column(self, name: str, option: str) -> Column:
        """The column given to `option`: by exact name, else loose name, else number from 1."""
        found = (
            [each for each in self.columns if each.name == name]
            or [
                each
                for each in self.columns
                if _normalized(name) and each.is_called(_normalized(name))
            ]
            or [each for each in self.columns if str(each.position + 1) == name]
        )
        if len(found) > 1:
            raise FileError(f"{option}: several columns are called {name!r}; give a number from 1")
        if not found:
            raise FileError(
                f"{option}: no column is called {name!r} among {list_columns(self.columns)}"
            )
        return found[0]


def list_columns(columns: Iterable[Column]) -> str:
    names = [str(column) for column in columns]
    return ", ".join(names[:20]) + (", ..." if names[20:] else "")


def find_header(table: TextTable, missing: tuple[str, ...]) -> Header:
    """Find the header among the first rows. If there is none, the columns' names are empty."""
    rows = [row + [""] * (table.width - len(row)) for row in table.head]
    types = [[cell_type_of(cell, missing) for cell in row] for row in rows]
    data = _data_rows(types)
    first = data[0]
    used = {at for line in data for at, cell in enumerate(rows[line]) if cell}

    def header_score(line: int) -> tuple[int, int, int]:
        # Prefer the row that names most columns, then has fewest numbers, then is lowest.
        named = [types[line][at] for at in used if rows[line][at]]
        return len(named), -named.count(CellType.NUMBER), line

    # The rows that could be the header. A lone cell above several columns is a title.
    above = [
        line
        for line in range(first)
        if CellType.DATE not in types[line]
        and {CellType.TEXT, CellType.CLOCK} & set(types[line])
        and len(table.head[line]) >= min(len(used), 2)
    ]
    header = max(above, key=header_score, default=None)
    if header is None:
        width = Counter(len(table.head[line]) for line in data).most_common(1)[0][0]
        names, labels = [""] * width, []
    else:
        width, names = len(table.head[header]), rows[header]
        labels = [rows[at] for at in above if abs(at - header) == 1 and not _holds_data(types[at])]
    columns = [
        Column(
            at,
            names[at],
            (names[at], *(row[at] for row in labels)),
            [rows[line][at] for line in data],
            _usual_type(types[line][at] for line in data),
        )
        for at in range(width)
    ]
    # Rows of units, and any other words before the first number, belong to the header.
    text_rows = [
        at for at in range(first) if CellType.TEXT in types[at] and not _holds_data(types[at])
    ]
    return Header(columns, max([-1 if header is None else header, *text_rows]) + 1)


def _data_rows(types: list[list[CellType]]) -> list[int]:
    """The positions of the rows that hold data, given the type of each cell.

    Account details above the table hold dates and numbers too. They fill fewer cells, so the data
    start at the first row that is about as full as the usual one.
    """
    counts = Counter(
        (cell_type, at)
        for row in types
        for at, cell_type in enumerate(row)
        if _holds_data([cell_type])
    )
    if not counts:
        raise FileError(
            "the file holds no readings: none of its first lines has a number set apart by "
            "a comma, semicolon, bar or tab. If they should, check --encoding"
        )
    # Go by the column with most dates or, if dates are rare, by the one with most numbers.
    dates = [
        key for key in counts if key[0] is CellType.DATE and 2 * counts[key] > max(counts.values())
    ]
    cell_type, at = max(dates or counts, key=counts.__getitem__)
    filled = {
        line: len(row) - row.count(CellType.BLANK)
        for line, row in enumerate(types)
        if row[at] is cell_type
    }
    usual_filled = median_high(filled.values())
    first = next(
        line
        for line, cells in filled.items()
        if cells >= usual_filled or (2 * cells > usual_filled and CellType.NUMBER in types[line])
    )
    return [line for line in filled if line >= first]


def _holds_data(row: list[CellType]) -> bool:
    return CellType.DATE in row or CellType.NUMBER in row


def _usual_type(types: Iterable[CellType]) -> CellType:
    counts = Counter(cell_type for cell_type in types if cell_type not in _EMPTY)
    return max(counts, key=counts.__getitem__, default=CellType.BLANK)


def _normalized(name: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())
