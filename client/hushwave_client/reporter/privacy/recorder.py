"""Where a reporter draws noise, once for each slot.

One transaction finds a slot free, draws its report, stores the report and marks the slot as
spent. No other thread or process can come between those steps, and a report can be sent only once
they are committed. A crash before the commit loses a draw that nobody has seen, at no cost.
"""

import math
import os
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from hushwave_client.reporter.adapters import Placement
from hushwave_client.reporter.budget import Budget
from hushwave_client.reporter.delivery.outbox import Outbox
from hushwave_client.reporter.recorded import Recorded, Unreported
from hushwave_client.reporter.state import State
from hushwave_client.reporter.state.bitmaps import INDEX_BITS, Slots
from hushwave_client.reporter.state.devices import KnownDevices
from hushwave_client.reporter.state.ledger import Ledger, OwnSlots, refuse_duplicates
from hushwave_client.reporter.streams import KnownStream
from hushwave_shared.arrays import Floats
from hushwave_shared.readings import as_readings


class Recorder:
    def __init__(
        self,
        state: State,
        devices: KnownDevices,
        outbox: Outbox,
        stream: KnownStream,
        budget: Budget | None,
    ) -> None:
        self._state = state
        self._devices = devices
        self._outbox = outbox
        self._budget = budget
        self._kernel = stream.parameters.kernel
        self._mechanism = stream.parameters.mechanism
        self._ledger = Ledger(state, stream.key)
        self._start()

    def _start(self) -> None:
        self._own = OwnSlots()

    @property
    def held(self) -> int:
        """How many readings are kept between calls."""
        return 0

    def forget(self) -> Unreported:
        return Unreported()

    def record(self, readings: NDArray[Any], placement: Placement) -> Recorded:
        """Record all of the readings, or raise and record none."""
        readings = as_readings(readings)
        present = ~np.isnan(readings)
        slots = np.broadcast_to(placement.slots(self._devices), readings.shape)[present]
        readings = readings[present]
        if (slots[1:] <= slots[:-1]).any():
            order = np.argsort(slots)
            slots, readings = slots[order], readings[order]
        fresh, skipped = self._state.transact(lambda: self._draw_once(slots, readings))
        spent, missing = slots.size - fresh - skipped, present.size - slots.size
        return Recorded(fresh, spent, missing, skipped, self._mechanism.count_clipped(readings))

    def record_one(self, reading: float, device: str, index: int) -> Recorded:
        """The same for one reading, at a fraction of the cost if there is no budget to check."""
        if self._budget:
            return self.record(np.array([reading]), Placement.of_one(device, index))
        slot = self._devices.number(device) << INDEX_BITS | index
        if math.isnan(reading):
            return Recorded(0, 0, 1)
        readings = np.array([reading])
        fresh = self._state.transact(lambda: self._draw_one_once(slot, readings))
        return Recorded(fresh, 1 - fresh, 0, 0, self._count_clipped(reading))

    def _count_clipped(self, reading: float) -> int:
        # numpy compares a scalar several times as fast as an array of one.
        return self._mechanism.count_clipped(cast(Floats, np.float64(reading)))

    def _draw_once(self, slots: Slots, readings: Floats) -> tuple[int, int]:
        """Returns how many readings were drawn for, and how many the budget skipped."""
        refuse_duplicates(self._devices, slots[1:][slots[1:] == slots[:-1]])
        self._outbox.pack()  # Enters the slots of single reports in the ledger.
        offered = slots.size
        if self._budget:
            is_admitted = self._budget.admit(slots)
            slots, readings = slots[is_admitted], readings[is_admitted]
        is_fresh = self._ledger.spend(slots)
        refuse_duplicates(self._devices, self._own.among(slots[~is_fresh]))
        fresh = slots[is_fresh]
        self._outbox.check_room(fresh.size)
        self._outbox.add(fresh, *self._mechanism.privatize(readings[is_fresh]))
        self._own.add(fresh)
        return fresh.size, offered - slots.size

    def _draw_one_once(self, slot: int, reading: Floats) -> int:
        if self._ledger.is_spent(slot):
            refuse_duplicates(self._devices, self._own.among(np.array([slot])))
            return 0
        self._outbox.check_room(1)
        self._outbox.add_one(slot, *self._mechanism.draw(reading, os.urandom))
        self._own.add_one(slot)
        return 1
