"""Which step of a series each slot falls in: a slot, or a local hour, day, week or month."""

from typing import Protocol

import numpy as np

from hushwave_server.estimation.binned.wall_clock import FIRST_MONDAY, WallClock
from hushwave_shared import InvalidInput, Stream
from hushwave_shared.arrays import Integers, run_edges
from hushwave_shared.durations import DAY, HOUR, WEEK, duration_in_prose
from hushwave_shared.limits import MAX_INDEX
from hushwave_shared.queries import Step

_LONGEST_SLOTS = {"hour": HOUR, "day": DAY, "week": WEEK, "month": 28 * DAY}
# Readers of ISO 8601 stop at the year 9999, and one later time would spoil a whole column.
_LAST_INSTANT = int(np.datetime64("9999-12-01", "s").astype(np.int64))


class Steps(Protocol):
    last_index: int  # of the slots that can be given a date

    def keys(self, indices: Integers) -> Integers:
        """For each slot, a number that its whole step shares, and that is larger for later ones."""

    def edges(self, indices: Integers) -> Integers:
        """Cuts ascending slots into runs that each lie within one step, as `run_edges` does."""

    def starts(self, keys: Integers) -> tuple[Integers, Integers | None]:
        """Each step's first slot, and its start in Unix time if the stream has a clock."""


def steps_of(stream: Stream, step: Step) -> Steps:
    if stream.interval_seconds is None:
        if step != "slot":
            raise InvalidInput("step", "must be slot on a stream with no clock (interval_seconds)")
        return _Slots(None)
    clock = WallClock(stream, "step")
    return _Slots(clock) if step == "slot" else _CalendarSteps(clock, step)


def _last_dated_index(clock: WallClock) -> int:
    return (_LAST_INSTANT - clock.origin) // clock.interval - 1


class _Slots:
    def __init__(self, clock: WallClock | None) -> None:
        self._clock = clock
        self.last_index = MAX_INDEX if clock is None else _last_dated_index(clock)

    def keys(self, indices: Integers) -> Integers:
        return indices

    def edges(self, indices: Integers) -> Integers:
        return np.arange(indices.size + 1)

    def starts(self, keys: Integers) -> tuple[Integers, Integers | None]:
        clock = self._clock
        return keys, None if clock is None else clock.origin + keys * clock.interval


class _CalendarSteps:
    """A key is the step's local start, but an hour's is in UTC: a repeated hour is two steps."""

    def __init__(self, clock: WallClock, step: Step) -> None:
        if clock.interval > _LONGEST_SLOTS[step]:
            slot = duration_in_prose(clock.interval)
            raise InvalidInput("step", f"is shorter than the stream's slots ({slot}); use slot")
        self._clock, self._step = clock, step
        self.last_index = _last_dated_index(clock)

    def keys(self, indices: Integers) -> Integers:
        instants = self._clock.instants(indices)
        local = self._clock.local(instants)
        if self._step == "hour":
            return instants - local % HOUR
        if self._step == "week":
            return (local - FIRST_MONDAY) // WEEK * WEEK + FIRST_MONDAY
        days = local // DAY
        if self._step == "day":
            return days * DAY
        # The calendar is slow, so look up each day once.
        edges = run_edges(days)
        months = days[edges[:-1]].astype("M8[D]").astype("M8[M]")
        return months.astype("M8[s]").astype(np.int64).repeat(np.diff(edges))

    def edges(self, indices: Integers) -> Integers:
        return self._clock.unit_edges(indices, HOUR if self._step == "hour" else DAY)

    def starts(self, keys: Integers) -> tuple[Integers, Integers]:
        instants = keys if self._step == "hour" else self._clock.first_instants(keys)
        return self._clock.first_indices(instants).clip(0), instants
