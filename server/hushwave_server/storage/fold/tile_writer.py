"""Put reports into a stream's tiles or take them out, keeping its summary in step."""

from collections.abc import Callable, Iterator

import numpy as np
from sqlalchemy import Connection

from hushwave_server.reports.codes import Codes, Coding
from hushwave_server.reports.keys import stretches_within
from hushwave_server.reports.rows import ReportRows
from hushwave_server.reports.summaries import Change, summary_for
from hushwave_server.storage.catalog.devices import remove_names
from hushwave_server.storage.catalog.streams import (
    StoredStream,
    StreamRow,
    change_row,
    new_revision,
)
from hushwave_server.storage.db import schema
from hushwave_server.storage.db.database import Database
from hushwave_server.storage.formats.blobs import read_blobs, write_blobs
from hushwave_server.storage.formats.summaries import payload_reader, summary_blobs
from hushwave_server.storage.formats.tiles import decode_tiles, encode_tiles, tile_keys
from hushwave_shared.arrays import Integers, distinct

# Tiles decoded at once, neighbours included: 16 MB of two-byte codes, or 32 MB of four-byte ones.
_TILES_AT_ONCE = 512
# A larger change is committed in parts, which bounds both memory and SQLite's write lock.
_UNSAVED_BYTES = 24 * 2**20


class TileWriter:
    """Gathers changes to a locked stream. Its tiles and its summary agree after each `commit`.

    All the arithmetic happens before the write transaction, so ingest goes on meanwhile.
    """

    def __init__(
        self, database: Database, connection: Connection, stream: StoredStream, row: StreamRow
    ) -> None:
        self._database = database
        self._connection = connection
        self._stream = stream
        self._counts: dict[str, int] = {
            name: getattr(row, name) for name in ("revision", "reports", "devices", "erasures")
        }
        self._dtype = Coding(stream.parameters.mechanism).dtype
        self._clear_unsaved()
        self._max_lag = self._summary.max_lag
        self._reach = stretches_within(self._max_lag)

    def _clear_unsaved(self) -> None:
        self._tiles: dict[int, bytes] = {}
        self._unsaved_bytes = 0
        self._summary = summary_for(self._stream.parameters)

    @property
    def should_commit(self) -> bool:
        return self._unsaved_bytes > _UNSAVED_BYTES

    @property
    def unsaved_reports(self) -> int:
        """The reports added since the last commit, less those removed."""
        return self._summary.net_reports

    def split(self, rows: ReportRows) -> Iterator[Integers]:
        """Positions in `rows`, in parts that touch few enough tiles for one `add` or `remove`."""
        tile_of_row = tile_keys(rows.keys)
        tiles_per_part = _TILES_AT_ONCE // (self._reach + 1)
        part_of_row = np.searchsorted(distinct(tile_of_row), tile_of_row) // tiles_per_part
        return ((part_of_row == part).nonzero()[0] for part in range(part_of_row.max() + 1))

    def add(self, rows: ReportRows) -> Codes:
        """Store the reports whose slots are still empty. Return the codes now in these rows."""
        surroundings, positions = self._load_surroundings(rows)
        stored = surroundings.codes[positions]
        new_codes = rows.codes * (stored == 0)
        stored |= new_codes
        added = ReportRows(rows.keys, new_codes).occupied()
        if len(added):
            # Followers are unchanged reports, so they are picked before the new ones go in.
            followers = surroundings.following(added, self._max_lag)
            surroundings.codes[positions] = stored
            self._summary.add(Change(added, surroundings, followers))
            self._encode_changed_tiles(surroundings, added)
        return stored

    def remove(self, rows: ReportRows) -> None:
        """Take out these reports, which must all be stored."""
        surroundings, positions = self._load_surroundings(rows)
        remaining = ReportRows(surroundings.keys, surroundings.codes.copy())
        remaining.codes[positions] ^= rows.codes
        self._summary.remove(Change(rows, surroundings, remaining.following(rows, self._max_lag)))
        self._encode_changed_tiles(remaining, rows)

    def _load_surroundings(self, rows: ReportRows) -> tuple[ReportRows, Integers]:
        """The rows of every tile within the longest lag of `rows`, and where `rows` lie in them."""
        near = (rows.keys[:, None] + np.arange(-self._reach, self._reach + 1)).ravel()
        keys = distinct(tile_keys(distinct(near[near >= 0]))).tolist()
        unsaved = {key: self._tiles[key] for key in keys if key in self._tiles}
        keys = [key for key in keys if key not in unsaved]
        blobs = read_blobs(self._connection, schema.tiles, self._stream.key, keys) | unsaved
        surroundings = decode_tiles(blobs, self._dtype, rows.keys)
        return surroundings, np.searchsorted(surroundings.keys, rows.keys)

    def _encode_changed_tiles(self, contents: ReportRows, changed: ReportRows) -> None:
        blobs = encode_tiles(contents, distinct(tile_keys(changed.keys)))
        self._tiles.update(blobs)
        self._unsaved_bytes += sum(map(len, blobs.values()))

    def commit(self, also: Callable[[Connection], object] | None = None, **columns: object) -> None:
        """Save the changes so far. The same transaction sets `columns` and runs `also`."""
        stream = self._stream
        encoded = self._summary.encode(payload_reader(self._connection, stream.key))
        blobs_by_table = {schema.tiles: self._tiles, **summary_blobs(encoded)}
        counts = {
            "revision": new_revision(),
            "reports": self._counts["reports"] + self._summary.net_reports,
            "devices": self._counts["devices"] + encoded.net_devices,
            "erasures": self._counts["erasures"] + bool(encoded.emptied_devices),
        }
        with self._database.write() as writer:
            change_row(writer, stream, self._counts["revision"], **counts | columns)
            # Deletions first: SQLite zeroes freed pages, which costs nothing if tiles reuse them.
            if also is not None:
                also(writer)
            for table, blobs in blobs_by_table.items():
                write_blobs(writer, table, stream.key, blobs)
            if encoded.emptied_devices:
                remove_names(writer, stream.key, encoded.emptied_devices)
        self._counts = counts
        self._clear_unsaved()
