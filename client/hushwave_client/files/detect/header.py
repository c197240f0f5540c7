"""Where a table starts, below whatever stands above it, and what its columns are called."""

import re
import shlex
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_high

from hushwave_client.files.errors import FileError
from hushwave_client.files.read.cells import OBIS_CODE, CellType, cell_type_of
from hushwave_client.files.read.table import TextTable

_EMPTY = (CellType.BLANK, CellType.MISSING)
_MOST_TITLE_LINES = 30


@dataclass(frozen=True, eq=False)
class Column:
    position: int
    name: str
    labels: tuple[str, ...]  # the name, and what stands right above and below it, such as a unit
    cells: list[str]  # those of the first rows
    cell_type: CellType

    title: str  # the first label that no other column has, or else the name

    def __str__(self) -> str:
        return repr(self.title[:80]) if is_safe_to_quote(self.title) else f"column {self.number}"

    @property
    def number(self) -> int:
        return self.position + 1

    def is_called(self, pattern: str) -> bool:
        """Whether a label matches `pattern`, once in lower case and without punctuation."""
        return any(re.fullmatch(pattern, _normalized(label)) for label in self.labels)


@dataclass(frozen=True)
class Header:
    columns: list[Column]
    rows_above_data: int
    preamble: list[str]  # the lines above the header, with tabs between their cells

    def column(self, name: str, option: str) -> Column:
        """The column given to `option`: by exact name, else loose name, else number from 1."""
        found = (
            [each for each in self.columns if each.name == name]
            or [
                each
                for each in self.columns
                if _normalized(name) and each.is_called(_normalized(name))
            ]
            or [each for each in self.columns if str(each.number) == name]
        )
        if len(found) > 1:
            raise FileError(f"{option}: several columns are called {name!r}; give a number from 1")
        if not found:
            raise FileError(
                f"{option}: no column is called {name!r} among {list_columns(self.columns)}"
            )
        return found[0]


def is_safe_to_quote(text: str) -> bool:
    """Whether text is plainly no reading. A row of them may have been mistaken for the header."""
    without_codes = re.sub(r"\b\d\d?\.\d\d?\.\d\d?\b|[A-Za-z]\d\.\d\b", "", text)  # 1.8.0, PM2.5
    return (
        cell_type_of(text) is CellType.TEXT
        and text.isprintable()
        and not re.search(r"\d[.,]\d", without_codes)
    )


def list_columns(columns: Iterable[Column]) -> str:
    """By name and number: "'Low' (2), 'High' (3)"."""
    names = [
        f"{column} ({column.number})" if is_safe_to_quote(column.title) else str(column)
        for column in columns
    ]
    return ", ".join(names[:20]) + (", ..." if names[20:] else "")


def paste(option: str, *columns: Column) -> str:
    """An option for each column, as it can be pasted into any shell."""
    return " ".join(f"{option} {_as_argument(column)}" for column in columns)


def paste_where(column: Column, relation: str, text: str) -> str:
    """A --where option. `text` is a cell's, and is shown only if it is a word or a short code."""
    is_code = re.fullmatch(rf"\*|[0-9]{{0,4}}|{OBIS_CODE}", text)
    shown = text[:80] if is_code or (is_safe_to_quote(text) and not text[0].isdigit()) else "TEXT"
    return f"--where {shlex.quote(f'{_as_argument(column)}{relation}{shown}')}"


def _as_argument(column: Column) -> str:
    is_plain = re.fullmatch(r"[A-Za-z]\w*", column.title) and column.title == column.name
    return column.name if is_plain else str(column.number)


def find_header(table: TextTable, missing: tuple[str, ...]) -> Header:
    """Find the header among the first rows. If there is none, the columns' names are empty."""
    rows = [row + [""] * (table.width - len(row)) for row in table.head]
    types = [[cell_type_of(cell, missing) for cell in row] for row in rows]
    _refuse_times_across(types)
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
        beside = [header - 1, header + 1]
        if len(set(names[:width])) < width:  # units, say, with the names further up
            beside += [header - 2, header - 3]
        labels = [rows[at] for at in beside if at in above and not _holds_data(types[at])]
    distinct = [row for row in (names, *labels) if len(set(row) - {""}) == sum(map(bool, row))]
    columns = [
        Column(
            at,
            names[at],
            (names[at], *(row[at] for row in labels)),
            [rows[line][at] for line in data],
            _usual_type(types[line][at] for line in data),
            next((row[at] for row in distinct if row[at]), names[at]),
        )
        for at in range(width)
    ]
    if not any(column.cell_type is CellType.DATE for column in columns):
        _refuse_dates_on_own_lines(types, columns, first)
    # Rows of units, and any other words before the first number, belong to the header.
    text_rows = [
        at for at in range(first) if CellType.TEXT in types[at] and not _holds_data(types[at])
    ]
    rows_above_data = max([-1 if header is None else header, *text_rows]) + 1
    preamble = ["\t".join(filter(None, rows[at])) for at in range(rows_above_data) if at != header]
    return Header(columns, rows_above_data, preamble)


def _refuse_times_across(types: list[list[CellType]]) -> None:
    for line, (row, below) in enumerate(pairwise(types[:_MOST_TITLE_LINES]), 1):
        pairs = list(zip(row, below, strict=True))
        if pairs.count((CellType.DATE, CellType.NUMBER)) >= 3:
            raise FileError(
                f"line {line}: the dates run across the header; "
                "turn the table so that they run down a column"
            )


def _refuse_dates_on_own_lines(
    types: list[list[CellType]], columns: list[Column], first: int
) -> None:
    if any(column.cell_type is CellType.CLOCK for column in columns):
        for line, row in enumerate(types, 1):
            if line >= first and CellType.DATE in row and CellType.NUMBER not in row:
                raise FileError(
                    f"line {line}: the date stands on a line of its own, above its times; "
                    "copy it into a column beside each of them"
                )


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
            "a comma, semicolon, bar, tab or space. If they should, check --encoding"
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
