"""Where estimators get their reports: the store, or arrays in memory."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from hushwave_server.reports.arrivals import arrange
from hushwave_server.reports.codes import Coding
from hushwave_server.reports.keys import GROUPS, ORDINAL_BITS, hash_group
from hushwave_server.reports.rows import ReportRows
from hushwave_server.reports.scanned import ScannedReports
from hushwave_server.reports.sums import DeviceLevels, SlotTotals, Sums
from hushwave_shared import Stream
from hushwave_shared.arrays import Integers
from hushwave_shared.batch import batch_of_columns


class Reports(Protocol):
    """A fixed set of reports of one stream."""

    @property
    def stream(self) -> Stream: ...

    @property
    def conflicts(self) -> int:
        """The stream's reports that came for a filled slot, and differed from the one there."""

    @property
    def stream_reports(self) -> int:
        """How many reports the whole stream has, selected or not."""

    @property
    def least_devices(self) -> int:
        """How many devices a bin of a profile or a series must have for the caller to see it."""

    def marginal_sums(self) -> Sums:
        """One row, for all the reports and lag 0 alone. It is quicker than the sums of pairs."""

    def sums_by_time(self) -> Sums:
        """A row for each piece of time that has reports, in order. A pair is in its later piece.

        Pieces are aligned blocks of a power of two slots. A block is halved while it has more than
        a 32nd of the reports and more than one slot, so a stray clock moves no other piece.
        """

    def sums_by_device(self) -> Sums:
        """A row for each of the DEVICE_GROUPS groups of devices, empty or not."""

    def device_levels(self) -> DeviceLevels: ...

    def device_totals(self) -> tuple[Integers, Integers]:
        """The devices' numbers, ascending, and a row with the count, Σs and Σs² of each."""

    def totals_by_slot(self) -> Iterator[SlotTotals]:
        """Chunks that add up to each slot's totals. A slot may be in several chunks."""

    def device_slots(self, start: int, stop: int) -> Iterator[tuple[Integers, Integers]]:
        """The device and slot of each report that `totals_by_slot` counts, in a scan's order.

        They include all those of the slots from `start` up to `stop`.
        """

    def scan(self) -> Iterator[ReportRows]:
        """All the reports, a chunk of rows at a time. Each call starts a new scan.

        No chunk or row is empty. Each device's stretches come in ascending order, and so do the
        devices, to within DEVICE_DISORDER.
        """


class ArrayReports(ScannedReports):
    """Reports in memory, in the units of the JSON form.

    `index` defaults to 0, 1, 2, ... Two-dimensional z1 and z2 are devices by slots: `device` then
    names the rows and `index` the columns. As on the server, the first report for a slot stands.

    `ArrayReports(stream, *stream.privatize(readings))` is one device's reports from index 0.
    """

    def __init__(
        self, stream: Stream, z1: object, z2: object, index: object = None, device: object = None
    ) -> None:
        super().__init__(stream)
        z1, z2 = np.asarray(z1), np.asarray(z2)
        if index is None:
            index = np.arange(z1.shape[-1] if z1.ndim else 1)
        if z1.ndim == 2:
            names = [str(row) for row in range(len(z1))] if device is None else device
            device = np.repeat(np.asarray(names, dtype=object), z1.shape[1])
            index, z1, z2 = np.tile(np.asarray(index), len(z1)), z1.ravel(), z2.ravel()
        mechanism = stream.mechanism
        batch = batch_of_columns(mechanism, "0" if device is None else device, index, z1, z2)
        self._chunks: list[ReportRows] = []
        self.conflicts = self.stream_reports = 0
        if batch.reports:
            steps = (np.frombuffer(z, mechanism.step_type) for z in (batch.z1, batch.z2))
            codes = Coding(mechanism).pack(*steps)
            devices = np.array(_number_devices(batch.run_names()))
            for part in arrange(devices, batch.run_starts(), batch.run_lengths(), codes):
                self._chunks.append(part.to_rows())
                self.stream_reports += int(np.count_nonzero(self._chunks[-1].codes))
                self.conflicts += part.count_conflicts(self._chunks[-1].codes)

    def _scan(self, start: int, stop: int) -> Iterator[ReportRows]:
        return filter(len, (rows.between(start, stop) for rows in self._chunks))


def _number_devices(names: list[str]) -> list[int]:
    """Number devices in the store's way: by hash group, and counting up within each."""
    next_numbers = [group << ORDINAL_BITS for group in range(GROUPS)]
    numbers = {}
    for name in dict.fromkeys(names):
        group = hash_group(name.encode())
        numbers[name] = next_numbers[group]
        next_numbers[group] += 1
    return [numbers[name] for name in names]
