"""Times as people hold them, turned into instants in UTC."""

from datetime import UTC, date, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from hushwave_shared.errors import InvalidInput

Instants = NDArray[np.datetime64]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_NOT_A_TIME = "must be a time: a datetime, or ISO 8601 text such as 2024-01-31T18:00:00Z"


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
    distinct, places = np.unique(array.astype("M8[us]"), return_inverse=True)
    return np.asarray(to_utc(distinct.astype(object), timezone, field)[places]).reshape(array.shape)


def to_local(instants: Instants, timezone: str) -> Instants:
    """What the zone's clocks show at these instants."""
    zone = ZoneInfo(timezone)
    distinct, places = np.unique(instants, return_inverse=True)
    shown = [t.replace(tzinfo=UTC).astimezone(zone).replace(tzinfo=None) for t in distinct.tolist()]
    return np.array(shown, dtype="M8[us]")[places].reshape(np.shape(instants))


def _is_zoned_column(times: object) -> bool:
    """numpy drops the zone of a pandas, Arrow or Polars column, and leaves its times in UTC."""
    kind = getattr(times, "dtype", getattr(times, "type", None))
    return getattr(kind, "tz", getattr(kind, "time_zone", None)) is not None


def _microseconds(time: object, timezone: str | None, field: str) -> int:
    moment = _as_datetime(time)
    if moment is None:
        raise InvalidInput(field, _NOT_A_TIME)
    if moment.utcoffset() is None:
        if timezone is None:
            raise InvalidInput(
                field, "the time has no zone and the stream has no timezone; add Z or an offset"
            )
        moment = moment.replace(tzinfo=ZoneInfo(timezone))
        if moment.replace(fold=0).utcoffset() != moment.replace(fold=1).utcoffset():
            raise InvalidInput(
                field,
                f"a clock change in {timezone} skips or repeats {moment:%Y-%m-%d %H:%M}; "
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
