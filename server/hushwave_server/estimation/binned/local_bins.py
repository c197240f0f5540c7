"""Which part of the local day or week each slot falls in."""

import math
from typing import NamedTuple

import numpy as np

from hushwave_server.estimation.binned.wall_clock import FIRST_MONDAY, WallClock
from hushwave_server.estimation.kernels.bins import Mask
from hushwave_server.reports.sums import SlotTotals
from hushwave_shared import InvalidInput, Stream
from hushwave_shared.arrays import Integers, distinct
from hushwave_shared.durations import DAY, HOUR, MINUTE, WEEK, WEEKDAYS


class _Period(NamedTuple):
    """All in seconds."""

    length: int
    narrowest_bin: int
    longest_slot: int  # with longer slots, the parts of the period cannot be told apart


_PERIODS = {
    "day": _Period(DAY, narrowest_bin=5 * MINUTE, longest_slot=DAY // 2),
    "week": _Period(WEEK, narrowest_bin=15 * MINUTE, longest_slot=DAY),
}
# Slots are added up cycle by cycle if they are at least this many for each that is left, and fill
# at least this share of their time.
_LEAST_SAVING, _LEAST_FILLED = 8, 1 / 4


def fits_period(stream: Stream, period: str) -> bool:
    """Whether the stream's slots can tell the parts of a day or a week apart."""
    return 0 < (stream.interval_seconds or 0) <= _PERIODS[period].longest_slot


class LocalBins:
    """Equal bins of the local day or week, by the wall clock."""

    def __init__(self, stream: Stream, period: str) -> None:
        self._clock = clock = WallClock(stream, "period")
        self._period, narrowest, longest = _PERIODS[period]
        interval = clock.interval
        if interval > longest:
            raise InvalidInput("period", f"a {period} needs slots of at most {longest // HOUR} h")
        self.timezone = clock.timezone
        # A bin is a whole number of minutes that divides a day. Where slots divide a day, it is
        # also a whole number of slots.
        unit = math.lcm(MINUTE, interval) if DAY % interval == 0 else MINUTE
        widths = range(unit, DAY + 1, unit)
        self._width = next(
            width for width in widths if width >= max(interval, narrowest) and DAY % width == 0
        )
        self.count = self._period // self._width
        # At one offset from UTC, slots this far apart fall in the same bin.
        self._cycle = self._period // math.gcd(self._period, interval)

    def bins(self, indices: Integers) -> Integers:
        """The bin of each slot index. Bin 0 starts at local midnight, on Monday for a week."""
        return (self._local_seconds(indices) - FIRST_MONDAY) // self._width % self.count

    def condensed(self, chunk: SlotTotals) -> SlotTotals:
        """Fewer slots with the same totals in each bin, since finding a slot's bin is slow."""
        indices, counts, terms = chunk
        length = indices[-1] + 1 - indices[0]
        if indices.size >= max(_LEAST_SAVING * self._cycle, _LEAST_FILLED * length):
            indices, sums = self._sums_by_cycle(indices, [counts, *terms])
        elif self._width >= _LEAST_SAVING * self._clock.interval:
            firsts = self._clock.unit_edges(indices, self._width)[:-1]
            indices, sums = indices[firsts], [np.add.reduceat(r, firsts) for r in (counts, *terms)]
        else:
            return chunk
        return SlotTotals(indices, sums[0], np.array(sums[1:]))

    def _sums_by_cycle(
        self, indices: Integers, rows: list[Integers]
    ) -> tuple[Integers, list[Integers]]:
        """Lays the slots out with a line for each cycle, and adds up the lines of one offset."""
        first, cycle = indices[0], self._cycle
        slots = np.arange(first, indices[-1] + cycle - (indices[-1] - first) % cycle)
        # A line in which the offset changes stays by itself.
        lines = self._clock.offset_edges(slots) // cycle
        cuts = distinct(np.append(lines, lines + 1))[:-2]
        is_run = indices[-1] - first < indices.size
        columns = slice(indices.size) if is_run else indices - first
        laid_out, sums = np.zeros_like(slots), []
        for row in rows:
            laid_out[columns] = row
            sums.append(np.add.reduceat(laid_out.reshape(-1, cycle), cuts).ravel())
        return slots.reshape(-1, cycle)[cuts].ravel(), sums

    def starts(self, index: int) -> Integers:
        """When each bin starts, in seconds into the period.

        Bins that are one slot wide start when slots near `index` do: hourly slots that start at
        half past give 00:30, 01:30, and so on.
        """
        is_one_slot_wide = self._width == self._clock.interval <= HOUR
        phase = self._local_seconds(np.array([index]))[0] % self._width if is_one_slot_wide else 0
        return np.arange(self.count) * self._width + phase

    def any_of(self, minutes_of_week: Mask) -> Mask:
        """Whether each bin holds any of these minutes, which count from Monday's first."""
        return np.asarray(
            minutes_of_week.reshape(-1, self.count, self._width // MINUTE).any(axis=(0, 2))
        )

    def label(self, seconds: int) -> str:
        """A start as people read it: "18:30", or "Tue 18:30" in a week."""
        time = f"{seconds % DAY // HOUR:02}:{seconds % HOUR // MINUTE:02}"
        return time if self._period == DAY else f"{WEEKDAYS[seconds // DAY]} {time}"

    def _local_seconds(self, indices: Integers) -> Integers:
        return self._clock.local(self._clock.instants(indices))
