"""Times as people hold them, turned into instants in UTC, and back into local time."""

from datetime import UTC, date, datetime, timedelta
from functools import cache
from importlib.resources import files
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
from numpy.typing import NDArray

from hushwave_shared.arrays import Integers, run_edges
from hushwave_shared.durations import DAY
from hushwave_shared.errors import InvalidInput

Instants = NDArray[np.datetime64]

# Names that a system may list beside IANA's, whose meaning is that system's own.
SYSTEM_ZONES = frozenset({"localtime", "Factory"})

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_SECOND = timedelta(seconds=1)
# The Gregorian calendar repeats every 400 years, and with it a zone's rules for the far future.
_CALENDAR_CYCLE = 146097 * DAY
# The year 370: before any zone's first change of offset, and well within what `datetime` holds.
_FAR_PAST = -4 * _CALENDAR_CYCLE
# Up to this many instants, looking each one up costs less than grouping them by day.
_FEW_INSTANTS = 128
_NOT_A_TIME = "must be a time: a datetime, or ISO 8601 text such as 2024-01-31T18:00:00Z"


@cache
def iana_zones() -> frozenset[str]:
    """The names that mean the same zone on every machine.

    They come from the tzdata package, since a system's own list adds names such as `localtime`.
    """
    names = files("tzdata").joinpath("zones").read_text(encoding="utf-8").split()
    return frozenset(names) - SYSTEM_ZONES


def zone_named(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except ZoneInfoNotFoundError:
        if name not in SYSTEM_ZONES:
            raise
        return ZoneInfo("UTC")  # The local time of a system that has set none.


def to_utc(times: Any, timezone: str | None, field: str = "at") -> Instants:
    """Take datetimes, ISO 8601 text, numpy or pandas times, one or many, and keep the shape.

    A time without a zone is in `timezone`. It is refused if there is none, or if a clock change
    skips or repeats it.
    """
    is_zoned = _is_zoned_column(times)
    array = np.asarray(times, dtype="M8[us]") if is_zoned else np.asarray(times)
    if array.dtype.kind != "M":
        micros = [_microseconds(each, timezone, field) for each in array.ravel().tolist()]
        return np.array(micros, dtype="M8[us]").reshape(array.shape)
    if np.isnat(array).any():
        raise InvalidInput(field, "a time is missing (NaT)")
    if is_zoned:
        return array
    distinct, positions = np.unique(array.astype("M8[us]"), return_inverse=True)
    return np.asarray(to_utc(distinct.astype(object), timezone, field)[positions]).reshape(
        array.shape
    )


def to_local(instants: Instants, timezone: str) -> Instants:
    """What the zone's clocks show at these UTC instants, in the same shape.

    2024-07-01T12:00 in "Europe/Paris" gives 2024-07-01T14:00.
    """
    microseconds = np.asarray(instants, dtype="M8[us]").ravel().view(np.int64)
    local = microseconds + utc_offsets(microseconds // 10**6, timezone) * 10**6
    return local.view("M8[us]").reshape(np.shape(instants))


def utc_offsets(seconds: Integers, timezone: str) -> Integers:
    """How many seconds the zone's clocks are ahead of UTC at each of a flat array of Unix times.

    The times may be in any order and of any year. Paris gives 3600 in winter and 7200 in summer.
    """
    zone = zone_named(timezone)
    if seconds.size <= _FEW_INSTANTS:
        return _look_up_offsets(seconds, zone)
    # A look-up is slow. No zone changes its offset and changes it back within one day, so a day
    # that starts and ends on the same offset needs no look-up in between.
    days = seconds // DAY
    edges = run_edges(days)
    if 2 * edges.size > seconds.size:  # too few times in a day to repay its two look-ups
        return _look_up_distinct(seconds, zone)
    distinct_days, day_of_run = np.unique(days[edges[:-1]], return_inverse=True)
    midnights = np.concatenate([distinct_days, distinct_days + 1]) * DAY
    at_start, at_end = _look_up_offsets(midnights, zone).reshape(2, -1)
    day_of_time = day_of_run.repeat(np.diff(edges))
    offsets: Integers = at_start[day_of_time]
    if (has_change := at_start != at_end).any():
        on_day_of_change = has_change[day_of_time]
        offsets[on_day_of_change] = _look_up_distinct(seconds[on_day_of_change], zone)
    return offsets


def _look_up_distinct(seconds: Integers, zone: ZoneInfo) -> Integers:
    """For large arrays, whose repeats numpy drops faster than Python would."""
    distinct, positions = np.unique(seconds, return_inverse=True)
    return _look_up_offsets(distinct, zone)[positions]


def _look_up_offsets(seconds: Integers, zone: ZoneInfo) -> Integers:
    times = seconds.tolist()
    offset_at = {}
    for time in set(times):
        # `datetime` holds only the years 1 to 9999, so use a nearer time with the same offset.
        if time > _CALENDAR_CYCLE:
            nearer = _CALENDAR_CYCLE + time % _CALENDAR_CYCLE
        else:
            nearer = max(time, _FAR_PAST)
        offset = zone.utcoffset((_EPOCH + _SECOND * nearer).astimezone(zone))
        offset_at[time] = int(offset.total_seconds()) if offset else 0
    return np.array([offset_at[time] for time in times], dtype=np.int64)


def _is_zoned_column(times: object) -> bool:
    """Whether this is a pandas, Arrow or Polars column with a zone.

    numpy drops the zone of such a column, and leaves its times in UTC.
    """
    kind = getattr(times, "dtype", getattr(times, "type", None))
    return getattr(kind, "tz", getattr(kind, "time_zone", None)) is not None


def _microseconds(time: object, timezone: str | None, field: str) -> int:
    moment = _as_datetime(time)
    if moment is None:
        raise InvalidInput(field, _NOT_A_TIME)
    is_naive = moment.utcoffset() is None
    if is_naive and timezone is None:
        raise InvalidInput(
            field, "the time has no zone and the stream has no timezone; add Z or an offset"
        )
    zone = zone_named(timezone) if timezone and is_naive else moment.tzinfo
    if isinstance(zone, ZoneInfo):
        # Make a plain datetime: a pandas Timestamp would move itself out of a skipped hour.
        moment = datetime.combine(moment.date(), moment.time(), zone)
        before, after = (moment.replace(fold=fold).utcoffset() or timedelta() for fold in (0, 1))
        # A time that has a zone says by its `fold` which pass of a repeated hour it means.
        if before < after or (is_naive and before > after):
            raise InvalidInput(
                field,
                f"a clock change in {zone} skips or repeats {moment:%Y-%m-%d %H:%M}; "
                "give the time with its offset",
            )
    return (moment - _EPOCH) // _MICROSECOND


def _as_datetime(time: object) -> datetime | None:
    if isinstance(time, np.datetime64):
        time = time.astype("M8[us]").item()
    if isinstance(time, str):
        try:
            return datetime.fromisoformat(time)
        except ValueError:
            return None
    if isinstance(time, datetime):
        return time if time == time else None  # pandas' NaT is a datetime unequal to itself
    return datetime(time.year, time.month, time.day) if isinstance(time, date) else None
