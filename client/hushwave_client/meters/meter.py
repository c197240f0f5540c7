"""`Meter`: `samples_to_slots` for samples that come one at a time."""

import math
import time
from array import array
from bisect import bisect_left, bisect_right
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from hushwave_client.meters.nearby import NEIGHBOURS
from hushwave_client.meters.portions import Stamp
from hushwave_client.meters.slots import (
    MICROSECONDS,
    Kind,
    Length,
    samples_to_slots,
    whole_length,
)
from hushwave_shared.arrays import Floats, Integers, run_edges
from hushwave_shared.clock import to_utc
from hushwave_shared.durations import DAY
from hushwave_shared.errors import InvalidInput
from hushwave_shared.readings import as_readings
from hushwave_shared.stream import Stream

# A slot waits for the sample that ends it and two more, which may show that one to be false. It
# waits whatever the values are, so that the time of a report says nothing of its reading.
_SAMPLES_TO_CONFIRM = 3
# Past either limit, the older half of what is unsettled is given up. The first is 36 hours of a
# sample a second, in 2 MB. The second bounds the work of trying the same slots again and again.
MAX_HELD_SAMPLES = 2**17
MAX_HELD_SLOTS = 1024
# What is kept of settled slots, for judging the samples after them.
_CONTEXT = 4 * NEIGHBOURS


class SlotReading(NamedTuple):
    index: int  # type: ignore[assignment]
    value: float


