"""Whole numbers that were meant as times, such as `from=2025`, and would be read as indices."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from hushwave_shared.durations import DAY
from hushwave_shared.errors import InvalidInput
from hushwave_shared.stream import StreamInfo

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_YEAR = 366 * DAY
# A time this near the reports was surely meant. One this far from them was surely not, as when
# `to=4000000000000` stands for "the end". In between, take the meaning that is nearer the reports.
_NEAR, _FAR = _YEAR, 20 * _YEAR
_UNIX_UNITS = {"seconds": 1, "milliseconds": 10**3, "microseconds": 10**6, "nanoseconds": 10**9}


def refuse_misread_time(stream: StreamInfo, number: int, field: str) -> None:
    """Raise if `number` is outside the stream's reports as an index, and near them as a time."""
    first, last, interval = stream.first_index, stream.last_index, stream.interval_seconds
    if first is None or last is None or interval is None or stream.origin is None:
        return

    def seconds_from_reports(index: int) -> int:
        return max(first - index, index - last - 1, 0) * interval

    as_index = seconds_from_reports(number)
    for meaning, time, text in _as_times(number):
        index = (time - stream.origin) // timedelta(seconds=interval)
        is_plausible = seconds_from_reports(index) < min(max(as_index, _NEAR), _FAR)
        if as_index and index != number and is_plausible:
            zone = "" if stream.timezone or text.endswith("Z") else "T00:00:00Z"
            raise InvalidInput(
                field,
                f"{number} looks like {meaning}, but a whole number is a slot's index, and the "
                f"reports lie in slots {first} to {last}; write {text}{zone} for the time, or "
                f"0{number} for the index",
            )


def _as_times(number: int) -> Iterator[tuple[str, datetime, str]]:
    """Each time that the number could stand for: what it is called, when it is, how to write it."""
    if date := re.fullmatch(r"((?:19|20)\d\d)(\d\d)?(\d\d)?", str(number)):
        year, month, day = (int(part or 1) for part in date.groups())
        try:
            time = datetime(year, month, day, tzinfo=UTC)
        except ValueError:
            return
        yield "a date" if date[2] else "a year", time, f"{time:%Y-%m-%d}"
    for unit, per_second in _UNIX_UNITS.items():
        if 10**8 <= number // per_second < 10**10:  # the years 1973 to 2286
            time = _EPOCH + timedelta(seconds=number // per_second)
            yield f"Unix time in {unit}", time, f"{time:%Y-%m-%dT%H:%M:%SZ}"
