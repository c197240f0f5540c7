"""When a stream's slots fall, by the clocks of its timezone. All times are in whole seconds."""

from bisect import bisect_left
from datetime import UTC, datetime, timedelta
from functools import lru_cache

import numpy as np

from hushwave_shared import InvalidInput, Stream
from hushwave_shared.arrays import Integers
from hushwave_shared.clock import utc_offsets
from hushwave_shared.durations import DAY, HOUR

FIRST_MONDAY = 4 * DAY  # 1 January 1970 was a Thursday
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# A zone's changes of offset are listed once for each era of this length, since looking up every day
# would take most of an answer's time. Instants that span more eras are looked up one by one.
_ERA, _MOST_ERAS = 512 * DAY, 32


class WallClock:
    """An *instant* is a Unix time. A *local time* counts from 1970 as the zone's clocks show it.

    A stream without a clock is refused, in the name of the option `field`.
    """

    def __init__(self, stream: Stream, field: str) -> None:
        if stream.origin is None or stream.interval_seconds is None:
            raise InvalidInput(field, "needs a stream with a clock (interval_seconds)")
        self.interval = stream.interval_seconds
        self.timezone = stream.timezone or "UTC"
        self.origin = (stream.origin - _EPOCH) // timedelta(seconds=1)
        # A long slot goes by its middle, so that a clock change does not move it to another day.
        self._first_instant = self.origin + (self.interval // 2 if self.interval > HOUR else 0)

    def instants(self, indices: Integers) -> Integers:
        """The instant that stands for each slot."""
        return self._first_instant + indices * self.interval

    def first_indices(self, instants: Integers) -> Integers:
        """The first slot that falls at or after each instant, which may be before slot 0."""
        return -((self._first_instant - instants) // self.interval)

    def local(self, instants: Integers) -> Integers:
        return instants + self._offsets(instants)

    def first_instants(self, local: Integers) -> Integers:
        """When the clocks first show each local time, or jump past it."""
        # Trying the offsets of the day before and of the day after covers a change between them.
        earlier, later = np.sort([local - self._offsets(local + days) for days in (-DAY, DAY)], 0)
        (changes,) = (earlier != later).nonzero()
        is_too_early = self.local(earlier[changes]) < local[changes]
        earlier[changes[is_too_early]] = later[changes[is_too_early]]
        return np.asarray(earlier)

    def _offsets(self, instants: Integers) -> Integers:
        if self.timezone == "UTC" or not instants.size:
            return np.zeros_like(instants)
        eras = range(instants.min() // _ERA, instants.max() // _ERA + 1)
        if len(eras) > _MOST_ERAS:
            return utc_offsets(instants, self.timezone)
        starts, offsets = np.hstack([_offsets_in_era(self.timezone, era) for era in eras])
        return np.asarray(offsets[np.searchsorted(starts, instants, "right") - 1])


@lru_cache(maxsize=1024)
def _offsets_in_era(timezone: str, era: int) -> Integers:
    """Two rows: when the era starts and when its offset changes, and the offsets from then on."""
    days = np.arange(era * _ERA, (era + 1) * _ERA + 1, DAY)
    offsets = utc_offsets(days, timezone)

    def change_in(day: int) -> int:
        def has_changed(instant: int) -> bool:
            return bool(utc_offsets(np.array([instant]), timezone)[0] != offsets[day])

        seconds = range(days[day], days[day + 1] + 1)
        return seconds[bisect_left(seconds, True, key=has_changed)]

    starts = np.array([days[0], *map(change_in, np.diff(offsets).nonzero()[0].tolist())])
    return np.stack([starts, utc_offsets(starts, timezone)])
