"""Recompute a stream's summary from its tiles, and put right what differs."""

from collections.abc import Iterator
from contextlib import nullcontext

from sqlalchemy import Connection, Table, select, update

from hushwave_server.reports.codes import Coding
from hushwave_server.reports.rows import ReportRows
from hushwave_server.reports.summaries import nothing_stored, summarize
from hushwave_server.storage.catalog import streams
from hushwave_server.storage.catalog.streams import StoredStream
from hushwave_server.storage.db import schema
from hushwave_server.storage.db.database import Database
from hushwave_server.storage.formats.blobs import fetch_blobs, is_intact, write_blobs
from hushwave_server.storage.formats.summaries import summary_blobs
from hushwave_server.storage.formats.tiles import decode_tiles
from hushwave_server.storage.ingest import inbox
from hushwave_server.storage.scan import tile_key_chunks
from hushwave_shared.queries import EVERYTHING


def verify(
    database: Database, connection: Connection, stream: StoredStream, repair: bool
) -> list[str]:
    """Describe each difference in a sentence, and with `repair` put them right.

    `connection` must see one state throughout: a snapshot, or a locked stream.
    """
    tiles = _IntactTiles(connection, stream)
    summary = summarize(stream.parameters, tiles)
    encoded = summary.encode(nothing_stored)
    fixes = {
        table: _differing(connection, table, stream, true_blobs)
        for table, true_blobs in summary_blobs(encoded).items()
    }
    counts = {"reports": summary.net_reports, "devices": encoded.net_devices}
    counts_and_ends = counts | {
        "first_index": min(tiles.ends, default=None),
        "last_index": max(tiles.ends, default=None),
    }
    row = streams.read_row(connection, stream)
    is_lost = (schema.inbox.c.stream == stream.key) & schema.inbox.c.damaged
    lost = connection.execute(
        select(schema.inbox.c.id, schema.inbox.c.reports).where(is_lost)
    ).all()

    differences = [f"row {key} of tiles is damaged: its reports are lost" for key in tiles.damaged]
    differences += [
        f"row {key} of inbox is damaged: its {count} reports are lost" for key, count in lost
    ]
    differences += [
        f"{len(blobs)} row(s) of {table.name} differ from what the tiles give"
        for table, blobs in fixes.items()
        if blobs
    ]
    # Halfway through a large fold, the first and last index run ahead of the tiles.
    differences += [
        f"{name} is {getattr(row, name)}, but the tiles give {value}"
        for name, value in (counts if row.merged_early else counts_and_ends).items()
        if getattr(row, name) != value
    ]
    if differences and repair:
        fixes[schema.tiles] = dict.fromkeys(tiles.damaged, b"")
        with database.write() as writer:
            for table, blobs in fixes.items():
                write_blobs(writer, table, stream.key, blobs)
            inbox.remove(writer, [key for key, _ in lost])
            this_stream = update(schema.streams).where(schema.streams.c.key == stream.key)
            writer.execute(this_stream.values(**counts_and_ends, revision=streams.new_revision()))
    return differences


class _IntactTiles:
    """A scan that skips damaged tiles. Notes their keys, and each chunk's first and last index."""

    def __init__(self, connection: Connection, stream: StoredStream) -> None:
        self._connection, self._stream = connection, stream
        self.damaged: list[int] = []
        self.ends: list[int] = []

    def __iter__(self) -> Iterator[ReportRows]:
        dtype = Coding(self._stream.parameters.mechanism).dtype
        for keys in tile_key_chunks(
            lambda: nullcontext(self._connection), self._stream, EVERYTHING
        ):
            blobs = fetch_blobs(self._connection, schema.tiles, self._stream.key, keys)
            intact = {key: blob for key, blob in blobs.items() if is_intact(blob)}
            self.damaged += sorted(blobs.keys() - intact.keys())
            if intact:
                rows = decode_tiles(intact, dtype)
                self.ends += rows.index_range()
                yield rows


def _differing(
    connection: Connection, table: Table, stream: StoredStream, true_blobs: dict[int, bytes]
) -> dict[int, bytes]:
    """The blobs to write so that the table has just `true_blobs`; b"" deletes a stray row."""
    keys = list(connection.scalars(select(table.c.key).where(table.c.stream == stream.key)))
    stored = fetch_blobs(connection, table, stream.key, keys)
    wanted = dict.fromkeys(stored, b"") | true_blobs
    return {key: blob for key, blob in wanted.items() if stored.get(key, b"") != blob}
