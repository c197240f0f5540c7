"""A snapshot of the store as `Reports`: stored sums wherever they fit, and scans for the rest."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from hushwave_server.reports.blocks import ALL_TIME, Blocks, Range
from hushwave_server.reports.keys import ordinals_of, split_keys
from hushwave_server.reports.rows import ReportRows
from hushwave_server.reports.scanned import ScannedReports
from hushwave_server.reports.summing import sum_range_slots, sum_rows
from hushwave_server.reports.sums import DeviceLevels, DeviceTotals, SlotTotals, Sums
from hushwave_server.storage.catalog import streams
from hushwave_server.storage.catalog.streams import StoredStream
from hushwave_server.storage.db import schema
from hushwave_server.storage.formats import block_sums, device_totals, slot_totals
from hushwave_server.storage.formats.blobs import list_keys
from hushwave_server.storage.scan.tile_reader import TileReader, selected_devices
from hushwave_shared.arrays import Integers
from hushwave_shared.lazy import lazy_property
from hushwave_shared.limits import STRETCH_SLOTS
from hushwave_shared.queries import Selection

# A scan over fewer reports than this is over too soon to need a turn.
_LONG_SCAN_REPORTS = 2**20
# An answer scans the same reports several times, so up to this much of them is kept unpacked.
_KEPT_BYTES = 48 * 2**20


class StoredReports(ScannedReports):
    """The selected reports in one snapshot of the database."""

    def __init__(
        self,
        connection: Connection,
        stream: StoredStream,
        selection: Selection,
        before_long_scan: Callable[[], None],
    ) -> None:
        super().__init__(stream.parameters)
        row = streams.read_row(connection, stream)
        self.pending: int = row.pending
        self.conflicts: int = row.conflicts
        self.stream_reports: int = row.reports
        self.version = streams.version(stream, row)
        self._connection, self._key, self._selection = connection, stream.key, selection
        self._before_long_scan = before_long_scan
        self._reader = TileReader(lambda: nullcontext(connection), stream)
        self._devices = selected_devices(lambda: nullcontext(connection), stream, selection)
        first, stop = (0, 0) if row.last_index is None else (row.first_index, row.last_index + 1)
        # A bound beyond all the reports is no bound, and the blocks that it cuts still serve.
        self._start = selection.start if selection.start > first else 0
        self._stop = selection.stop if selection.stop < stop else ALL_TIME
        self._extent = max(selection.start, first), min(selection.stop, stop)
        self._is_everything = self._devices is None and self._extent == (first, stop)
        self._kept: dict[Range, list[ReportRows]] = {}

    def sums_by_device(self) -> Sums:
        if not (self._is_everything and self._outline.has_groups):
            return super().sums_by_device()
        summary = self._summary
        table = block_sums.read_groups(
            self._connection, self._key, summary.width, self.stream_reports
        )
        return Sums(table, summary.max_lag)

    def device_levels(self) -> DeviceLevels:
        if self._is_everything:
            return DeviceLevels(*self._outline.levels.tolist())
        return super().device_levels()

    def _totals_by_index(self) -> Iterator[SlotTotals]:
        scanned = partial(sum_range_slots, self._summary, self._scan, self._blocks[0])
        return slot_totals.read_totals(
            self._connection, self._key, self._summary, self._extent, scanned
        )

    @lazy_property
    def _outline(self) -> block_sums.Outline:
        return block_sums.read_outline(self._connection, self._key, self.stream_reports)

    @lazy_property
    def _blocks(self) -> tuple[Blocks, NDArray[np.bool_]]:
        leaves = self._outline.directory.leaves
        leaves = leaves[leaves.overlapping(*self._extent)]
        return leaves, np.ones(len(leaves), dtype=np.bool_)

    def _add_stored(self, table: Integers, rows: Integers, columns: Integers | slice) -> None:
        directory = self._outline.directory
        row_of_leaf = np.full(len(directory.leaves), -1)
        row_of_leaf[directory.leaves.overlapping(*self._extent)] = rows
        cover = directory.cover(row_of_leaf)
        for key, sums in block_sums.read_sums(
            self._connection, self._key, list(cover), self._summary.width
        ):
            table[cover[key]] += sums[columns]

    def _total_devices(self, totals: DeviceTotals) -> None:
        if self._extent in self._kept or self._whole_blocks(device_totals.BANDS[-1]) is None:
            super()._total_devices(totals)
            return
        for band in device_totals.BANDS:
            start, stop = self._whole_blocks(band) or (self._stop, self._stop)
            self._add_device_pages(totals, band, start, stop)
            for first, end in ((self._start, start), (stop, self._stop)):
                for rows in self._read(min(first, end), max(first, end), band.ordinals):
                    sums = sum_rows(self._summary, rows.codes)
                    totals.add(rows.devices, sums if first < end else -sums)

    def _whole_blocks(self, band: device_totals.Band) -> Range | None:
        """The band's blocks that come nearest to the selection, unless they save no scanning.

        What they lack at each end is scanned and added, and what they have too much is subtracted.
        """
        length = band.lengths[0]
        start, stop = ((at + length // 2) // length * length for at in (self._start, self._stop))
        difference = abs(start - self._start) + abs(stop - self._stop)
        # A scan of the selection itself is kept, and so serves the rest of the answer too.
        return (start, stop) if 2 * difference < self._stop - self._start else None

    def _add_device_pages(
        self, totals: DeviceTotals, band: device_totals.Band, start: int, stop: int
    ) -> None:
        """Add the totals of whole blocks: their pages, and the patches that those leave out."""
        for key_range in device_totals.key_ranges(band, start, stop):
            keys = list_keys(self._connection, schema.device_totals, self._key, *key_range)
            for entries in device_totals.read_entries(self._connection, self._key, keys):
                totals.add(entries.devices, entries.totals)
        for patch in self._reader.patches:
            devices, stretches = split_keys(patch.keys)
            indices, ordinals = stretches * STRETCH_SLOTS, ordinals_of(devices)
            in_band = (ordinals >= band.ordinals.start) & (ordinals < band.ordinals.stop)
            if (is_covered := in_band & (indices >= start) & (indices < stop)).any():
                totals.add(devices[is_covered], sum_rows(self._summary, patch.codes[is_covered]))

    def _expect_scans(self, ranges: list[Range]) -> None:
        slot_bytes = self._reader.coding.dtype.itemsize
        for bounds in (self._within_extent(*each) for each in ranges):
            if self._find_kept(*bounds) is None and self._count(*bounds) * slot_bytes < _KEPT_BYTES:
                for size in accumulate(rows.codes.nbytes for rows in self._read_and_keep(*bounds)):
                    if size > _KEPT_BYTES:  # sparse rows take far more than their reports
                        return

    def _scan(self, start: int, stop: int) -> Iterator[ReportRows]:
        bounds = self._within_extent(start, stop)
        if (kept := self._find_kept(*bounds)) is not None:
            return filter(len, (rows.between(*bounds) for rows in kept))
        return self._read_and_keep(*bounds) if bounds == self._extent else self._read(*bounds)

    def _find_kept(self, start: int, stop: int) -> list[ReportRows] | None:
        holders = (kept for (a, b), kept in self._kept.items() if a <= start and stop <= b)
        return next(holders, None)

    def _read_and_keep(self, start: int, stop: int) -> Iterator[ReportRows]:
        if (start, stop) == self._extent:
            self._kept.clear()
        kept: list[ReportRows] = []
        room = _KEPT_BYTES - sum(rows.codes.nbytes for each in self._kept.values() for rows in each)
        for rows in self._read(start, stop):
            room -= rows.codes.nbytes
            kept = [*kept, rows] if room >= 0 else []
            yield rows
        if room >= 0:
            self._kept[start, stop] = kept

    def _read(self, start: int, stop: int, ordinals: range | None = None) -> Iterator[ReportRows]:
        reports = self._count(start, stop)
        if reports >= _LONG_SCAN_REPORTS:
            self._before_long_scan()
        return self._reader.scan(start, stop, self._devices, ordinals) if reports else iter(())

    def _within_extent(self, start: int, stop: int) -> Range:
        return max(start, self._extent[0]), min(stop, self._extent[1])

    def _count(self, start: int, stop: int) -> int:
        """At least the stream's reports in this range."""
        leaves = self._outline.directory.leaves
        return int(leaves.counts[leaves.overlapping(start, stop)].sum())
