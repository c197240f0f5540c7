"""Find the separator of delimited text, and split its first rows."""

import csv
import io
import re
from contextlib import suppress
from itertools import islice

from hushwave_client.files.read.cells import PADDING, CellType, cell_type_of

_UNTYPED = (CellType.TEXT, CellType.BLANK)


def first_rows(text: str, separator: str, count: int) -> list[list[str]]:
    rows = []
    # Stop at a cell too long for `csv`. `TextTable.blocks` reports the cause later.
    with suppress(csv.Error):
        for row in islice(csv.reader(io.StringIO(text, newline=""), delimiter=separator), count):
            rows.append([cell.strip(PADDING) for cell in row])
    return rows


def find_separator(text: str, decimal: str | None) -> str:
    """The separator that puts the most characters into cells that are numbers or times.

    `csv.Sniffer` is no use here, since title rows above the table mislead it.
    """

    def score(separator: str) -> int:
        rows = [row for row in first_rows(text, separator, 100) if len(row) > 1]
        return sum(len(cell) for row in rows for cell in row if cell_type_of(cell) not in _UNTYPED)

    best = max("\t;|,", key=score)
    if not score(best):
        return ","
    return ";" if best == "," and _is_column_of_comma_numbers(text, decimal) else best


def _is_column_of_comma_numbers(text: str, decimal: str | None) -> bool:
    """Whether lines such as "1,5" are single numbers with a decimal comma, not two cells."""
    lines = [line.strip() for line in text.splitlines()[:100] if line.strip()]
    numbers = [bool(re.fullmatch(r"-?[\d.]+,\d+", line)) for line in lines if "," in line]
    if decimal == "comma":
        return any(numbers)
    if not all(numbers):
        return False
    # If every line has a comma and the parts before it count up, they are row numbers.
    first_parts = [int(re.sub(r"\D", "", line.partition(",")[0]) or 0) for line in lines]
    return len(numbers) < len(lines) or first_parts != sorted(set(first_parts))
