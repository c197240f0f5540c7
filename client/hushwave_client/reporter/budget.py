"""What each device has spent over all the streams of a state, counted exactly."""

import math
from dataclasses import dataclass
from datetime import timedelta
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hushwave_client.errors import BudgetExceeded
from hushwave_client.reporter import pages
from hushwave_client.reporter.ledger import Devices, Ledger
from hushwave_client.reporter.pages import INDEX_BITS, INDEX_MASK, Slots
from hushwave_client.reporter.state import State
from hushwave_client.reporter.streams import known_streams
from hushwave_shared.arrays import run_slices
from hushwave_shared.stream import Stream

Counts = NDArray[np.int64]

# Wide enough for every index, with the longest window on both sides of it.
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

    def check(self, state: State, devices: Devices, stream: Stream, slots: Slots) -> None:
        """Inside the transaction that has just spent `slots`, raise if that was too much."""
        ledgers = [(Ledger(state, key), other) for key, _, other in known_streams(state)]
        for part in run_slices(pages.block_of(slots >> INDEX_BITS)):
            numbers, counts = (
                _in_all(ledgers, slots[part])
                if self.window is None
                else _in_windows(ledgers, slots[part], stream, self.window)
            )
            spent, unit = _weighed(counts, [as_written(other.alpha) for _, other in ledgers])
            worst = int(spent.argmax())
            if (most := int(spent[worst]) * unit) > self.total:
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

    A window is named by its device and its last index, laid out on one line with a lane for each
    device. A reading counts from the first window that meets it to the last.
    """
    numbers = np.unique(slots >> INDEX_BITS)
    indices = slots & INDEX_MASK
    first, last = int(indices.min()) - window + 1, int(indices.max()) + window - 1

    def windows_meeting(spent: Slots, clock: _Clock) -> tuple[Slots, Slots]:
        lanes = np.searchsorted(numbers, spent >> INDEX_BITS) << _LANE_BITS
        begin, end = (
            np.clip(ours, first, last).astype(np.int64) - first + lanes
            for ours in clock.ours(spent & INDEX_MASK)
        )
        return begin, end + window - 1

    clocks = [_Clock.between(stream, other) for _, other in ledgers]
    reaches = [
        windows_meeting(ledger.spent_between(numbers, *clock.theirs(first, last)), clock)
        if clock
        else None
        for (ledger, _), clock in zip(ledgers, clocks, strict=True)
    ]
    # A count rises only where a reading's reach begins.
    windows = np.concatenate([reach[0] for reach in reaches if reach])
    windows = windows[_count_within(windows_meeting(slots, _SAME_CLOCK), windows) > 0]
    lanes = windows >> _LANE_BITS
    return numbers[lanes], [
        # Readings that cannot be placed on this stream's clock might lie in any window.
        _count_within(reach, windows) if reach else ledger.tallies(numbers)[lanes]
        for (ledger, _), reach in zip(ledgers, reaches, strict=True)
    ]


def _count_within(reach: tuple[Slots, Slots], windows: Slots) -> Counts:
    begins, ends = reach
    return np.searchsorted(begins, windows, side="right") - np.searchsorted(ends, windows)


def _weighed(counts: list[Counts], alphas: list[Fraction]) -> tuple[NDArray[Any], Fraction]:
    """Σ count·α as whole multiples of a unit, and that unit."""
    unit = Fraction(1, math.lcm(*(alpha.denominator for alpha in alphas)))
    prices = [int(alpha / unit) for alpha in alphas]
    fits = sum(prices) * (1 + max(int(each.max()) for each in counts)) < 2**63
    kind = np.int64 if fits else object
    return np.array(prices, dtype=kind) @ np.array(counts).astype(kind), unit


@dataclass(frozen=True)
class _Clock:
    """Another stream's slots against ours, in microseconds."""

    our_interval: int
    their_interval: int
    their_origin: int

    @staticmethod
    def between(ours: Stream, theirs: Stream) -> "_Clock | None":
        """Streams without a clock line up by index, but not with one that has a clock."""
        if (ours.origin, ours.interval_seconds) == (theirs.origin, theirs.interval_seconds):
            return _SAME_CLOCK
        if ours.origin and ours.interval_seconds and theirs.origin and theirs.interval_seconds:
            origin = (theirs.origin - ours.origin) // _MICROSECOND
            return _Clock(ours.interval_seconds * 10**6, theirs.interval_seconds * 10**6, origin)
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
        if self is _SAME_CLOCK:
            return indices, indices
        # A late index times a long interval does not fit 64 bits.
        starts = indices.astype(object) * self.their_interval + self.their_origin
        return starts // self.our_interval, (starts + self.their_interval - 1) // self.our_interval


_SAME_CLOCK = _Clock(1, 1, 0)
