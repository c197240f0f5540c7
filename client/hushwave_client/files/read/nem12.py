"""NEM12, the interval data format of Australia's electricity market."""

import csv
import re
from collections.abc import Iterator
from typing import Any

from hushwave_client.files.errors import FileError
from hushwave_client.files.options import FileOptions
from hushwave_client.files.read.cells import MISSING
from hushwave_client.files.read.records import as_csv
from hushwave_client.files.read.text import decoded

# The header record or, as some retailers leave that out, a meter's. A spreadsheet may have saved
# the file with another separator.
NEM12_START = r'\b(?:100"?([,;\t]) ?"?NEM12|200([,;\t])\w{10}[,;\t].*\s+300[,;\t]\d{8})'

_MARKET_OFFSET = "+10:00"  # in every state, all year
_MINUTES_IN_DAY = 1440
_FIELDS_AFTER_QUALITY = 4
_VALUE = re.compile(r"-?(?=\.?[0-9])[0-9]*(\.[0-9]*)?([eE][-+]?[0-9]+)?")


def nem12_as_csv(content: bytes, options: FileOptions) -> bytes:
    """A row for each interval of each meter's channels, such as E1 for use and B1 for export."""
    from nemreader.nem_reader import parse_nem12_rows  # slow to import, and seldom needed

    text = decoded(content, options.encoding)
    start = re.search(NEM12_START, text)
    if start is None:
        raise FileError("this NEM12 file is in another encoding than --encoding names")
    above = text.count("\n", 0, start.start())
    lines = [""] * above + text.removeprefix("\ufeff").splitlines()[above:]
    records = csv.reader(lines, delimiter=start[1] or start[2], skipinitialspace=True)
    try:
        meters = parse_nem12_rows(_checked(records)).readings
    except (ValueError, csv.Error) as error:
        line = re.search(r"line \d+", str(error))
        raise FileError(f"{line[0] + ': ' if line else ''}a NEM12 record is damaged") from None
    return as_csv(_rows(meters), len(content))


def _checked(records: Iterator[list[str]]) -> Iterator[list[str]]:
    """nemreader would skip a short day or a bad value, and cut a long day, in silence."""
    intervals = 0
    for line, record in enumerate(records, 1):
        kind = record[0].strip() if record else ""
        if kind == "200":
            minutes = int(record[8]) if record[8:] and record[8].isdecimal() else 0
            intervals = _MINUTES_IN_DAY // minutes if minutes else 0
        elif kind == "300":
            quality = "".join(record[2 + intervals : 3 + intervals])
            is_whole = quality[:1].isalpha() and not record[1 + intervals][:1].isalpha()
            if not intervals or not is_whole:
                raise FileError(
                    f"line {line}: this NEM12 day does not hold the intervals that "
                    "a 200 record above it announces"
                )
            values = [cell.strip() for cell in record[2 : 2 + intervals]]
            if not all(_VALUE.fullmatch(cell) or cell.lower() in MISSING for cell in values):
                raise FileError(f"line {line}: a value in this NEM12 day is not a plain number")
            record = record + [""] * _FIELDS_AFTER_QUALITY  # retailers leave them off
        yield record if kind not in ("", "100") else []


def _rows(meters: dict[str, dict[str, list[Any]]]) -> Iterator[tuple[object, ...]]:
    yield "meter", "channel", "start", "end", "value", "unit", "quality"
    for meter, channels in meters.items():
        for channel, readings in channels.items():
            for each in readings:
                start, end = (f"{time}{_MARKET_OFFSET}" for time in (each.t_start, each.t_end))
                quality = "missing" if each.quality_method.startswith("N") else "valid"
                yield meter, channel, start, end, each.read_value, each.uom, quality
