"""When a stream's slots fall, by the clocks of its timezone. All times are in whole seconds."""

from bisect import bisect_left
from datetime import UTC, datetime, timedelta
from functools import lru_cache

import numpy as np

from hushwave_shared import InvalidInput, Stream
from hushwave_shared.arrays import Integers, distinct, expand_runs, run_edges
from hushwave_shared.clock import utc_offsets
from hushwave_shared.durations import DAY, HOUR

FIRST_MONDAY = 4 * DAY  # 1 January 1970 was a Thursday
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# A zone's changes of offset are listed once for each era of this length, since looking up every day
# would take most of an answer's time. Instants that span more eras are looked up one by one.
_ERA, _MOST_ERAS = 512 * DAY, 32
# To search for a slot among others takes as long as to find the local times of this many.
_SLOTS_FOR_A_SEARCH = 8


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
        before, after = (local - self._offsets(local + days) for days in (-DAY, DAY))
        earlier, later = np.minimum(before, after), np.maximum(before, after)
        (changes,) = (earlier != later).nonzero()
        is_too_early = self.local(earlier[changes]) < local[changes]
        earlier[changes[is_too_early]] = later[changes[is_too_early]]
        return np.asarray(earlier)

    def offset_edges(self, indices: Integers) -> Integers:
        """Cuts ascending slots into runs of one offset from UTC, as `run_edges` does."""
        changes = self._changes(*self.instants(indices[[0, -1]]))
        if changes is None:
            return run_edges(self._offsets(self.instants(indices)))
        cuts = np.searchsorted(indices, self.first_indices(changes[0]))
        return distinct(np.append(cuts, [0, indices.size]))

    def unit_edges(self, indices: Integers, unit: int) -> Integers:
        """The same, cut also where local time reaches a multiple of `unit`, such as a day."""
        edges = self.offset_edges(indices)
        ends = self.instants(indices[np.stack([edges[:-1], edges[1:] - 1])])
        offsets = self._offsets(ends[0])
        first, last = (ends + offsets) // unit
        # To find where each unit starts is quicker than to place each slot, unless slots are few.
        if _SLOTS_FOR_A_SEARCH * (last - first).sum() > indices.size:
            offsets = offsets.repeat(np.diff(edges))
            return run_edges((self.instants(indices) + offsets) // unit, offsets)
        starts = expand_runs(first + 1, last - first) * unit - offsets.repeat(last - first)
        return distinct(np.append(edges, np.searchsorted(indices, self.first_indices(starts))))

    def _offsets(self, instants: Integers) -> Integers:
        if self.timezone == "UTC" or not instants.size:
            return np.zeros_like(instants)
        if (changes := self._changes(instants.min(), instants.max())) is None:
            return utc_offsets(instants, self.timezone)
        starts, offsets = changes
        return np.asarray(offsets[np.searchsorted(starts, instants, "right") - 1])

    def _changes(self, first: int, last: int) -> Integers | None:
        """`_offsets_in_era` for the eras between two instants, or None if they are too many."""
        eras = range(first // _ERA, last // _ERA + 1)
        if len(eras) > _MOST_ERAS:
            return None
        return np.concatenate([_offsets_in_era(self.timezone, era) for era in eras], axis=1)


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
