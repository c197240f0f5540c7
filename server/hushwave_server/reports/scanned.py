"""Sums of a set of reports, from stored blocks where there are any and from scans elsewhere."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from hushwave_server.reports.blocks import ALL_TIME, PIECES, Blocks, Range, count_at, cut_time
from hushwave_server.reports.keys import DEVICE_GROUPS
from hushwave_server.reports.pair_sums import strips_by_device
from hushwave_server.reports.rows import ReportRows
from hushwave_server.reports.summaries import summary_for
from hushwave_server.reports.summing import StretchCounts, sum_ranges, sum_rows, sum_slots
from hushwave_server.reports.sums import DeviceLevels, DeviceTotals, SlotTotals, Sums, sum_levels
from hushwave_shared import Stream
from hushwave_shared.arrays import Integers
from hushwave_shared.lazy import lazy_property


class ScannedReports(ABC):
    """`Reports` for whatever can be scanned. A subclass may supply stored sums for some blocks.

    The selected reports are those from `_start` up to `_stop`, and all lie in `_blocks`.
    """

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.least_devices = 1
        self._summary = summary_for(stream)
        self._start, self._stop = 0, ALL_TIME

    @abstractmethod
    def _scan(self, start: int, stop: int) -> Iterator[ReportRows]:
        """The selected reports from `start` up to `stop`."""

    @lazy_property
    def _blocks(self) -> tuple[Blocks, NDArray[np.bool_]]:
        """Blocks that hold all the selected reports, and whether each one's sums are stored.

        Only the counts of those that are stored need be right.
        """
        return Blocks(*np.array([[0], [ALL_TIME], [0]])), np.array([False])

    def _add_stored(self, table: Integers, rows: Integers, columns: Integers | slice) -> None:
        """Add those columns of each block's stored sums to its row of `table`, unless it is -1."""
        assert (rows < 0).all(), "no sums are stored"

    def _expect_scans(self, ranges: list[Range]) -> None:  # noqa: B027
        """These ranges are about to be scanned several times, in parts."""

    def scan(self) -> Iterator[ReportRows]:
        return self._scan(0, ALL_TIME)

    def marginal_sums(self) -> Sums:
        return self._marginal_sums

    def sums_by_time(self) -> Sums:
        return self._sums_by_time

    def sums_by_device(self) -> Sums:
        return self._sums_by_device

    def device_totals(self) -> tuple[Integers, Integers]:
        return self._device_totals

    def device_levels(self) -> DeviceLevels:
        return DeviceLevels(*sum_levels(self._device_totals[1]).tolist())

    def totals_by_slot(self) -> Iterator[SlotTotals]:
        if self._summary.slot_term_count:
            return self._totals_by_index()
        return (part for rows in self.scan() for part in self._summary.sampled_slots(rows))

    def _totals_by_index(self) -> Iterator[SlotTotals]:
        return (part for rows in self.scan() for part in sum_slots(self._summary, rows))

    def device_slots(self, start: int, stop: int) -> Iterator[tuple[Integers, Integers]]:
        per_report = self.stream.slots_per_report
        chunks = self._scan(start // per_report, -(-stop // per_report))
        return map(self._summary.device_slots, chunks)

    def _total_devices(self, totals: DeviceTotals) -> None:
        for rows in self.scan():
            totals.add(rows.devices, sum_rows(self._summary, rows.codes))

    @lazy_property
    def _device_totals(self) -> tuple[Integers, Integers]:
        totals = DeviceTotals()
        self._total_devices(totals)
        devices, sums = totals.result()
        has_reports = sums[:, 0] > 0
        return devices[has_reports], sums[has_reports]

    @lazy_property
    def _marginal_sums(self) -> Sums:
        columns = self._summary.marginal_columns()
        blocks, is_stored = self._stored_within(0)
        table = np.zeros((1, columns.size), dtype=np.int64)
        self._add_stored(table, np.where(is_stored, 0, -1), columns)
        for start, stop in blocks.ranges(~is_stored):
            for rows in self._scan(start, stop):
                table += self._summary.sum_marginals(rows.codes)
        return Sums(table, 0)

    @lazy_property
    def _sums_by_device(self) -> Sums:
        summary = self._summary
        table = np.zeros((DEVICE_GROUPS, summary.width), dtype=np.int64)
        for strip in strips_by_device(self.scan(), summary.max_lag):
            table[strip.group] += summary.sum_strip(strip)[0]
        return Sums(table, summary.max_lag)

    @lazy_property
    def _sums_by_time(self) -> Sums:
        summary = self._summary
        blocks, is_stored = self._stored_within(summary.max_lag)
        is_halved = (blocks.counts > blocks.counts.sum() // PIECES) & (blocks.lengths > 1)
        unusable = blocks.ranges(~is_stored | is_halved)
        self._expect_scans([(start - summary.max_lag, stop) for start, stop in unusable])
        pieces = self._pieces()
        rows = np.where(is_stored, pieces.holding(blocks), -1)
        table = np.zeros((len(pieces), summary.width), dtype=np.int64)
        self._add_stored(table, rows, slice(None))
        for piece, sums in sum_ranges(summary, self._scan, blocks.ranges(rows < 0), pieces.starts):
            table[piece] += sums
        return Sums(table, summary.max_lag, pieces.starts, pieces.stops)

    def _stored_within(self, max_lag: int) -> tuple[Blocks, NDArray[np.bool_]]:
        """The blocks, and those whose stored sums have no pair reaching out of the selection."""
        blocks, are_stored = self._blocks
        start = self._start + max_lag if self._start else 0
        return blocks, are_stored & (blocks.starts >= start) & (blocks.stops <= self._stop)

    def _pieces(self) -> Blocks:
        blocks, is_counted = self._stored_within(0)
        edges = StretchCounts(self._scan, blocks.ranges(~is_counted))
        most = (int(blocks.counts[is_counted].sum()) + edges.total) // PIECES
        is_halved = is_counted & (blocks.counts > most) & (blocks.lengths > 1)
        whole = blocks[is_counted & ~is_halved]
        edges.add(blocks.ranges(is_halved))
        return cut_time(edges.beside(count_at(whole.starts, whole.counts), most), lambda _: most)