class Meter:
    """Holds one device's latest samples in memory, and gives each slot's reading once, in order.

        meter = Meter(reporter.stream, "register")
        for total in totals:
            for index, value in meter.add(total):
                reporter.record(value, index=index)

    `kind`, `step`, `stamp` and `max_gap` are those of `samples_to_slots`. One thread at a time
    may use a meter.

    Attributes:
        ignored: How many samples repeated a time, or were for a settled slot or before slot 0.
        missing: How many slots were passed over between the first reading and the latest.
    """

    def __init__(
        self,
        stream: Stream,
        kind: Kind,
        *,
        step: Length | None = None,
        stamp: Stamp = "start",
        max_gap: Length | None = None,
    ) -> None:
        if stream.interval_seconds is None:
            raise InvalidInput(
                "stream", f"{stream.name!r} has no clock; use a stream created with an interval"
            )
        self._kind, self._timezone = kind, stream.timezone
        self._slot = whole_length("interval", stream.interval_seconds)
        self._origin = int(stream.time_at(0).astype(np.int64))
        self._options: dict[str, Any] = {
            "kind": kind,
            "interval": stream.interval_seconds,
            "step": step,
            "stamp": stamp,
            "max_gap": max_gap,
        }
        samples_to_slots(np.empty(0, "M8[us]"), [], **self._options)  # refuses bad options now
        self._times = array("q")  # rising, in microseconds from the origin
        self._values = array("d")  # a row of `_width` for each time
        self._width = 0
        self._latest: deque[int] = deque(maxlen=_SAMPLES_TO_CONFIRM)  # times, as they came
        self._tried: int | None = None  # the slot in which settling was last tried
        self._next: int | None = None  # the slot after the last reading given
        self._vain_tries = 0
        self._has_counted = False
        self.ignored = self.missing = 0

    def add(self, value: Any, at: Any = None) -> list[SlotReading]:
        """Take a sample, by default of this instant, and return the readings that it settles.

        `value` is a number, or one for each register to add up. None and NaN say that the meter
        could not be read. `at` is a time as for `Reporter.record`.
        """
        if at is None:
            return self.add_microseconds(value, time.time_ns() // 1000)
        return self.add_microseconds(value, int(to_utc(at, self._timezone).astype(np.int64).item()))

    def add_microseconds(self, value: Any, since_1970: int) -> list[SlotReading]:
        """As `add`, for a caller that has the time as a whole number."""
        row = as_readings(value).ravel().tolist()
        if value is None or not row:
            row = [math.nan] * self._width
        self._width = self._width or len(row)
        if len(row) != self._width:
            raise InvalidInput("value", f"give {self._width} numbers, as in the first sample")
        if not row:
            return []
        if not self._insert(since_1970 - self._origin, row):
            self.ignored += 1
            return []
        self._latest.append(since_1970 - self._origin)
        # The earliest of several, so that one stray time settles nothing.
        current = min(self._latest) // self._slot
        readings = []
        if len(self._latest) == _SAMPLES_TO_CONFIRM and current != self._tried:
            self._tried = current
            readings = self._settle(current)
            self._vain_tries = 0 if readings else self._vain_tries + 1
        if len(self._times) > MAX_HELD_SAMPLES or self._vain_tries > MAX_HELD_SLOTS:
            self._give_up_older_half()
        return readings

    def interrupt(self) -> None:
        """Note that samples may have been lost, so that `max_gap` does not bridge this silence."""
        if self._latest:
            self._insert(self._latest[-1] + 1, [math.nan] * self._width)

    def flush(self) -> list[SlotReading]:
        """Return the slots that are whole, when the meter stops short of confirming them."""
        return self._settle(math.inf) if len(self._latest) == _SAMPLES_TO_CONFIRM else []

    def close(self) -> list[SlotReading]:
        """As `flush`, when no more samples will come. A slot that is still open stays unspent."""
        self._has_counted = True
        return self._settle(math.inf) if self._latest else []

    def _insert(self, when: int, row: list[float]) -> bool:
        place = bisect_left(self._times, when)
        is_repeat = place < len(self._times) and self._times[place] == when
        if is_repeat or when < (self._next or 0) * self._slot:
            return False
        self._times.insert(place, when)
        self._values[place * self._width : place * self._width] = array("d", row)
        return True

    def _held(self) -> tuple[Integers, Floats]:
        return np.array(self._times), np.array(self._values).reshape(-1, self._width)

    def _settle(self, before: float) -> list[SlotReading]:
        """Slots after the last one given stay open, since later samples may yet clear them."""
        times, values = self._held()
        present = bisect_right(self._times, max(self._latest) + 1)  # any later time is a stray
        times, values = times[:present], values[:present]
        if self._kind == "register" and not self._has_counted:
            # A reader that starts before its meter does says 0. Only a day of that is believed.
            if not np.nansum(np.abs(values)) and np.ptp(times) < DAY * MICROSECONDS:
                return []
            self._has_counted = True
        index, value, _ = samples_to_slots(times.view("M8[us]"), values, **self._options)
        is_new = (index >= (self._next or 0)) & (index < before) & ~np.isnan(value)
        readings = list(map(SlotReading, index[is_new].tolist(), value[is_new].tolist()))
        if readings:
            first = readings[0].index if self._next is None else self._next
            self._next = readings[-1].index + 1
            self.missing += self._next - first - len(readings)
            self._forget(bisect_left(self._times, self._next * self._slot))
        return readings

    def _give_up_older_half(self) -> None:
        half = len(self._times) // 2
        # Slots that have lost samples must not be judged by the few that are left.
        after = max(self._times[half] // self._slot + 1, self._next or 0)
        self.missing += 0 if self._next is None else after - self._next
        self._next = after
        self._vain_tries //= 2
        self._forget(half)

    def _forget(self, count: int) -> None:
        """Let the oldest samples go, but for the last few, and a register's last few moves."""
        times, values = self._held()
        is_kept = np.arange(times.size) >= count - _CONTEXT
        if self._kind == "register":
            present = np.flatnonzero(~np.isnan(values[:count]).any(axis=1))
            for column in values[present].T:
                edges = run_edges(column)[-_CONTEXT:]
                is_kept[present[edges[:-1]]] = is_kept[present[edges[1:] - 1]] = True
        self._times = array("q", times[is_kept].tobytes())
        self._values = array("d", values[is_kept].tobytes())
