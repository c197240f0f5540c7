"""The recorder of a `sketch` stream: it holds readings in memory until their epoch closes.

A closing epoch is drawn for as `recorder` draws for a slot, in one transaction that marks it as
spent. Memory changes only once that has committed, so a call that raises leaves all as it was.
Which epochs close, and which of those are reported, is decided from counts of readings alone.
"""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from hushwave_client.reporter.adapters import Parts, Placement
from hushwave_client.reporter.privacy.recorder import Recorder
from hushwave_client.reporter.recorded import Recorded, Unreported
from hushwave_client.reporter.state.bitmaps import Slots
from hushwave_client.reporter.state.ledger import refuse_duplicates
from hushwave_client.reporter.state.open_epochs import NO_ROW, OpenEpochs, Touched
from hushwave_shared.arrays import Floats, Integers, expand_runs
from hushwave_shared.kernels.base import Steps
from hushwave_shared.readings import as_readings

# Readings at a time, so that a call's temporary arrays stay small however large the call.
_READINGS_AT_ONCE = 2**16


class _Piece(NamedTuple):
    """All the readings that a call has for some devices, in the order of their slots."""

    slots: Slots
    values: Floats

    def __repr__(self) -> str:
        return f"<{self.slots.size} readings>"


class _Call:
    """What a call has settled so far, to be stored and then applied to memory."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.reports: list[tuple[Slots, Steps, Steps]] = []
        self.closed_rows: list[Integers] = []
        # For each piece, its epochs, and which of them are open afterwards.
        self.pieces: list[tuple[Touched, NDArray[np.bool_]]] = []
        self.opened = 0


class EpochRecorder(Recorder):
    def forget(self) -> Unreported:
        """Drop the open epochs, and say what has gone unreported since the last time."""
        unreported = Unreported(self.held, self._too_sparse, self._already_spent)
        self._start()
        return unreported

    @property
    def held(self) -> int:
        return int(self._open.counts.sum())

    def record(self, readings: NDArray[Any], placement: Placement) -> Recorded:
        """Record all of the readings, or raise and record none."""
        parts = Parts(placement, self._devices, _READINGS_AT_ONCE)

        def piece(number: int) -> _Piece:
            rows, slots = parts[number]
            values = as_readings(readings[rows]).ravel()
            if (slots[1:] < slots[:-1]).any():
                order = slots.argsort(kind="stable")
                slots, values = slots[order], values[order]
            return _Piece(slots, values)

        call = _Call()

        def settle() -> None:
            self._outbox.pack()  # Enters other streams' single reports in their ledgers.
            for number in range(len(parts)):
                self._settle(piece(number), call)
            self._reserve(call.opened - sum(map(len, call.closed_rows)))
            self._outbox.check_room(call.counts["reports"])
            if call.reports:
                self._outbox.add(*map(np.concatenate, zip(*call.reports, strict=True)))

        def remember() -> None:
            for rows in call.closed_rows:
                self._held[rows] = np.nan
                self._open.close(rows)
            for number, (epochs, stays_open) in enumerate(call.pieces):
                if stays_open.any():
                    self._hold(piece(number), epochs, stays_open)
            self._too_sparse += call.counts["too_sparse"]
            self._already_spent += call.counts["already_spent"]

        self._state.transact(settle, then=remember)
        return Recorded(**call.counts)

    def record_one(self, reading: float, device: str, index: int) -> Recorded:
        """The same for one reading, without a transaction if it only joins an open epoch."""
        number = self._devices.number(device)
        if self._state.in_memory(lambda: self._hold_one(reading, number, index)):
            return Recorded(clipped=self._count_clipped(reading), held=1)
        return self.record(np.array([reading]), Placement.of_one(device, index))

    def __reduce__(self) -> NoReturn:
        raise TypeError("raw readings cannot be copied or pickled")

    def _start(self) -> None:
        self._epoch = self._mechanism.slots_per_report
        self._held = np.full((1, self._epoch), np.nan, _narrowest_float(self._kernel))
        self._largest = float(np.finfo(self._held.dtype).max)
        self._open = OpenEpochs(self._epoch, self._held.nbytes)
        self._too_sparse = self._already_spent = 0

    def _settle(self, piece: _Piece, call: _Call) -> None:
        """Decide what becomes of each epoch that a piece touches, and draw for those reported."""
        present = ~np.isnan(piece.values)
        keys, positions = self._open.locate(piece.slots)
        epochs = self._open.touched_by(keys, positions, present)
        slots, positions, values = piece.slots[present], positions[present], piece.values[present]
        refuse_duplicates(self._devices, slots[1:][slots[1:] == slots[:-1]])
        if epochs.rows.any():
            earlier = self._held[epochs.rows.repeat(epochs.offered), positions]
            refuse_duplicates(self._devices, slots[~np.isnan(earlier)])

        sizes = epochs.offered + self._open.counts[epochs.rows]
        # An epoch that stays open is looked up again when it closes, as another process may win it.
        is_free = ~epochs.closes & (epochs.rows != NO_ROW)
        is_free[~is_free] = self._ledger.are_free(epochs.keys[~is_free])
        stays_open = is_free & ~epochs.closes & (sizes > 0)
        is_sparse = is_free & epochs.closes & (2 * sizes < self._epoch)
        is_due = is_free & epochs.closes & ~is_sparse
        is_reported = is_due.copy()
        if is_due.any():
            if self._budget:
                is_reported[is_due] = self._budget.admit(epochs.keys[is_due])
            is_reported[is_reported] = self._ledger.spend(epochs.keys[is_reported])
            call.reports += self._draw(epochs, is_reported.nonzero()[0], positions, values)

        call.closed_rows.append(epochs.rows[epochs.closes & (epochs.rows != NO_ROW)])
        call.opened += int(np.count_nonzero(stays_open & (epochs.rows == NO_ROW)))
        call.pieces.append((epochs, stays_open))
        call.counts.update(
            recorded=int(sizes[is_reported].sum()),
            already_spent=int(sizes[~is_free].sum()),
            missing=present.size - slots.size,
            skipped=int(sizes[is_due & ~is_reported].sum()),
            clipped=self._mechanism.count_clipped(values),
            held=int(epochs.offered[stays_open].sum()),
            too_sparse=int(sizes[is_sparse].sum()),
            reports=int(np.count_nonzero(is_reported)),
        )

    def _draw(
        self, epochs: Touched, chosen: Integers, positions: Integers, values: Floats
    ) -> Iterator[tuple[Slots, Steps, Steps]]:
        """A report for each chosen epoch, from the readings held and those of the piece."""
        starts = epochs.offered.cumsum() - epochs.offered
        at_once = math.ceil(_READINGS_AT_ONCE / self._epoch)
        for first in range(0, chosen.size, at_once):
            part = chosen[first : first + at_once]
            rows = self._held[epochs.rows[part]]
            new = expand_runs(starts[part], epochs.offered[part])
            # Rounded as the held ones were, or a constant epoch would have a step between them.
            cells = np.arange(part.size).repeat(epochs.offered[part]), positions[new]
            rows[cells] = values[new].clip(-self._largest, self._largest)
            yield epochs.keys[part], *self._mechanism.privatize(as_readings(rows))

    def _reserve(self, change: int) -> None:
        self._open.reserve(change)
        if (size := len(self._held)) < self._open.counts.size:
            # In place, since a copy would double the memory of a large fleet. No view of it lasts.
            try:
                self._held.resize((self._open.counts.size, self._epoch), refcheck=False)
            finally:  # Even after Ctrl-C, the new rows' zeros must not pass for readings.
                self._held[size:] = np.nan

    def _hold(self, piece: _Piece, epochs: Touched, stays_open: NDArray[np.bool_]) -> None:
        rows = epochs.rows * stays_open
        is_new = stays_open & (rows == NO_ROW)
        rows[is_new] = self._open.open(epochs.keys[is_new])
        present = (~np.isnan(piece.values)).nonzero()[0]
        kept = present[stays_open.repeat(epochs.offered)]
        rows, counts = rows[stays_open], epochs.offered[stays_open]
        cells = rows.repeat(counts), self._open.locate(piece.slots[kept])[1]
        self._held[cells] = piece.values[kept].clip(-self._largest, self._largest)
        self._open.counts[rows] += counts

    def _hold_one(self, reading: float, number: int, index: int) -> bool:
        cell = self._open.row_that_stays_open(number, index), index % self._epoch
        if cell[0] == NO_ROW or math.isnan(reading) or not math.isnan(self._held.item(cell)):
            return False
        self._held[cell] = min(max(reading, -self._largest), self._largest)
        self._open.counts[cell[0]] += 1
        return True


def _narrowest_float(kernel: Any) -> type[np.floating[Any]]:
    """Single precision halves the memory. Use it if it tells 100,000 steps of the range apart."""
    largest = max(abs(kernel.low), abs(kernel.high))
    is_fine = 1e-20 < largest < min(1e20, 64 * (kernel.high - kernel.low))
    return np.float32 if is_fine else np.float64
