"""Text to times as written: in UTC where the text has a zone, and otherwise local."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta, timezone
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hushwave_client.files.detect.zone_names import Zone, offset_of, offsets_in
from hushwave_client.files.errors import Lines, Mask, refuse
from hushwave_client.files.normalize.builders import AmbiguousColumn, ArrayBuilder
from hushwave_client.files.read.cells import (
    CLOCK,
    DATE,
    HOUR_RANGE,
    MIDNIGHT,
    UNIX_TIME,
    WEEKDAY,
    Cells,
    as_mask,
    dictionary_encode,
    is_hour_range,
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
_UNTIL = r"(?:\s+(?:-|to|bis|tot|t/m|à|au|a|al|till?|do)\s+|\s*[–—~]\s*)"
# "18:00-18:30", "31.01.2024 18:00 to 31.01.2024 18:30" or ISO 8601's "start/end".
_RANGE = (
    rf"(?i)^(?P<start>.*?{CLOCK}.*?|.{{8,10}})(?:{_UNTIL}|[-/])"
    rf"(?P<end>{CLOCK}(?::\d\d)?(?: ?[AP]M)?|\d{{1,4}}[-/.]\d\d?[-/.]\d\d.*?"
    rf"|(?:\d\d? [a-z]{{3,9}}|[a-z]{{3,9}} \d\d?,?) \d{{4}}.*?)"
    r"(?P<zone> \(?[A-Z]{3,4}\)?)?$"
)
_ABBREVIATION = r"(?<![A-Z])\(?([A-Z]{2,3}T|MES?Z|UTC)\)?$"
_CLOCKS_WITHOUT_COLON = {
    r"^(20\d{6})[T ]?(\d\d)(\d\d)(00)?$": r"\1 \2:\3",  # 202401311830
    r"(\d{4} \d\d?)[.h](\d\d)$": r"\1:\2",  # 31.1.2024 18.30
}
# A time of day in any form. ISO 8601 allows the hour alone.
_ANY_CLOCK = "|".join([CLOCK, r"-\d\d[T ]\d\d$", *_CLOCKS_WITHOUT_COLON])
_ISO_TYPES = [pa.timestamp(unit, zone) for unit in ("us", "ns") for zone in (None, "UTC")]
_INVALID_CLOCK = np.timedelta64("NaT", "us")


@dataclass
class WrittenForms:
    """How the times are written, where that is evidence of what they mean."""

    has_hour_24: bool = False
    has_hour_0: bool = False
    is_all_utc: bool = False
    dates_alone: list[Lines] = field(default_factory=list)  # by block: those with no time of day
    # The first row's time and the last's, each with the offset from UTC that is written with it.
    outermost: list[tuple[Instants, timedelta]] = field(default_factory=list)

    def offsets_at_ends(
        self, zone: Zone | None, first: Instants, last: Instants
    ) -> list[tuple[np.timedelta64, np.timedelta64]]:
        """What makes the earliest and latest times local: as written, and in `zone` if in UTC."""
        ordered = sorted(self.outermost)
        offsets = [(ordered[0][1], ordered[-1][1])]
        if self.is_all_utc and isinstance(zone, str):
            early, late = offsets_in(zone, np.array([first, last])).tolist()
            offsets.append((early, late))
        return [(np.timedelta64(early), np.timedelta64(late)) for early, late in offsets]


class TimeColumn:
    """Parses a column block by block. `examples` are its first cells, which show their form.

    `zone` says what an abbreviation such as CST means, where it has several meanings.
    """

    def __init__(self, date_order: str | None, examples: list[str], zone: str | None) -> None:
        self._column = AmbiguousColumn(
            "M8[us]",
            [date_order] if date_order else _DATE_FORMATS,
            "the time does not exist, or is in no known form, or has day and month in another "
            "order than the rest; write it like 2024-01-31 18:00, not as a day's number",
        )
        self._zoned = ArrayBuilder(np.bool_)
        self._lengths = ArrayBuilder("m8[us]")
        self._has_hour_ranges = any(map(is_hour_range, examples))
        self._has_ranges = self._has_hour_ranges or _are_ranges(
            [text for text in examples if len(text) < 100]
        )
        is_american = any(re.search(r"CDT|[AP]M CST", text) for text in examples)
        self._zone = "America/Chicago" if is_american else zone
        self.forms = WrittenForms()

    def add(self, cells: Cells, ends: Cells | None, lines: Lines) -> None:
        """Add the times of a block and, if the file has them apart, the ends of its intervals."""
        if self._has_hour_ranges:
            cells = pc.replace_substring_regex(cells, f" {HOUR_RANGE}$", r" \1:00-\2:00")
        if self._has_ranges:
            cells, ends = _split_ranges(pc.replace_substring(cells, "\xa0", " "))
        times, has_zone, clocks = self._parse(cells)
        self._refuse_unknown_zones(cells, clocks, lines)
        self._column.add({key: (each, np.isnat(each)) for key, each in times.items()}, lines)
        self._zoned.add(has_zone)
        self.forms.has_hour_24 |= any(clock.startswith("24:") for clock in clocks)
        self.forms.has_hour_0 |= any(re.match("0?0:00(?!:0?[1-9])", clock) for clock in clocks)
        known = times[next(iter(self._column.conventions))]
        at_midnight = np.flatnonzero((known == known.astype("M8[D]")) & ~has_zone)
        has_clock = matches(cells.take(at_midnight), _ANY_CLOCK)
        self.forms.dates_alone.append(lines[at_midnight[~has_clock]])
        outermost = [(known[at], self._offset(cells[at].as_py())) for at in (0, -1)]
        self.forms.outermost = (self.forms.outermost or outermost)[:1] + outermost[1:]
        if ends is not None:
            self._lengths.add(_lengths(times, self._parse(ends)[0]))

    def finish(self, lines: Lines) -> tuple[Instants, Mask, NDArray[np.timedelta64] | None]:
        """Every time, whether it is in UTC already, and the lengths if the file gives ends."""
        flags = " or ".join(f"--{order}-first" for order in self._column.conventions)
        ambiguous = f"the dates can be read in more than one order; give {flags}"
        lengths = self._lengths.finish() if self._lengths.size else None
        has_zone = self._zoned.finish()
        is_shifted = any(offset for _, offset in self.forms.outermost)
        self.forms.is_all_utc = bool(has_zone.all()) and not is_shifted
        return self._column.settle(lines, ambiguous), has_zone, lengths

    def _parse(self, cells: Cells) -> tuple[dict[str, Instants], Mask, list[str]]:
        """The times under each date order (NaT where invalid), which of them have a zone, and
        the distinct times of day. Dates and times of day repeat, so each is parsed once.
        """
        orders = list(self._column.conventions)
        if standard := _iso_or_unix_times(cells):
            return dict.fromkeys(orders, standard[0]), np.full(len(cells), standard[1]), []
        texts, rows = dictionary_encode(cells)
        for form, with_colon in _CLOCKS_WITHOUT_COLON.items():
            texts = pc.replace_substring_regex(texts, form, with_colon)
        parts = pc.extract_regex(texts, _DATE_AND_CLOCK)
        dates, date_of_text = dictionary_encode(parts.field("date"))
        distinct_clocks, clock_of_text = dictionary_encode(parts.field("clock"))
        clocks = distinct_clocks.to_pylist()
        since_midnight, zones = zip(*(_parse_clock(c, self._zone) for c in clocks), strict=True)
        offsets = np.array(since_midnight, "m8[us]")[clock_of_text]
        times = {}
        for order in orders:
            days = np.array([_parse_date(text, order) for text in dates.to_pylist()], "M8[D]")
            times[order] = (days[date_of_text] + offsets)[rows]
        has_zone = np.array([offset is not None for offset in zones])
        return times, has_zone[clock_of_text][rows], clocks

    def _offset(self, text: str) -> timedelta:
        parts = re.match(_DATE_AND_CLOCK, text)
        return _parse_clock((parts and parts["clock"]) or "", self._zone)[1] or timedelta()

    def _refuse_unknown_zones(self, cells: Cells, clocks: list[str], lines: Lines) -> None:
        for name in {found[1] for clock in clocks if (found := re.search(_ABBREVIATION, clock))}:
            if name != "UTC" and offset_of(name, self._zone) is None:
                problem = f"{name} could be several zones; give the one meant with --timezone"
                refuse(lines, matches(cells, name), problem)


def is_zoned(text: str) -> bool:
    """Whether a time is written with its zone or offset."""
    return bool(re.search(rf"{CLOCK}.*([-+]\d\d|Z|[A-Z]{{3}})|{UNIX_TIME}", text))


def looks_like_time(cells: Cells) -> Mask:
    """Whether each cell is meant as a time, be it a valid one or not."""
    starts_with_digit = as_mask(pc.and_(pc.greater_equal(cells, "0"), pc.less(cells, ":")))
    return (
        starts_with_digit
        if starts_with_digit.all()
        else starts_with_digit | matches(cells, rf"{DATE}|^-\d")
    )


def _are_ranges(examples: list[str]) -> bool:
    """Whether cells hold two times. "05:00-06:00" could also be one, with an offset from UTC.

    A file has at most two offsets, for summer and winter, whereas ranges have many ends.
    """
    for text in examples:
        parts = re.match(_RANGE, text)
        if parts and not (re.fullmatch(CLOCK, parts["end"]) and text.endswith(f"-{parts['end']}")):
            return True
    found = [each for text in examples if (each := re.search(_CLOCK_RANGE, text))]
    ends = {each[2] for each in found}
    bare_starts = {each[1] for each in found if each.start() == 0}  # with no date before them
    is_chain = len(found) == len(ends) == 2 and not ends.isdisjoint(each[1] for each in found)
    return len(ends) > 2 or is_chain or 0 < len(ends) == len(bare_starts)


def _split_ranges(cells: Cells) -> tuple[Cells, Cells]:
    parts = pc.extract_regex(cells, _RANGE)
    start, end, zone = (parts.field(name) for name in ("start", "end", "zone"))
    day = pc.extract_regex(start, _DATE_AND_CLOCK).field("date")
    end = pc.if_else(matches(end, f"^{CLOCK}"), pc.binary_join_element_wise(day, end, " "), end)
    start, end = (pc.binary_join_element_wise(each, zone, "") for each in (start, end))
    return pc.if_else(parts.is_valid(), start, cells), end


def _lengths(starts: dict[str, Instants], ends: dict[str, Instants]) -> NDArray[np.timedelta64]:
    """From start to end by the clock, or NaT. The wrong order of dates only makes it longer."""
    lengths = np.array([ends[order] - starts[order] for order in ends])
    none = np.timedelta64(0, "us")
    lengths[lengths < none] += np.timedelta64(1, "D")  # 23:45 to 00:00
    lengths[lengths <= none] = np.timedelta64("NaT", "us")
    shortest = np.fmin.reduce(lengths)
    return np.asarray(shortest + short_of_round(shortest))


def short_of_round(times: NDArray[Any]) -> NDArray[np.timedelta64]:
    """What 00:59 or 00:59:59, the last moment within an interval, lacks of its end. Otherwise 0."""
    seconds = times.view(np.int64) // 10**6
    return np.select([seconds % 60 == 59, seconds % 300 == 240], [1, 60], 0).astype("m8[s]")


def _iso_or_unix_times(cells: Cells) -> tuple[Instants, bool] | None:
    """The fast path for a block all in ISO 8601 or Unix time: its times, and if they are UTC."""
    for arrow_type in _ISO_TYPES:
        with suppress(pa.ArrowInvalid):
            cells[:1].cast(arrow_type)  # try one first: failing on a block is slow
            return cells.cast(arrow_type).to_numpy().astype("M8[us]"), arrow_type.tz is not None
    if matches(cells, UNIX_TIME).all():
        numbers = cells.cast(pa.float64()).to_numpy()
        return np.rint(numbers * np.where(numbers < 1e10, 1e6, 1e3)).astype("M8[us]"), True
    return None


@lru_cache(maxsize=2**14)
def _parse_date(text: str, order: str) -> date | None:
    text = re.sub(f"(?i)^{WEEKDAY}", "", text)
    words = re.sub(r"[-/.,\s]+", " ", re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", text)).strip()
    for form in _DATE_FORMATS[order]:
        with suppress(ValueError):
            return datetime.strptime(words, form).date()
    return None


@lru_cache(maxsize=2**17)
def _parse_clock(
    text: str, zone: str | None
) -> tuple[timedelta | np.timedelta64, timedelta | None]:
    """The time since midnight, less any offset from UTC, and that offset."""
    if (name := re.search(_ABBREVIATION, text)) and (
        offset := offset_of(name[1], zone)
    ) is not None:
        text = text[: name.start()] + f"{datetime.now(timezone(offset)):%z}"
    text = re.sub(r"(UTC|GMT)(?=[-+])|[\s()]|UHR$|(?<=[APM])\.", "", text.upper())
    text = re.sub(r"(?<=[-+])(?=\d$)", "0", text)
    text = re.sub(r"^(?=\d:)", "0", re.sub(r"UTC|GMT", "Z", text)) or "00:00"
    hours, rest = int(text[:2]), text[2:]
    if half := re.search("[AP]M", rest):
        if not 1 <= hours <= 12:
            return _INVALID_CLOCK, None
        hours, rest = hours % 12 + 12 * (half[0] == "PM"), rest.replace(half[0], "")
    with suppress(ValueError):
        clock = time.fromisoformat(f"00{rest}")
        if hours < 24 or (hours == 24 and clock.replace(tzinfo=None) == time()):
            moment = datetime.combine(date(2000, 1, 1), clock, clock.tzinfo or UTC)
            since = moment - datetime(2000, 1, 1, tzinfo=UTC) + timedelta(hours=hours)
            return since, clock.utcoffset()
    return _INVALID_CLOCK, None
