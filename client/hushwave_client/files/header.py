"""Where a table starts, below whatever stands above it, and what its columns are called."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median_high

from hushwave_client.files.cells import Kind, kind_of
from hushwave_client.files.errors import FileError
from hushwave_client.files.table import Table

_EMPTY = (Kind.BLANK, Kind.MISSING)


@dataclass(frozen=True)
class Column:
    position: int
    name: str
    labels: tuple[str, ...]  # the name, and what stands right above and below it, such as a unit
    cells: list[str]  # those of the first rows
    kind: Kind

    def __str__(self) -> str:
        # What was taken for a header may hold a reading.
        is_safe = kind_of(self.name) is Kind.TEXT and not re.search(r"\d[.,]\d", self.name)
        return repr(self.name[:80]) if is_safe else f"column {self.position + 1}"

    def is_called(self, pattern: str) -> bool:
        return any(re.fullmatch(pattern, _plain(label)) for label in self.labels)


@dataclass(frozen=True)
class Header:
    columns: list[Column]
    rows_above_data: int

    def column(self, name: str, option: str) -> Column:
        """Find by name, else whatever its case, spacing and punctuation, else by number."""
        found = (
            [each for each in self.columns if each.name == name]
            or [each for each in self.columns if _plain(name) and each.is_called(_plain(name))]
            or [each for each in self.columns if str(each.position + 1) == name]
        )
        if len(found) > 1:
            raise FileError(f"{option}: several columns are called {name!r}; give a number from 1")
        if not found:
            raise FileError(f"{option}: no column is called {name!r} among {listed(self.columns)}")
        return found[0]


def listed(columns: Iterable[Column]) -> str:
    names = [str(column) for column in columns]
    return ", ".join(names[:20]) + (", ..." if names[20:] else "")


def find_header(table: Table, missing: tuple[str, ...]) -> Header:
    rows = [row + [""] * (table.width - len(row)) for row in table.head]
    kinds = [[kind_of(cell, missing) for cell in row] for row in rows]
    data = _data_rows(kinds)
    first = data[0]
    used = {at for line in data for at, cell in enumerate(rows[line]) if cell}

    def columns_named(line: int) -> tuple[int, int, int]:
        named = [kinds[line][at] for at in used if rows[line][at]]
        return len(named), -named.count(Kind.NUMBER), line

    # A title is one cell, above several columns.
    above = [
        line
        for line in range(first)
        if Kind.DATE not in kinds[line]
        and {Kind.TEXT, Kind.CLOCK} & set(kinds[line])
        and len(table.head[line]) >= min(len(used), 2)
    ]
    header = max(above, key=columns_named, default=None)
    if header is None:
        width = Counter(len(table.head[line]) for line in data).most_common(1)[0][0]
        names, labels = [""] * width, []
    else:
        width, names = len(table.head[header]), rows[header]
        labels = [rows[at] for at in above if abs(at - header) == 1 and not _holds_data(kinds[at])]
    columns = [
        Column(
            at,
            names[at],
            (names[at], *(row[at] for row in labels)),
            [rows[line][at] for line in data],
            _usual_kind(kinds[line][at] for line in data),
        )
        for at in range(width)
    ]
    # Rows of units, and any other words before the first number, belong to the header.
    words = [at for at in range(first) if Kind.TEXT in kinds[at] and not _holds_data(kinds[at])]
    return Header(columns, max([-1 if header is None else header, *words]) + 1)


def _data_rows(kinds: list[list[Kind]]) -> list[int]:
    """Those with a date, or else a number, where most rows have one.

    Details above the table hold dates and numbers too, but in few cells.
    """
    places = Counter(
        (kind, at) for row in kinds for at, kind in enumerate(row) if _holds_data([kind])
    )
    if not places:
        raise FileError(
            "the file holds no readings: none of its first lines has a number set apart by "
            "a comma, semicolon, bar or tab. If they should, check --encoding"
        )
    dates = [
        key for key in places if key[0] is Kind.DATE and 2 * places[key] > max(places.values())
    ]
    kind, at = max(dates or places, key=places.__getitem__)
    filled = {
        line: len(row) - row.count(Kind.BLANK) for line, row in enumerate(kinds) if row[at] is kind
    }
    usual = median_high(filled.values())
    first = next(
        line
        for line, cells in filled.items()
        if cells >= usual or (2 * cells > usual and Kind.NUMBER in kinds[line])
    )
    return [line for line in filled if line >= first]


def _holds_data(row: list[Kind]) -> bool:
    return Kind.DATE in row or Kind.NUMBER in row


def _usual_kind(kinds: Iterable[Kind]) -> Kind:
    counts = Counter(kind for kind in kinds if kind not in _EMPTY)
    return max(counts, key=counts.__getitem__, default=Kind.BLANK)


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())
