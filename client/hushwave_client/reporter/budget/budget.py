"""A device's privacy budget, counted exactly."""

import math
from datetime import timedelta
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hushwave_client.errors import BudgetExceeded
from hushwave_client.reporter.budget import schedule
from hushwave_client.reporter.budget.windows import Windows
from hushwave_client.reporter.state import State, bitmaps
from hushwave_client.reporter.state.bitmaps import INDEX_BITS, Slots
from hushwave_client.reporter.state.devices import KnownDevices
from hushwave_client.reporter.state.ledger import Ledger
from hushwave_client.reporter.streams import KnownStream, known_streams
from hushwave_shared import limits
from hushwave_shared.arrays import Integers, run_slices
from hushwave_shared.durations import duration_as_option
from hushwave_shared.errors import InvalidInput
from hushwave_shared.stream import Stream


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


class Budget:
    """The most α that a device may spend over a state's streams: in all, or in a window."""

    def __init__(
        self,
        state: State,
        devices: KnownDevices,
        stream: KnownStream,
        total: Fraction,
        window: timedelta | int | None,
    ) -> None:
        self._state = state
        self._devices = devices
        self._stream = stream
        self._total = total
        self._window = None if window is None else _slots_in(window, stream.parameters)

    def admit(self, slots: Slots) -> NDArray[np.bool_]:
        """Inside a transaction, which of these sorted slots the budget lets through.

        Those already spent cost nothing, and pass. A window skips what it cannot afford, whereas a
        budget for all time raises.
        """
        is_free = Ledger(self._state, self._stream.key).are_free(slots)
        free = slots[is_free]
        streams = known_streams(self._state)
        fits = np.ones(free.size, dtype=np.bool_)
        # The ledger reads one block of devices at a time.
        for part in run_slices(bitmaps.block_of(free >> INDEX_BITS)):
            if self._window is None:
                self._check_in_all(streams, free[part])
            else:
                fits[part] = self._fit_in_windows(streams, free[part], self._window)
        is_admitted = ~is_free
        is_admitted[is_free] = fits
        return is_admitted

    def _check_in_all(self, streams: list[KnownStream], slots: Slots) -> None:
        numbers, new = np.unique(slots >> INDEX_BITS, return_counts=True)
        counts = [
            Ledger(self._state, each.key).tallies(numbers) + new * (each.key == self._stream.key)
            for each in streams
        ]
        spent, unit = _total_alpha(streams, counts)
        worst = int(spent.argmax())
        if (most := int(spent[worst]) * unit) > self._total:
            (name,) = self._devices.names(numbers[[worst]])
            raise BudgetExceeded(
                f"device {name!r} would have spent α = {float(most)} in all, over all its "
                f"streams, and its budget is {float(self._total)}; nothing was recorded"
            )

    def _fit_in_windows(
        self, streams: list[KnownStream], slots: Slots, window: int
    ) -> NDArray[np.bool_]:
        alpha = self._stream.parameters.alpha
        if as_written(alpha) > self._total:
            raise BudgetExceeded(
                f"one reading costs α = {alpha}, and a window's whole budget is "
                f"{float(self._total)}; nothing was recorded"
            )
        windows = Windows(self._state, streams, self._stream, slots, window)
        # The streams that a device is reporting to take equal turns, so that none starves another.
        round_cost, unit = _total_alpha(streams, windows.streams_in_use())
        rounds = self._total // unit // round_cost.astype(object)
        affordable = np.clip(rounds, 1, window).astype(np.int64)[windows.device_of(slots)]
        fits = schedule.are_chosen(slots, self._state.seed(), window, affordable)
        # The schedule alone cannot see what other streams, or other budgets, have spent.
        if fits.any():
            candidates, counts = windows.fullest_with(slots[fits])
            spent, unit = _total_alpha(streams, counts)
            is_overspent = np.asarray(spent > self._total // unit, dtype=np.bool_)
            fits[fits] = ~windows.lie_in_any(slots[fits], candidates[is_overspent])
        return fits


def _slots_in(window: timedelta | int, stream: Stream) -> int:
    """The most slots that can start within a window.

    A timed stream takes no number of slots, since the server says how long a slot is.
    """
    interval = stream.interval_seconds
    if isinstance(window, timedelta):
        if interval is None:
            raise InvalidInput(
                "budget_window", f"stream {stream.name!r} has no clock, so give a number of slots"
            )
        window = -(-window // timedelta(seconds=interval))
    elif interval is not None:
        same = duration_as_option(min(window, limits.MAX_INDEX) * interval)
        raise InvalidInput(
            "budget_window",
            f"stream {stream.name!r} is timed, so give a duration: by the slots that the server "
            f'states, {window} of them are "{same}"',
        )
    return min(window, limits.MAX_INDEX + 1)


def _total_alpha(
    streams: list[KnownStream], counts: list[Integers]
) -> tuple[NDArray[Any], Fraction]:
    """Σ count·α over the streams, as whole multiples of a unit, and that unit."""
    alphas = [as_written(stream.parameters.alpha) for stream in streams]
    unit = Fraction(1, math.lcm(*(alpha.denominator for alpha in alphas)))
    units_per_reading = [int(alpha / unit) for alpha in alphas]
    fits = sum(units_per_reading) * (1 + max(int(each.max()) for each in counts)) < 2**63
    kind = np.int64 if fits else object
    return np.array(units_per_reading, dtype=kind) @ np.array(counts).astype(kind), unit
