"""What each device has spent over all the streams of a state, counted exactly."""

import math
from dataclasses import dataclass
from datetime import timedelta
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hushwave_client.errors import BudgetExceeded
from hushwave_client.reporter.state import State, bitmaps
from hushwave_client.reporter.state.bitmaps import INDEX_BITS, INDEX_MASK, Slots
from hushwave_client.reporter.state.devices import KnownDevices
from hushwave_client.reporter.state.ledger import Ledger
from hushwave_client.reporter.streams import known_streams
from hushwave_shared.arrays import run_slices
from hushwave_shared.stream import Stream

Counts = NDArray[np.int64]

# Windows are numbered so that each device has a range of its own, its lane. A lane is wide enough
# for every index, with the longest window on both sides of it.
_LANE_BITS = 46
_MICROSECOND = timedelta(microseconds=1)


def as_written(number: float) -> Fraction:
    """The decimal that a person wrote, so that three times 0.1 is 0.3."""
    return Fraction(str(number))


def total_spent(state: State, number: int) -> Fraction:
    """Inside a transaction, all that a device has spent."""
    device = np.array([number])
    return sum(
        (
            as_written(stream.alpha) * int(Ledger(state, key).tallies(device)[0])
            for key, _, stream in known_streams(state)
        ),
        Fraction(),
    )


@dataclass(frozen=True)
class Budget:
    """The most α that a device may spend: overall, or in any run of `window` slots."""

    total: Fraction
    window: int | None

    def check(self, state: State, devices: KnownDevices, stream: Stream, slots: Slots) -> None:
        """Inside the transaction that has just spent `slots`, raise if that was too much."""
        ledgers = [(Ledger(state, key), other) for key, _, other in known_streams(state)]
        # The ledger reads one block of devices at a time.
        for part in run_slices(bitmaps.block_of(slots >> INDEX_BITS)):
            numbers, counts = (
                _in_all(ledgers, slots[part])
                if self.window is None
                else _in_windows(ledgers, slots[part], stream, self.window)
            )
            spent, unit = _total_alpha(counts, [as_written(other.alpha) for _, other in ledgers])
            worst = int(spent.argmax())
            most = int(spent[worst]) * unit
            if most > self.total:
                (name,) = devices.names(numbers[[worst]])
                span = "in all" if self.window is None else f"in a run of {self.window} slots"
                raise BudgetExceeded(
                    f"device {name!r} would have spent α = {float(most)} {span}, over all its "
                    f"streams, and its budget is {float(self.total)}; nothing was recorded"
                )


def _in_all(ledgers: list[tuple[Ledger, Stream]], slots: Slots) -> tuple[Slots, list[Counts]]:
    """The devices, and for each stream how many readings each has spent."""
    numbers = np.unique(slots >> INDEX_BITS)
    return numbers, [ledger.tallies(numbers) for ledger, _ in ledgers]


def _in_windows(
    ledgers: list[tuple[Ledger, Stream]], slots: Slots, stream: Stream, window: int
) -> tuple[Slots, list[Counts]]:
    """As `_in_all`, for each window that holds a new slot and could be the fullest.

    A window is numbered by its last index, within its device's lane, so that one sorted search
    serves all devices. A reading's reach is the first and last of the windows that overlap it.
    """
    numbers = np.unique(slots >> INDEX_BITS)
    indices = slots & INDEX_MASK
    first, last = int(indices.min()) - window + 1, int(indices.max()) + window - 1

    def windows_meeting(spent: Slots, alignment: _SlotAlignment) -> tuple[Slots, Slots]:
        lanes = np.searchsorted(numbers, spent >> INDEX_BITS) << _LANE_BITS
        begin, end = (
            np.clip(ours, first, last).astype(np.int64) - first + lanes
            for ours in alignment.ours(spent & INDEX_MASK)
        )
        return begin, end + window - 1

    alignments = [_SlotAlignment.between(stream, other) for _, other in ledgers]
    reaches = [
        windows_meeting(ledger.spent_between(numbers, *alignment.theirs(first, last)), alignment)
        if alignment
        else None
        for (ledger, _), alignment in zip(ledgers, alignments, strict=True)
    ]
    # The fullest window is one where some reach begins, since a count rises only there.
    windows = np.concatenate([reach[0] for reach in reaches if reach])
    windows = windows[_count_within(windows_meeting(slots, _SAME_SLOTS), windows) > 0]
    lanes = windows >> _LANE_BITS
    return numbers[lanes], [
        # Readings that cannot be placed on this stream's clock might lie in any window.
        _count_within(reach, windows) if reach else ledger.tallies(numbers)[lanes]
        for (ledger, _), reach in zip(ledgers, reaches, strict=True)
    ]


def _count_within(reach: tuple[Slots, Slots], windows: Slots) -> Counts:
    """For each window, how many readings reach it."""
    begins, ends = reach
    return np.searchsorted(begins, windows, side="right") - np.searchsorted(ends, windows)


def _total_alpha(counts: list[Counts], alphas: list[Fraction]) -> tuple[NDArray[Any], Fraction]:
    """Σ count·α as whole multiples of a unit, and that unit."""
    unit = Fraction(1, math.lcm(*(alpha.denominator for alpha in alphas)))
    units_per_reading = [int(alpha / unit) for alpha in alphas]
    fits = sum(units_per_reading) * (1 + max(int(each.max()) for each in counts)) < 2**63
    kind = np.int64 if fits else object
    return np.array(units_per_reading, dtype=kind) @ np.array(counts).astype(kind), unit


@dataclass(frozen=True)
class _SlotAlignment:
    """How another stream's slots overlap ours. In microseconds, with our origin at 0."""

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
        """The first and last of their slots that overlap a run of ours."""
        start, stop = first * self.our_interval, (last + 1) * self.our_interval
        return (
            (start - self.their_origin) // self.their_interval,
            (stop - 1 - self.their_origin) // self.their_interval,
        )

    def ours(self, indices: Slots) -> tuple[NDArray[Any], NDArray[Any]]:
        """The first and last of our slots that each of theirs overlaps."""
        if self is _SAME_SLOTS:
            return indices, indices
        # A late index times a long interval does not fit 64 bits.
        starts = indices.astype(object) * self.their_interval + self.their_origin
        return starts // self.our_interval, (starts + self.their_interval - 1) // self.our_interval


_SAME_SLOTS = _SlotAlignment(1, 1, 0)
