"""Recompute a stream's sums from its reports, and put right what differs."""

from contextlib import nullcontext

from sqlalchemy import Connection, Table, delete, func, select

from hushwave_server.reports.keys import ORDINAL_BITS
from hushwave_server.storage.catalog import streams
from hushwave_server.storage.catalog.devices import mark_change
from hushwave_server.storage.catalog.streams import StoredStream
from hushwave_server.storage.db import schema
from hushwave_server.storage.db.database import Database
from hushwave_server.storage.formats.blobs import fetch_blobs, is_intact, write_blobs
from hushwave_server.storage.ingest import inbox
from hushwave_server.storage.maintenance import segment_writer
from hushwave_server.storage.maintenance.recount import Recount, rebuild_sums
from hushwave_server.storage.scan.tile_reader import TileReader


def verify(
    database: Database, connection: Connection, stream: StoredStream, repair: bool
) -> list[str]:
    """Describe each difference in a sentence, and with `repair` put them right.

    `connection` must see one state throughout: a snapshot, or a locked stream.
    """
    row = streams.read_row(connection, stream)
    reader = _ForgivingReader(connection, stream)
    recount = Recount(connection, stream, reader)
    is_lost = (schema.inbox.c.stream == stream.key) & schema.inbox.c.damaged
    lost = connection.execute(
        select(schema.inbox.c.id, schema.inbox.c.reports).where(is_lost)
    ).all()
    places = _places_needed(connection, stream, row.places)

    differences = [
        f"row {key} of {table.name} is damaged: its reports are lost"
        for table, keys in reader.damaged.items()
        for key in sorted(keys)
    ]
    differences += [
        f"row {key} of inbox is damaged: its {count} reports are lost" for key, count in lost
    ]
    differing = recount.differing_rows()
    differing[schema.segment_sums] = segment_writer.count_differing_rows(connection, stream)
    differences += [
        f"{count} row(s) of {table.name} differ from what the tiles give"
        for table, count in differing.items()
        if count
    ]
    # Halfway through a large fold, the first and last index run ahead of the tiles.
    differences += [
        f"{name} is {getattr(row, name)}, but the tiles give {value}"
        for name, value in (recount.counts | ({} if row.folded_early else recount.ends)).items()
        if getattr(row, name) != value
    ]
    if places != row.places:
        differences.append("some devices have numbers that would be given to new devices again")
    if differences and repair:
        columns = recount.counts | recount.ends | {"places": places}
        with database.write() as writer:
            streams.change_row(
                writer, stream, row.revision, revision=streams.new_revision(), **columns
            )
            # So that every replica sums the segments again.
            mark_change(writer, stream.key)
            inbox.remove(writer, [key for key, _ in lost])
            for table, keys in reader.damaged.items():
                write_blobs(writer, table, stream.key, dict.fromkeys(keys, b""))
            for table in (*schema.SUM_TABLES, schema.segment_sums):
                writer.execute(delete(table).where(table.c.stream == stream.key))
        rebuild_sums(database, connection, stream)
    return differences


class _ForgivingReader(TileReader):
    """Skips the tiles and patches that are damaged, and notes their keys."""

    def __init__(self, connection: Connection, stream: StoredStream) -> None:
        super().__init__(lambda: nullcontext(connection), stream)
        self.damaged: dict[Table, set[int]] = {schema.tiles: set(), schema.patches: set()}

    def _read(self, connection: Connection, table: Table, keys: list[int]) -> dict[int, bytes]:
        blobs = fetch_blobs(connection, table, self._stream.key, keys)
        intact = {key: blob for key, blob in blobs.items() if is_intact(blob)}
        self.damaged[table] |= blobs.keys() - intact.keys()
        return intact


def _places_needed(connection: Connection, stream: StoredStream, places: list[int]) -> list[int]:
    """The next ordinal of each hash group, raised above every number that a name has."""
    number = schema.devices.c.number
    highest = select(func.max(number)).where(schema.devices.c.stream == stream.key)
    needed = list(places)
    for group in range(len(places)):
        first = group << ORDINAL_BITS
        last = connection.scalar(highest.where(number.between(first, first + 2**ORDINAL_BITS - 1)))
        if last is not None:
            needed[group] = max(places[group], last - first + 1)
    return needed
