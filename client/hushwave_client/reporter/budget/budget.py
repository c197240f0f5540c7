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
from hushwave_client.reporter.streams import KnownStream, known_streams, slots_in
from hushwave_shared.arrays import Integers, run_slices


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
        self._window = (
            None if window is None else slots_in("budget_window", window, stream.parameters)
        )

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
        ours = self._stream.parameters
        if as_written(ours.alpha) > self._total:
            raise BudgetExceeded(
                f"the stream costs {ours.privacy_loss}. A window's whole budget is "
                f"{float(self._total)}; nothing was recorded"
            )
        windows = Windows(self._state, streams, self._stream, slots, window)
        reports = windows.most_reports[streams.index(self._stream)]
        affordable = np.clip(self._turns(streams, windows), 1, reports).astype(np.int64)
        fits = schedule.are_chosen(
            slots, self._state.seed(), reports, affordable[windows.device_of(slots)]
        )
        # The schedule alone cannot see what other streams, or other budgets, have spent.
        if fits.any():
            candidates, counts = windows.fullest_with(slots[fits])
            spent, unit = _total_alpha(streams, counts)
            is_overspent = np.asarray(spent > self._total // unit, dtype=np.bool_)
            has_no_room = windows.lie_in_any(slots[fits], candidates[is_overspent])
            # Noted, so that the other streams leave this one its turns though it has spent none.
            Ledger(self._state, self._stream.key).crowded_out().spend(slots[fits][has_no_room])
            fits[fits] = ~has_no_room
        return fits

    def _turns(self, streams: list[KnownStream], windows: Windows) -> NDArray[Any]:
        """How many reports each device may make to our stream in a window.

        The streams that it is reporting to take equal turns, so that none starves another. An epoch
        is charged only as it closes, so a `sketch` stream's turns are always kept for it, but no
        more of them than a window has epochs.
        """
        in_use = windows.streams_in_use
        kept = [each != self._stream and each.parameters.slots_per_report > 1 for each in streams]
        turn_cost, unit = _total_alpha(streams, [n | k for n, k in zip(in_use, kept, strict=True)])
        others_cost, _ = _total_alpha(
            streams, [n * (not k) for n, k in zip(in_use, kept, strict=True)]
        )
        left = self._total - sum(
            as_written(each.parameters.alpha) * most
            for each, most, is_kept in zip(streams, windows.most_reports, kept, strict=True)
            if is_kept
        )
        turns: NDArray[Any] = np.maximum(
            self._total // unit // turn_cost.astype(object),
            left // unit // others_cost.astype(object),
        )
        return turns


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
