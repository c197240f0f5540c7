"""Put reports into a stream's tiles or take them out, keeping its running sums true."""

from collections.abc import Callable, Iterator

import numpy as np
from sqlalchemy import Connection

from hushwave_server.reports.codes import Codes, Coding
from hushwave_server.reports.keys import stretches_within
from hushwave_server.reports.rows import ReportRows
from hushwave_server.reports.scores import scoring_for
from hushwave_server.reports.sums import DeviceTotals, Sums
from hushwave_server.storage.catalog.devices import remove_names
from hushwave_server.storage.catalog.streams import StoredStream, StreamRow, change_row
from hushwave_server.storage.db import schema
from hushwave_server.storage.db.database import Database
from hushwave_server.storage.formats.blobs import read_blobs, write_blobs
from hushwave_server.storage.formats.sums import TotalsPages, encode_sums, read_sums
from hushwave_server.storage.formats.tiles import decode_tiles, encode_tiles, tile_keys
from hushwave_shared.arrays import Integers, distinct

# Tiles decoded at once, with their history: at most 16 or 32 MB.
_TILES_PER_STEP = 512
# A larger change is committed in parts, which bounds both memory and SQLite's write lock.
_UNSAVED_BYTES = 24 * 2**20


class TileWriter:
    """Changes to a held stream. Tiles and sums agree after each `commit`.

    All the arithmetic happens before the write transaction, so ingest goes on meanwhile.
    """

    def __init__(
        self, database: Database, connection: Connection, stream: StoredStream, row: StreamRow
    ) -> None:
        self._database, self._connection, self._stream = database, connection, stream
        self._counts: dict[str, int] = {
            name: getattr(row, name) for name in ("revision", "reports", "devices", "erasures")
        }
        self._scoring = scoring_for(stream.parameters)
        self._dtype = Coding(stream.parameters.mechanism).dtype
        self._reach = stretches_within(stream.parameters.max_lag)
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._tiles: dict[int, bytes] = {}
        self._unsaved_bytes = 0
        self._sums = Sums.zeros(self._scoring, self._stream.parameters.max_lag)
        self._totals = DeviceTotals()

    @property
    def is_large(self) -> bool:
        return self._unsaved_bytes > _UNSAVED_BYTES

    @property
    def unsaved_reports(self) -> int:
        return self._sums.reports

    def steps(self, sheet: ReportRows) -> Iterator[Integers]:
        """Split the rows of a sheet into sets small enough for `add` and `remove`."""
        owners = tile_keys(sheet.keys)
        step = np.searchsorted(distinct(owners), owners) // (_TILES_PER_STEP // (self._reach + 1))
        return ((step == number).nonzero()[0] for number in range(step.max() + 1))

    def add(self, sheet: ReportRows) -> Codes:
        """Fill the slots that are still empty. Return what now stands in the sheet's rows."""
        around, rows = self._load_around(sheet)
        standing = around.codes[rows]
        fresh = sheet.codes * (standing == 0)
        standing |= fresh
        added = ReportRows(sheet.keys, fresh).occupied()
        if len(added):
            followers = self._followers(around, added)
            around.codes[rows] = standing
            self._totals.add(*self._count(self._sums, added, around, followers))
            self._keep(around, added)
        return standing

    def remove(self, sheet: ReportRows) -> None:
        """Take out these reports, which must all be stored."""
        around, rows = self._load_around(sheet)
        remaining = ReportRows(around.keys, around.codes.copy())
        remaining.codes[rows] ^= sheet.codes
        removed = Sums.zeros(self._scoring, self._sums.max_lag)
        devices, totals = self._count(removed, sheet, around, self._followers(remaining, sheet))
        self._sums.table[:] -= removed.table
        self._totals.add(devices, -totals)
        self._keep(remaining, sheet)

    def _load_around(self, sheet: ReportRows) -> tuple[ReportRows, Integers]:
        """Every tile within the longest lag of the sheet, and where the sheet's rows lie in it."""
        near = (sheet.keys[:, None] + np.arange(-self._reach, self._reach + 1)).ravel()
        keys = distinct(tile_keys(distinct(near[near >= 0]))).tolist()
        unsaved = {key: self._tiles[key] for key in keys if key in self._tiles}
        keys = [key for key in keys if key not in unsaved]
        blobs = read_blobs(self._connection, schema.tiles, self._stream.key, keys) | unsaved
        around = decode_tiles(blobs, self._dtype, sheet.keys)
        return around, np.searchsorted(around.keys, sheet.keys)

    def _followers(self, others: ReportRows, changed: ReportRows) -> ReportRows:
        """The rows of `others` that may hold a report within the longest lag after a change."""
        nearest, _ = changed.find(others.keys - self._reach)
        distance = others.keys - changed.keys[nearest]
        follows = (distance > 0) & (distance <= self._reach)
        (same,) = (distance == 0).nonzero()
        present = others.codes[same] != 0
        first_changed = (changed.codes != 0).argmax(axis=1)[nearest[same]]
        columns = np.arange(present.shape[1], dtype=np.uint8)
        follows[same] = (present & (columns > first_changed.astype(np.uint8)[:, None])).any(axis=1)
        return others[follows].occupied()

    def _count(
        self, sums: Sums, changed: ReportRows, everything: ReportRows, followers: ReportRows
    ) -> tuple[Integers, Integers]:
        """A pair is affected if its later report is, or else if its earlier one is."""
        sums.add_pairs(changed, everything, self._scoring)
        sums.add_pairs(followers, changed, self._scoring)
        return sums.add_reports(changed, self._scoring)

    def _keep(self, around: ReportRows, changed: ReportRows) -> None:
        blobs = encode_tiles(around, distinct(tile_keys(changed.keys)))
        self._tiles.update(blobs)
        self._unsaved_bytes += sum(map(len, blobs.values()))

    def commit(self, also: Callable[[Connection], object] | None = None, **columns: object) -> None:
        """Save the changes so far, with `columns` of the stream and `also`, in one transaction."""
        stream = self._stream
        devices, change = self._totals.result()
        pages = TotalsPages(devices)
        before = pages.load(self._connection, stream)
        after = before + change
        self._sums.change_devices(devices, before, after)
        groups = np.flatnonzero(self._sums.table.any(axis=1))
        sums = read_sums(self._connection, stream, groups)
        sums.table[:] += self._sums.table
        blobs = {
            schema.tiles: self._tiles,
            schema.sums: encode_sums(sums, groups),
            schema.device_totals: pages.encode(after),
        }
        emptied = devices[after[:, 0] == 0].tolist()
        counts = {
            "revision": self._counts["revision"] + 1,
            "reports": self._counts["reports"] + self._sums.reports,
            "devices": self._counts["devices"] + self._sums.devices,
            "erasures": self._counts["erasures"] + bool(emptied),
        }
        with self._database.write() as writer:
            change_row(writer, stream, self._counts["revision"], **counts | columns)
            for table, rows in blobs.items():
                write_blobs(writer, table, stream.key, rows)
            if emptied:
                remove_names(writer, stream.key, emptied)
            if also is not None:
                also(writer)
        self._counts = counts
        self._start_afresh()
