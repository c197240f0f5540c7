"""The reports of some devices: a segment's stored sums where they still hold, and scans."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from hushwave_server.reports.blocks import Blocks, outermost
from hushwave_server.reports.scanned import ScannedReports
from hushwave_server.reports.summing import sum_range_slots
from hushwave_server.reports.sums import DeviceTotals, SlotTotals
from hushwave_server.storage.formats.segment_sums import (
    NO_LISTING,
    Listing,
    read_listing,
    read_rows,
    segment_key,
)
from hushwave_server.storage.formats.slot_totals import totals_within
from hushwave_server.storage.scan.stored_reports import StoredReports
from hushwave_server.storage.scan.tile_reader import is_among
from hushwave_shared.arrays import Integers, expand_runs
from hushwave_shared.lazy import lazy_property

# Slot totals are given in chunks of this many blocks, since each chunk costs some fixed time.
_BLOCKS_IN_A_CHUNK = 64


class SegmentReports(StoredReports):
    """For a selection that names a device or has conditions on labels."""

    @lazy_property
    def _segment(self) -> int:
        return segment_key(self._selection.where[0])

    @lazy_property
    def _listing(self) -> Listing:
        if len(self._selection.where) != 1 or self._devices is None or not self._devices.size:
            return NO_LISTING
        listing = read_listing(self._connection, self._key, self._segment)
        return listing[listing.holds(self._outline.directory.leaves, self._devices)]

    @lazy_property
    def _blocks(self) -> tuple[Blocks, NDArray[np.bool_]]:
        stored = self._listing.blocks
        # Of two equal blocks the first is kept, which has the segment's own count.
        blocks = outermost([stored, self._outline.directory.leaves])
        blocks = blocks[blocks.overlapping(*self._extent)]
        blocks = blocks[blocks.counts > 0]
        return blocks, stored.holding(blocks) >= 0

    def _add_stored(self, table: Integers, rows: Integers, columns: Integers | slice) -> None:
        is_used = rows >= 0
        for row, sums in zip(rows[is_used], self._read_rows(self._blocks[0][is_used]), strict=True):
            table[row] += sums[columns]

    def _totals_by_index(self) -> Iterator[SlotTotals]:
        blocks, is_stored = self._blocks
        stored = blocks[is_stored]
        for at in range(0, len(stored), _BLOCKS_IN_A_CHUNK):
            some = stored[at : at + _BLOCKS_IN_A_CHUNK]
            pages = self._read_rows(some, of_slots=True)
            totals = np.hstack(
                [page.reshape(1 + self._summary.slot_term_count, -1) for page in pages]
            )
            yield from totals_within(expand_runs(some.starts, some.lengths), totals, self._extent)
        for bounds in blocks.ranges(~is_stored):
            yield from sum_range_slots(
                self._summary, self._scan, blocks, *self._within_extent(*bounds)
            )

    def _total_devices(self, totals: DeviceTotals) -> None:
        if self._devices is None or not self._blocks[1].any():
            # The rest of the answer scans all of these reports anyway.
            ScannedReports._total_devices(self, totals)
            return
        of_fleet = DeviceTotals()
        super()._total_devices(of_fleet)
        devices, rows = of_fleet.result()
        is_selected = is_among(devices, self._devices)
        totals.add(devices[is_selected], rows[is_selected])

    def _read_rows(self, blocks: Blocks, of_slots: bool = False) -> Iterator[Integers]:
        if not len(blocks):
            return iter(())
        keys = self._listing.keys[self._listing.blocks.holding(blocks)]
        return read_rows(self._connection, self._key, self._segment + keys + of_slots)
