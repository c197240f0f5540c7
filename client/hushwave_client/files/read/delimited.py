"""Find the separator of delimited text, and split its first rows."""

import csv
import io
import re
from contextlib import suppress
from itertools import islice

from hushwave_client.files.read.cells import CLOCK, DATE, PADDING, UNIX_TIME, CellType, cell_type_of

_UNTYPED = (CellType.TEXT, CellType.BLANK)
# Not the end of a time and the cell after it, as in "-0600,164", "18.30,164" or "2024,164".
_COMMA_NUMBER = r"-?(0|[1-9]\d{0,2}(\.\d{3})*),\d+|(?!-1\d00,|20\d\d,)-?[1-9]\d+,\d+"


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


def is_spaced(text: str) -> bool:
    """Whether most of the first lines are a time and numbers, with only spaces between them."""

    def is_spaced_row(line: str) -> bool:
        cells = line.split()
        return (
            not re.search(r"[;|\t]", line)
            and all(re.fullmatch(_COMMA_NUMBER, cell) for cell in cells if "," in cell)
            and any(re.match(f"{DATE}|{UNIX_TIME}", cell) for cell in cells)
            and sum(cell_type_of(cell) in (CellType.NUMBER, CellType.DATE) for cell in cells) > 1
            and any(cell_type_of(cell) is CellType.NUMBER for cell in cells)
        )

    lines = text[: 2**16].splitlines()[:100]
    spaced = [at for at, line in enumerate(lines) if is_spaced_row(line)]
    if 2 * len(spaced) <= sum(bool(re.search(r"\d", line)) for line in lines):
        return False
    # Commas are separators after all, if the header has as many as the row below it.
    first = spaced[0]
    return not (first and 0 < lines[first - 1].count(",") == lines[first].count(","))


def spaces_as_tabs(text: str) -> str:
    """Put a tab between cells. "6:30 PM", "18:30 CET" and "Use (kWh)" each stay one cell."""
    text = re.sub(r"(?m)^[ #]*(?=[^\d ])|^ +| +(?=\r?$)", "", text)
    text = re.sub(r" +(?=[^ (\[])", "\t", text)
    text = re.sub(r"(?<=:\d\d)\t([AP]M|[-+]\d\d:?[03]0(?=\t)|UTC|[A-Z]{2,3}T)\b", r" \1", text)
    # A date and its time of day are one cell too, if the header has one name for both.
    lines = text[: 2**16].splitlines()
    first = next((at for at, line in enumerate(lines) if re.search(rf"\d\t{CLOCK}", line)), 0)
    if first and lines[first - 1].count("\t") < lines[first].count("\t"):
        return re.sub(rf"(?<=[-/.]\d\d)(\d\d)?\t(?={CLOCK})", r"\1 ", text)
    return text
