"""Text to times as written: in UTC where the text has a zone, and otherwise local."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hushwave_client.files.errors import Lines, Mask
from hushwave_client.files.normalize.builders import AmbiguousColumn, ArrayBuilder
from hushwave_client.files.read.cells import (
    CLOCK,
    DATE,
    MIDNIGHT,
    Cells,
    as_mask,
    dictionary_encode,
    matches,
)
from hushwave_shared.clock import Instants

_UNMISTAKABLE = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d")
_DATE_FORMATS = {
    "day": (*_UNMISTAKABLE, "%d %m %Y", "%d %m %y", "%d %b %y", "%b %d %y"),
    "month": (*_UNMISTAKABLE, "%m %d %Y", "%m %d %y", "%d %b %y", "%b %d %y"),
    "year": (*_UNMISTAKABLE, "%y %m %d", "%y %b %d"),
}
_DATE_AND_CLOCK = rf"(?s)^(?P<date>.*?)(?:(?:{MIDNIGHT})?[T\s,_]+(?P<clock>{CLOCK}.*))?$"
_CLOCK_RANGE = rf"({CLOCK}(?::\d\d)?) ?[-–] ?({CLOCK}(?::\d\d)?)$"
# Seconds or milliseconds, from 2001 to 2033. Other numbers could be anything.
_UNIX_TIME = r"^1\d{9}(\d{3}|\.\d+)?$"
_ISO_TYPES = [pa.timestamp(unit, zone) for unit in ("us", "ns") for zone in (None, "UTC")]
_INVALID_CLOCK = np.timedelta64("NaT", "us")


class TimeColumn:
    """Parses a column block by block. `examples` are its first cells, which show their form."""

    def __init__(self, date_order: str | None, examples: list[str]) -> None:
        self._column = AmbiguousColumn(
            "M8[us]",
            [date_order] if date_order else _DATE_FORMATS,
            "the time does not exist, or is in no known form, or has day and month in another "
            "order than the rest; write it like 2024-01-31 18:00, not as a day's number",
        )
        self._zoned = ArrayBuilder(np.bool_)
        self._has_ranges = _are_ranges(examples)

    def add(self, cells: Cells, lines: Lines) -> None:
        if self._has_ranges:
            cells = pc.replace_substring_regex(cells, _CLOCK_RANGE, r"\1")
        orders = list(self._column.conventions)
        if standard := _iso_or_unix_times(cells):
            instants, is_utc = standard
            times = dict.fromkeys(orders, instants)
            has_zone = np.full(len(cells), is_utc)
        else:
            times, has_zone = _written_times(cells, orders)
        self._column.add({key: (each, np.isnat(each)) for key, each in times.items()}, lines)
        self._zoned.add(has_zone)

    def times(self, lines: Lines) -> tuple[Instants, Mask]:
        """Every time, and whether it is in UTC already."""
        flags = " or ".join(f"--{order}-first" for order in self._column.conventions)
        ambiguous = f"the dates can be read in more than one order; give {flags}"
        return self._column.settle(lines, ambiguous), self._zoned.finish()


def looks_like_time(cells: Cells) -> Mask:
    """Whether each cell is meant as a time, be it a valid one or not."""
    starts_with_digit = as_mask(pc.and_(pc.greater_equal(cells, "0"), pc.less(cells, ":")))
    return (
        starts_with_digit
        if starts_with_digit.all()
        else starts_with_digit | matches(cells, rf"{DATE}|^-\d")
    )


def _are_ranges(examples: list[str]) -> bool:
    """Whether cells like "05:00-06:00" are ranges, rather than times with an offset from UTC.

    A file has at most two offsets, for summer and winter, whereas ranges have many ends.
    """
    found = [each for text in examples if (each := re.search(_CLOCK_RANGE, text))]
    ends = {each[2] for each in found}
    bare_starts = {each[1] for each in found if each.start() == 0}  # with no date before them
    return len(ends) > 2 or 0 < len(ends) == len(bare_starts)


def _iso_or_unix_times(cells: Cells) -> tuple[Instants, bool] | None:
    """The fast path for a block all in ISO 8601 or Unix time: its times, and if they are UTC."""
    for arrow_type in _ISO_TYPES:
        with suppress(pa.ArrowInvalid):
            cells[:1].cast(arrow_type)  # try one first: failing on a block is slow
            return cells.cast(arrow_type).to_numpy().astype("M8[us]"), arrow_type.tz is not None
    if matches(cells, _UNIX_TIME).all():
        numbers = cells.cast(pa.float64()).to_numpy()
        return np.rint(numbers * np.where(numbers < 1e10, 1e6, 1e3)).astype("M8[us]"), True
    return None


def _written_times(cells: Cells, orders: list[str]) -> tuple[dict[str, Instants], Mask]:
    """The times under each date order (NaT where invalid), and which of them have a zone.

    Dates and times of day repeat, so each distinct one is parsed once.
    """
    texts, rows = dictionary_encode(cells)
    parts = pc.extract_regex(texts, _DATE_AND_CLOCK)
    dates, date_of_text = dictionary_encode(parts.field("date"))
    clocks, clock_of_text = dictionary_encode(parts.field("clock"))
    since_midnight, has_zone = zip(*map(_parse_clock, clocks.to_pylist()), strict=True)
    offsets = np.array(since_midnight, "m8[us]")[clock_of_text]
    times = {}
    for order in orders:
        days = np.array([_parse_date(text, order) for text in dates.to_pylist()], "M8[D]")
        times[order] = (days[date_of_text] + offsets)[rows]
    return times, np.array(has_zone)[clock_of_text][rows]


@lru_cache(maxsize=2**14)
def _parse_date(text: str, order: str) -> date | None:
    words = re.sub(r"[-/.,\s]+", " ", re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", text)).strip()
    for form in _DATE_FORMATS[order]:
        with suppress(ValueError):
            return datetime.strptime(words, form).date()
    return None


@lru_cache(maxsize=2**17)
def _parse_clock(text: str) -> tuple[timedelta | np.timedelta64, bool]:
    """The time since midnight, less any offset, and whether there is a zone."""
    text = re.sub(r"(UTC|GMT)(?=[-+])|\s", "", text.upper())
    text = re.sub(r"^(?=\d:)", "0", re.sub(r"UTC|GMT", "Z", text)) or "00:00"
    hours, rest = int(text[:2]), text[2:]
    if half := re.search("[AP]M", rest):
        if not 1 <= hours <= 12:
            return _INVALID_CLOCK, False
        hours, rest = hours % 12 + 12 * (half[0] == "PM"), rest.replace(half[0], "")
    with suppress(ValueError):
        clock = time.fromisoformat(f"00{rest}")
        if hours < 24 or (hours == 24 and clock.replace(tzinfo=None) == time()):
            moment = datetime.combine(date(2000, 1, 1), clock, clock.tzinfo or UTC)
            since = moment - datetime(2000, 1, 1, tzinfo=UTC) + timedelta(hours=hours)
            return since, clock.tzinfo is not None
    return _INVALID_CLOCK, False
