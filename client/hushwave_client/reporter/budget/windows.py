"""How many reports, of every stream, count in each window of one stream's slots.

A report counts in every window that holds a slot which it covers, so an epoch counts in many.
"""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hushwave_client.reporter.state import State
from hushwave_client.reporter.state.bitmaps import INDEX_BITS, INDEX_MASK, Slots
from hushwave_client.reporter.state.ledger import Ledger
from hushwave_client.reporter.streams import KnownStream
from hushwave_shared.arrays import Integers, distinct
from hushwave_shared.stream import Stream

# For each of some reports, the first and the last of the windows that count it.
_Reach = tuple[Integers, Integers]

# Windows are numbered so that each device has a range of its own, its lane. A lane is wide enough
# for every index, with the longest window on both sides of it.
_LANE_BITS = 46
_MICROSECOND = timedelta(microseconds=1)


class Windows:
    """The windows of `length` slots around some sorted slots of one block of devices.

    A window is numbered by its last index, within its device's lane, so that one sorted search
    serves all devices. Use it inside a transaction.
    """

    def __init__(
        self, state: State, streams: list[KnownStream], ours: KnownStream, slots: Slots, length: int
    ) -> None:
        self._length = length
        self._numbers = distinct(slots >> INDEX_BITS)
        self._our_place = [stream.key for stream in streams].index(ours.key)
        self._own = _SlotAlignment(1, 1, 0, ours.parameters.slots_per_report)
        firsts, lasts = self._own.ours(slots & INDEX_MASK)
        self._first, self._last = int(firsts.min()) - length + 1, int(lasts.max()) + length - 1
        # For each stream, the most reports that can count in one window.
        self.most_reports: list[int] = []
        # For each stream, the reach of its reports, and each device's count of those that cannot
        # be placed on our clock. The latter might lie in any window.
        self._reaches: list[_Reach] = []
        self._unplaced: list[Integers] = []
        # For each stream, 1 for each device that has or wants reports around these slots, else 0.
        self.streams_in_use = [np.full_like(self._numbers, each == ours) for each in streams]
        for stream, in_use in zip(streams, self.streams_in_use, strict=True):
            ledger = Ledger(state, stream.key)
            if alignment := _SlotAlignment.between(ours.parameters, stream.parameters):
                span = alignment.theirs(self._first, self._last)
                spent = ledger.spent_between(self._numbers, *span)
                self._reaches.append(self._reach(spent, alignment))
                self._unplaced.append(np.zeros_like(self._numbers))
                self.most_reports.append(alignment.most_reports(length))
                if stream != ours:
                    wanted = ledger.crowded_out().spent_between(self._numbers, *span)
                    in_use[self.device_of(np.append(spent, wanted))] = 1
            else:
                self._reaches.append((slots[:0], slots[:0]))
                self._unplaced.append(ledger.tallies(self._numbers))
                self.most_reports.append(1)

    def device_of(self, slots: Slots) -> Integers:
        """The position of each slot's device among the devices, which is also its lane."""
        return np.searchsorted(self._numbers, slots >> INDEX_BITS).astype(np.int64)

    def fullest_with(self, slots: Slots) -> tuple[Integers, list[Integers]]:
        """The windows that could be the fullest if `slots` were spent, and each stream's counts."""
        # A count rises only where some reach begins.
        new = self._reach(slots, self._own)
        windows = np.concatenate([new[0], *(begins for begins, _ in self._reaches)])
        counts = [
            _count_within(reach, windows) + unplaced[windows >> _LANE_BITS]
            for reach, unplaced in zip(self._reaches, self._unplaced, strict=True)
        ]
        counts[self._our_place] += _count_within(new, windows)
        return windows, counts

    def lie_in_any(self, slots: Slots, windows: Integers) -> NDArray[np.bool_]:
        begins, ends = self._reach(slots, self._own)
        windows = np.sort(windows)
        return np.searchsorted(windows, ends, side="right") > np.searchsorted(windows, begins)

    def _reach(self, spent: Slots, alignment: "_SlotAlignment") -> _Reach:
        lanes = self.device_of(spent) << _LANE_BITS
        begins, ends = (
            np.clip(ours, self._first, self._last).astype(np.int64) - self._first + lanes
            for ours in alignment.ours(spent & INDEX_MASK)
        )
        return begins, ends + self._length - 1


def _count_within(reach: _Reach, windows: Integers) -> Integers:
    """For each window, how many reports reach it."""
    begins, ends = reach
    return np.searchsorted(begins, windows, side="right") - np.searchsorted(ends, windows)


@dataclass(frozen=True)
class _SlotAlignment:
    """Where another stream's slots start among ours. In microseconds, with our origin at 0.

    One that starts between two of ours counts as both, since a span of time may begin anywhere.
    """

    our_interval: int
    their_interval: int
    their_origin: int
    their_epoch: int  # the slots that one of their reports covers

    @staticmethod
    def between(ours: Stream, theirs: Stream) -> "_SlotAlignment | None":
        """None if only one stream has a clock. Two without one line up by index."""
        if (ours.origin, ours.interval_seconds) == (theirs.origin, theirs.interval_seconds):
            return _SlotAlignment(1, 1, 0, theirs.slots_per_report)
        if ours.origin and ours.interval_seconds and theirs.origin and theirs.interval_seconds:
            origin = (theirs.origin - ours.origin) // _MICROSECOND
            return _SlotAlignment(
                ours.interval_seconds * 10**6,
                theirs.interval_seconds * 10**6,
                origin,
                theirs.slots_per_report,
            )
        return None

    @property
    def _has_our_slots(self) -> bool:
        return self.our_interval == self.their_interval and self.their_origin == 0

    def theirs(self, first: int, last: int) -> tuple[int, int]:
        """The first and last of their reports that count in a run of our slots."""
        after, before = (first - 1) * self.our_interval, (last + 1) * self.our_interval
        return (
            ((after - self.their_origin) // self.their_interval + 1) // self.their_epoch,
            (before - 1 - self.their_origin) // self.their_interval // self.their_epoch,
        )

    def ours(self, indices: Slots) -> tuple[NDArray[Any], NDArray[Any]]:
        """The first and last of our slots that each of their reports counts in."""
        firsts = indices * self.their_epoch
        lasts = firsts + self.their_epoch - 1
        if self._has_our_slots:
            return firsts, lasts
        # A late index times a long interval does not fit 64 bits.
        begins, ends = (
            slots.astype(object) * self.their_interval + self.their_origin
            for slots in (firsts, lasts)
        )
        return begins // self.our_interval, -(-ends // self.our_interval)

    def most_reports(self, length: int) -> int:
        """The most of their reports that can count in a run of `length` of our slots."""
        if self._has_our_slots:
            return -(-(length - 1) // self.their_epoch) + 1
        return (length + 1) * self.our_interval // (self.their_interval * self.their_epoch) + 2
