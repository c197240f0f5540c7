"""Days of the week and bands of hours, as `days=mon-fri` and `hours=17-20` select them."""

import re
from typing import NamedTuple

from hushwave_shared.durations import DAY, MINUTE, WEEKDAYS

MINUTES_IN_A_DAY = DAY // MINUTE
_FULL_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY_BY_NAME = {
    name.lower(): day for names in (WEEKDAYS, _FULL_NAMES) for day, name in enumerate(names)
}
_TIME = re.compile(r"([01]?[0-9]|2[0-3])(?::([0-5][0-9]))?|(24)(?::00)?")


class PartOfWeek(NamedTuple):
    """The times that fall on one of these days, and in one of these minutes of the day."""

    days: frozenset[int] = frozenset(range(7))  # 0 is Monday
    minutes: frozenset[int] = frozenset(range(MINUTES_IN_A_DAY))

    @classmethod
    def parse(cls, days: str | None, hours: str | None) -> "PartOfWeek":
        return cls(
            WHOLE_WEEK.days if days is None else parse_days(days),
            WHOLE_WEEK.minutes if hours is None else parse_hours(hours),
        )

    def overlaps(self, other: "PartOfWeek") -> bool:
        return bool(self.days & other.days and self.minutes & other.minutes)


WHOLE_WEEK = PartOfWeek()


def parse_days(text: str) -> frozenset[int]:
    """The days of "mon-fri" or "sat,sun". A range includes both ends, and may wrap: "fri-mon"."""
    days: set[int] = set()
    for piece in text.lower().split(","):
        ends = [_DAY_BY_NAME.get(name.strip(), -1) for name in piece.split("-")]
        if len(ends) > 2 or -1 in ends:
            raise ValueError("write days as mon-fri, sat,sun or fri-mon")
        days.update(day % 7 for day in range(ends[0], ends[0] + (ends[-1] - ends[0]) % 7 + 1))
    return frozenset(days)


def parse_hours(text: str) -> frozenset[int]:
    """The minutes of "17-20" or "7:30-9,17-20". A band excludes its end, and may wrap: "22-6"."""
    minutes: set[int] = set()
    for piece in set(text.split(",")):
        ends = [_TIME.fullmatch(time.strip()) for time in piece.split("-")]
        times = [60 * int(end[1] or end[3]) + int(end[2] or 0) for end in ends if end]
        if len(ends) != 2 or len(times) != 2:
            raise ValueError("write hours from 0 to 24 as 17-20, 22-6 or 7:30-9,17-20")
        start, stop = times
        if start == stop or (start, stop) == (MINUTES_IN_A_DAY, 0):
            raise ValueError("a band's end is excluded, so write one hour as 17-18")
        stop += MINUTES_IN_A_DAY * (stop < start)
        minutes.update(minute % MINUTES_IN_A_DAY for minute in range(start, stop))
    return frozenset(minutes)
