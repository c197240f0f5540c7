"""Erase a device or the oldest reports, as if they had never been sent."""

from contextlib import nullcontext

from sqlalchemy import Connection, delete, update

from hushwave_server.storage.catalog import streams
from hushwave_server.storage.catalog.devices import digest
from hushwave_server.storage.catalog.streams import StoredStream
from hushwave_server.storage.db import schema
from hushwave_server.storage.db.database import Database, insert_for
from hushwave_server.storage.fold.tile_writer import TileWriter
from hushwave_server.storage.scan import scan
from hushwave_shared.queries import Selection

_columns = schema.streams.c


def refuse_device(database: Database, stream: StoredStream, name: str) -> None:
    """Make folds drop this device's reports. It takes effect once `erase` has removed its name."""
    values = {"stream": stream.key, "digest": digest(stream, name.encode())}
    with database.write() as writer:
        insert = insert_for(writer.dialect.name, schema.erased_devices)
        writer.execute(insert.on_conflict_do_nothing(), values)


def refuse_before(database: Database, stream: StoredStream, index: int) -> None:
    """Make folds drop reports before this index."""
    moves_forward = (_columns.key == stream.key) & (_columns.erased_before < index)
    with database.write() as writer:
        writer.execute(update(schema.streams).where(moves_forward).values(erased_before=index))


def erase(
    database: Database, connection: Connection, stream: StoredStream, selection: Selection
) -> int:
    """Remove and count a locked stream's selected reports. If interrupted, it can be run again."""
    row = streams.read_row(connection, stream)
    tile_writer = TileWriter(database, connection, stream, row)
    for rows in scan(lambda: nullcontext(connection), stream, selection):
        for part in tile_writer.split(rows):
            tile_writer.remove(rows[part])
            if tile_writer.should_commit:
                tile_writer.commit()
    tile_writer.commit()
    row_after = streams.read_row(connection, stream)
    first = row.first_index if selection.device else max(row.first_index or 0, selection.stop)
    bounds = _index_bounds(connection, stream, (first, row.last_index))
    with database.write() as writer:
        counts = {"revision": streams.new_revision(), "erasures": row_after.erasures + 1}
        streams.change_row(writer, stream, row_after.revision, **counts, **bounds)
        if selection.device is not None:
            _drop_name(writer, stream, selection.device)
    return int(row.reports - row_after.reports)


def _drop_name(writer: Connection, stream: StoredStream, name: str) -> None:
    """Delete the device's tokens, and its name, which is still there if it never had a report."""
    for table, is_named in (
        (schema.devices, schema.devices.c.name == name.encode()),
        (schema.tokens, schema.tokens.c.device == name),
    ):
        writer.execute(delete(table).where(table.c.stream == stream.key, is_named))


def _index_bounds(
    connection: Connection, stream: StoredStream, widest: tuple[int | None, int | None]
) -> dict[str, int | None]:
    """The first and last index of the remaining reports.

    They cannot lie outside `widest`, so the scan stops as soon as it has met both of those.
    """
    ends: list[int] = []
    for rows in scan(lambda: nullcontext(connection), stream, Selection()):
        ends = [*ends, *rows.index_range()]
        ends = [min(ends), max(ends)]
        if tuple(ends) == widest:
            break
    first, last = ends or (None, None)
    return {"first_index": first, "last_index": last}
