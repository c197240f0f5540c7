"""Text to readings, with a decimal point or a decimal comma."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hushwave_client.files.detect.header import Header
from hushwave_client.files.errors import Lines, Mask
from hushwave_client.files.normalize.builders import AmbiguousColumn
from hushwave_client.files.options import FileOptions
from hushwave_client.files.read.cells import (
    MISSING,
    Cells,
    as_mask,
    dictionary_encode,
    matches,
    trimmed,
)
from hushwave_shared.limits import MAX_MAGNITUDE

_DECIMAL_MARKS = {"point": ".", "comma": ","}
_THOUSANDS_MARKS = {"point": ",", "comma": "."}


class NumberColumn:
    """Parses a column block by block, with NaN for a missing reading. `name` is for messages."""

    def __init__(self, name: str, options: FileOptions) -> None:
        self._name = name
        self._missing = pa.array([*MISSING, *(text.lower() for text in options.missing)])
        self._column = AmbiguousColumn(
            np.float64,
            [options.decimal] if options.decimal else _DECIMAL_MARKS,
            f"{name} is not a plain number with the decimal mark of the others; correct it, "
            "or if it stands for no reading, give its text with --missing",
        )

    def add(self, cells: Cells, lines: Lines) -> None:
        texts, codes = dictionary_encode(cells)
        texts = trimmed(texts)
        texts = pc.if_else(self.is_missing(texts), "nan", texts)
        attempts = {}
        for convention in self._column.conventions:
            values, bad = _parse(texts, convention)
            attempts[convention] = values.take(codes), bad.take(codes)
        self._column.add(attempts, lines)

    def is_missing(self, cells: Cells) -> Mask:
        return as_mask(pc.is_in(pc.utf8_lower(cells), self._missing))

    def values(self, lines: Lines, usual_mark: str | None) -> NDArray[np.float64]:
        return self._column.settle(
            lines,
            f"the mark in {self._name} could set off decimals or thousands; "
            "give --decimal point or --decimal comma",
            usual_mark,
        )


def usual_decimal_mark(header: Header, separator: str) -> str | None:
    """The mark, "point" or "comma", if the first rows show it, and otherwise None.

    This decides for a column in which every number is ambiguous, as 1.234 is.
    """
    text = "\n".join(cell for column in header.columns for cell in column.cells[:100])
    shown = [
        name
        for name, mark in _DECIMAL_MARKS.items()
        if re.search(rf"(?m)^-?(?![1-9]\d?\d?.\d{{3}}$)\d+[{mark}]\d+$", text)
    ]
    if len(shown) == 1:
        return shown[0]
    # Locales that write 1.234 for a thousand do not separate cells with commas.
    return "point" if separator == "," and not re.search(r"\d,\d", text) else None


def _parse(cells: Cells, convention: str) -> tuple[NDArray[np.float64], Mask]:
    """The numbers under one decimal mark, and a mask of the cells that are invalid or too large."""
    if convention == "point":
        with suppress(pa.ArrowInvalid):  # the quick way, for plain numbers
            values = cells.cast(pa.float64()).to_numpy()
            return values, np.abs(values) > MAX_MAGNITUDE
    decimal = _DECIMAL_MARKS[convention]
    group = rf"[{_THOUSANDS_MARKS[convention]}'\x{{2019}}\pZ]"
    whole = rf"(\d+|[1-9]\d?\d?({group}\d{{3}})+)"
    number = rf"[-+−–]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?"
    good = matches(cells, rf"^(nan|{number})$")
    cells = pc.replace_substring_regex(pc.if_else(good, cells, "nan"), group, "")
    cells = pc.replace_substring_regex(pc.replace_substring(cells, decimal, "."), "[−–]", "-")
    values = cells.cast(pa.float64()).to_numpy()
    return values, ~good | (np.abs(values) > MAX_MAGNITUDE)
