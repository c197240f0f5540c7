"""What a cell looks like. This only finds the header and the columns: parsing is stricter."""

import re
import unicodedata
from enum import Enum, auto

PADDING = ' \t"\x00\xa0\ufeff'
MISSING: tuple[str, ...] = ("", "?", "-", "--", "na", "n/a", "#n/a", "nan", "null", "none", "\\n")
MISSING += ("#div/0!", "#value!", "#ref!", "#num!", "#name?")  # a spreadsheet's failed formulas

CLOCK = r"\d{1,2}:\d\d"
MIDNIGHT = "[T ]00:00:00"  # what some exports add to a plain date
DATE = (
    r"(?i)^(?:\d{4}[-/.]\d\d?[-/.]\d|\d\d?[-/.]\d\d?[-/.]\d\d"
    r"|\d\d?[-/. ]+[a-z]{3,9}[-/., ]+\d\d|[a-z]{3,9}[-/. ]+\d\d?[-/., ]+\d\d)"
)


class Kind(Enum):
    BLANK = auto()
    MISSING = auto()
    NUMBER = auto()
    DATE = auto()
    CLOCK = auto()
    TEXT = auto()


# A number with a unit or a currency counts, lest another column be taken for the only number.
_NUMBER = r"(?i)[-+−–(<>~$€£ ]*[.,]?\d[\d.,'’\s]*(?:e[-+]?\d+)?\s?[^\d;|\t]{0,4}$"  # noqa: RUF001
_PATTERNS = {
    Kind.DATE: re.compile(rf"{DATE}[^;|\t]*$"),
    Kind.CLOCK: re.compile(rf"{CLOCK}[^;|\t]*$"),
    Kind.NUMBER: re.compile(rf"{_NUMBER}|[-+]?(inf|infinity|∞)$"),
}


def kind_of(cell: str, missing: tuple[str, ...] = ()) -> Kind:
    if not cell:
        return Kind.BLANK
    if cell.lower() in MISSING or cell in missing:
        return Kind.MISSING
    cell = unicodedata.normalize("NFKC", cell)
    return next((kind for kind, pattern in _PATTERNS.items() if pattern.match(cell)), Kind.TEXT)
