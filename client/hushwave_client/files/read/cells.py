"""What a cell looks like, and operations on a column of cells.

The patterns here serve only to find the header and the columns. Parsing is stricter.
"""

import re
import unicodedata
from enum import Enum, auto
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hushwave_client.files.errors import Mask

Cells: TypeAlias = pa.StringArray

PADDING = ' \t"\x00\xa0\ufeff'
MISSING: tuple[str, ...] = ("", "?", "-", "--", "na", "n/a", "#n/a", "nan", "null", "none", "\\n")
MISSING += ("unavailable", "unknown")  # Home Assistant's
MISSING += ("#div/0!", "#value!", "#ref!", "#num!", "#name?")  # a spreadsheet's failed formulas

CLOCK = r"\d{1,2}:\d\d"
HOUR_RANGE = r"([0-2]?\d) ?[-–] ?([0-2]?\d)"
MIDNIGHT = "[T ]00:00:00"  # what some exports add to a plain date
# In English, German, Dutch and French. Any word would not do: "Total 31/01/2024" is no time.
WEEKDAY = (
    r"(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?|mo|di|mi|do|fr|sa|so"
    r"|(?:mon|diens|donners|frei|sams|sonn)tag|[a-z]{3,6}dag|mittwoch|ma|wo|vr|za|zo"
    r"|(?:lun|mar|mercre|jeu|vendre|same)di|dimanche)"
    r"\.?,? "
)
DATE = (
    rf"(?i)^(?:{WEEKDAY})?"
    r"(?:\d{4}[-/.]\d\d?[-/.]\d|\d\d?[-/.]\d\d?[-/.]\d\d"
    r"|\d\d?[-/. ]+[a-z]{3,9}[-/., ]+\d\d|[a-z]{3,9}[-/. ]+\d\d?[-/., ]+\d\d)"
)
OBIS_CODE = r"(\d+-\d+:)?\d\d?\.\d\d?\.\d(\*255)?"  # what a meter measures, as in 1-0:1.8.0
# Seconds or milliseconds, from 2001 to 2033. Other numbers could be anything.
UNIX_TIME = r"^1\d{9}(\d{3}|\.\d+)?$"


class CellType(Enum):
    BLANK = auto()
    MISSING = auto()
    NUMBER = auto()
    DATE = auto()
    CLOCK = auto()
    TEXT = auto()


# Loose on purpose, to include "$0.30" and "7 kWh". If a column of those counted as
# text, and another column would be taken for the readings.
_NUMBER = r"(?i)[-+−–(<>~$€£ ]*[.,]?\d[\d.,'’\s]*(?:e[-+]?\d+)?\s?[^\d;|\t]{0,4}$"  # noqa: RUF001
_PATTERNS = {
    CellType.DATE: re.compile(rf"{DATE}[^;|\t]*$"),
    CellType.CLOCK: re.compile(rf"{CLOCK}[^;|\t]*$"),
    CellType.NUMBER: re.compile(rf"{_NUMBER}|[-+]?(inf|infinity|∞)$"),
}


def cell_type_of(cell: str, missing: tuple[str, ...] = ()) -> CellType:
    """What a trimmed cell appears to hold. `missing` is further text that means no reading."""
    if not cell:
        return CellType.BLANK
    if cell.lower() in MISSING or cell in missing:
        return CellType.MISSING
    cell = unicodedata.normalize("NFKC", cell)
    if is_hour_range(cell):
        return CellType.CLOCK
    return next(
        (cell_type for cell_type, pattern in _PATTERNS.items() if pattern.match(cell)),
        CellType.TEXT,
    )


def is_hour_range(cell: str) -> bool:
    """Whether a cell is like "07-08"."""
    hours = re.fullmatch(HOUR_RANGE, cell)
    return hours is not None and (int(hours[2]) - int(hours[1])) % 24 == 1


def trimmed(cells: Cells) -> Cells:
    return pc.utf8_trim(cells, PADDING)


def dictionary_encode(cells: Cells) -> tuple[Cells, NDArray[np.int32]]:
    """The distinct cells, and each cell's position among them: a, b, a gives [a, b], [0, 1, 0]."""
    encoded = cells.dictionary_encode()
    return encoded.dictionary, encoded.indices.to_numpy()


def as_mask(flags: pa.BooleanArray) -> Mask:
    return np.asarray(flags.to_numpy(zero_copy_only=False))


def matches(cells: Cells, pattern: str) -> Mask:
    return as_mask(pc.match_substring_regex(cells, pattern))
