"""How many spent slots, of every stream, lie in each window of one stream's slots."""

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

# For each of some readings, the first and the last of the windows that count it.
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
        indices = slots & INDEX_MASK
        self._first, self._last = int(indices.min()) - length + 1, int(indices.max()) + length - 1
        # For each stream, the reach of its readings, and each device's count of those that cannot
        # be placed on our clock. The latter might lie in any window.
        self._reaches: list[_Reach] = []
        self._unplaced: list[Integers] = []
        for stream in streams:
            ledger = Ledger(state, stream.key)
            if alignment := _SlotAlignment.between(ours.parameters, stream.parameters):
                span = alignment.theirs(self._first, self._last)
                self._reaches.append(
                    self._reach(ledger.spent_between(self._numbers, *span), alignment)
                )
                self._unplaced.append(np.zeros_like(self._numbers))
            else:
                self._reaches.append((slots[:0], slots[:0]))
                self._unplaced.append(ledger.tallies(self._numbers))

    def device_of(self, slots: Slots) -> Integers:
        """The position of each slot's device among the devices, which is also its lane."""
        return np.searchsorted(self._numbers, slots >> INDEX_BITS).astype(np.int64)

    def streams_in_use(self) -> list[Integers]:
        """For each stream, 1 for each device that reports to it around these slots, else 0."""
        in_use = [
            np.minimum(np.bincount(begins >> _LANE_BITS, minlength=self._numbers.size), 1)
            for begins, _ in self._reaches
        ]
        in_use[self._our_place][:] = 1
        return in_use

    def fullest_with(self, slots: Slots) -> tuple[Integers, list[Integers]]:
        """The windows that could be the fullest if `slots` were spent, and each stream's counts."""
        # A count rises only where some reach begins.
        new = self._reach(slots, _SAME_SLOTS)
        windows = np.concatenate([new[0], *(begins for begins, _ in self._reaches)])
        counts = [
            _count_within(reach, windows) + unplaced[windows >> _LANE_BITS]
            for reach, unplaced in zip(self._reaches, self._unplaced, strict=True)
        ]
        counts[self._our_place] += _count_within(new, windows)
        return windows, counts

    def lie_in_any(self, slots: Slots, windows: Integers) -> NDArray[np.bool_]:
        begins, ends = self._reach(slots, _SAME_SLOTS)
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
    """For each window, how many readings reach it."""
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

    @staticmethod
    def between(ours: Stream, theirs: Stream) -> "_SlotAlignment | None":
        """None if only one stream has a clock. Two without one line up by index."""
        if (ours.origin, ours.interval_seconds) == (theirs.origin, theirs.interval_seconds):
            return _SAME_SLOTS
        if ours.origin and ours.interval_seconds and theirs.origin and theirs.interval_seconds:
            origin = (theirs.origin - ours.origin) // _MICROSECOND
            return _SlotAlignment(
                ours.interval_seconds * 10**6, theirs.interval_seconds * 10**6, origin
            )
        return None

    def theirs(self, first: int, last: int) -> tuple[int, int]:
        """The first and last of their slots that count as any in a run of ours."""
        after, before = (first - 1) * self.our_interval, (last + 1) * self.our_interval
        return (
            (after - self.their_origin) // self.their_interval + 1,
            (before - 1 - self.their_origin) // self.their_interval,
        )

    def ours(self, indices: Slots) -> tuple[NDArray[Any], NDArray[Any]]:
        """The first and last of our slots that each of theirs counts as."""
        if self is _SAME_SLOTS:
            return indices, indices
        # A late index times a long interval does not fit 64 bits.
        starts = indices.astype(object) * self.their_interval + self.their_origin
        return starts // self.our_interval, -(-starts // self.our_interval)


_SAME_SLOTS = _SlotAlignment(1, 1, 0)
