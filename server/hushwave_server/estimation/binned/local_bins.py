"""Which part of the local day or week each slot falls in."""

import math
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from hushwave_shared import InvalidInput, Stream
from hushwave_shared.arrays import Integers, run_edges

_HOUR, _DAY = 3600, 86400
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
# The length of each period, its narrowest bin, and the longest slot that tells its parts apart.
_PERIODS = {"day": (_DAY, 300, _DAY // 2), "week": (7 * _DAY, 900, _DAY)}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MONDAY = 4 * _DAY  # the first after the epoch
# The Gregorian calendar repeats after this long, and with it a zone's rules for the far future.
_CALENDAR = 146097 * _DAY


class Daytime:
    """Equal bins of the local day or week, by the wall clock."""

    def __init__(self, stream: Stream, period: str) -> None:
        if stream.origin is None or stream.interval_seconds is None:
            raise InvalidInput("period", "a profile needs a stream with a clock (interval_seconds)")
        self._period, narrowest, longest = _PERIODS[period]
        self._interval = interval = stream.interval_seconds
        if interval > longest:
            raise InvalidInput("period", f"a {period} needs slots of at most {longest // _HOUR} h")
        self.timezone = stream.timezone or "UTC"
        self._zone = ZoneInfo(self.timezone)
        self._origin = (stream.origin - _EPOCH) // timedelta(seconds=1)
        # Whole minutes that divide a day, and whole slots too where slots divide it.
        unit = math.lcm(60, interval) if _DAY % interval == 0 else 60
        widths = range(unit, _DAY + 1, unit)
        self._width = next(w for w in widths if w >= max(interval, narrowest) and _DAY % w == 0)
        self.count = self._period // self._width

    def bins(self, indices: Integers) -> Integers:
        seconds = self._local_seconds(indices.ravel()).reshape(indices.shape)
        return (seconds - _MONDAY) // self._width % self.count

    def starts(self, index: int) -> Integers:
        """Seconds into the period. Where slots like `index` start past the hour, so do bins."""
        is_a_slot = self._width == self._interval <= _HOUR
        phase = self._local_seconds(np.array([index]))[0] % self._width if is_a_slot else 0
        return np.arange(self.count) * self._width + phase

    def label(self, seconds: int) -> str:
        time = f"{seconds % _DAY // _HOUR:02}:{seconds % _HOUR // 60:02}"
        return time if self._period == _DAY else f"{_WEEKDAYS[seconds // _DAY]} {time}"

    def _local_seconds(self, indices: Integers) -> Integers:
        # A long slot goes by its middle, so that a clock change does not move it to another bin.
        middle = self._interval // 2 if self._interval > _HOUR else 0
        instants = self._origin + middle + indices * self._interval
        edges = run_edges(instants // _DAY)
        midnights, sizes = instants[edges[:-1]] // _DAY * _DAY, np.diff(edges)
        at_start, at_end = self._offsets(midnights), self._offsets(midnights + _DAY - 1)
        offsets, is_change = at_start.repeat(sizes), (at_start != at_end).repeat(sizes)
        offsets[is_change] = self._offsets(instants[is_change])
        return np.asarray(instants + offsets)

    def _offsets(self, instants: Integers) -> Integers:
        in_reach = np.where(instants > _CALENDAR, _CALENDAR + instants % _CALENDAR, instants)
        local = ((_EPOCH + timedelta(0, each)).astimezone(self._zone) for each in in_reach.tolist())
        return np.array([each.utcoffset() for each in local], dtype="m8[s]").astype(np.int64)
