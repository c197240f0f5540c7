"""The only place where a reporter draws noise.

One transaction finds a slot free, draws its report, stores the report and marks the slot as
spent. No other thread or process can come between those steps, and a report can be sent only once
they are committed. A crash before the commit loses a draw that nobody has seen, at no cost.
"""

import math
import os
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushwave_client.errors import DuplicateReading
from hushwave_client.reporter.budget import Budget
from hushwave_client.reporter.inputs import Columns
from hushwave_client.reporter.ledger import Devices, Ledger, OwnSlots
from hushwave_client.reporter.outbox import Outbox
from hushwave_client.reporter.pages import INDEX_BITS, INDEX_MASK, Slots
from hushwave_client.reporter.state import State, transaction
from hushwave_client.reporter.streams import KnownStream


class Recorded(NamedTuple):
    """What became of the readings of one call."""

    recorded: int
    already_spent: int
    missing: int


_RECORDED, _ALREADY_SPENT, _MISSING = Recorded(1, 0, 0), Recorded(0, 1, 0), Recorded(0, 0, 1)


class Recorder:
    def __init__(
        self,
        state: State,
        devices: Devices,
        outbox: Outbox,
        stream: KnownStream,
        budget: Budget | None,
    ) -> None:
        self._state, self._devices, self._outbox, self._budget = state, devices, outbox, budget
        self._stream, self._mechanism = stream.parameters, stream.parameters.mechanism
        self._ledger = Ledger(state, stream.key)
        self._own = OwnSlots()

    def record(self, columns: Columns, outbox_limit: int) -> Recorded:
        """Record all of the readings, or raise and record none."""
        numbers = self._devices.numbers(columns.names)[columns.codes]
        present = ~np.isnan(columns.readings)
        slots = np.broadcast_to(numbers << INDEX_BITS | columns.indices, present.shape)[present]
        readings = columns.readings[present]
        if (slots[1:] <= slots[:-1]).any():
            order = np.argsort(slots)
            slots, readings = slots[order], readings[order]
        fresh = self._draw_once(slots, readings, outbox_limit)
        return Recorded(fresh, slots.size - fresh, present.size - slots.size)

    def record_one(self, reading: float, device: str, index: int, outbox_limit: int) -> Recorded:
        """The same for one reading, at a fraction of the cost if there is no budget to check."""
        if self._budget:
            columns = Columns(np.array([reading]), [device], np.array(0), np.array(index))
            return self.record(columns, outbox_limit)
        slot = self._devices.number(device) << INDEX_BITS | index
        if math.isnan(reading):
            return _MISSING
        return self._draw_one_once(slot, reading, outbox_limit)

    @transaction
    def _draw_once(self, slots: Slots, readings: NDArray[np.float64], outbox_limit: int) -> int:
        self._refuse_duplicates(slots[1:][slots[1:] == slots[:-1]])
        self._outbox.pack()
        is_fresh = self._ledger.spend(slots)
        self._refuse_duplicates(self._own.among(slots[~is_fresh]))
        fresh = slots[is_fresh]
        if self._budget:
            self._budget.check(self._state, self._devices, self._stream, fresh)
        self._outbox.check_room(fresh.size, outbox_limit)
        self._outbox.add(fresh, *self._stream.privatize_steps(readings[is_fresh]))
        self._own.add(fresh)
        return fresh.size

    @transaction
    def _draw_one_once(self, slot: int, reading: float, outbox_limit: int) -> Recorded:
        if self._ledger.is_spent(slot):
            self._refuse_duplicates(self._own.among(np.array([slot])))
            return _ALREADY_SPENT
        self._outbox.check_room(1, outbox_limit)
        self._outbox.add_one(slot, *self._mechanism.draw(np.array([reading]), os.urandom))
        self._own.add_one(slot)
        return _RECORDED

    def _refuse_duplicates(self, slots: Slots) -> None:
        if slots.size:
            (name,) = self._devices.names(slots[:1] >> INDEX_BITS)
            raise DuplicateReading(
                f"device {name!r} has a second reading for index {slots[0] & INDEX_MASK}, and a "
                "slot takes one; if readings are finer than the stream's interval, aggregate them "
                "first. Nothing of this call was recorded"
            )
