"""Erase a device or the oldest reports, as if they had never been sent."""

from collections.abc import Iterable
from contextlib import nullcontext

from sqlalchemy import Connection, delete, update

from hushwave_server.reports.blocks import count_nothing
from hushwave_server.reports.rows import ReportRows
from hushwave_server.storage.catalog import streams
from hushwave_server.storage.catalog.devices import digest, mark_change
from hushwave_server.storage.catalog.streams import StoredStream
from hushwave_server.storage.db import schema
from hushwave_server.storage.db.database import Database, insert_for
from hushwave_server.storage.fold.tile_writer import TileWriter
from hushwave_server.storage.maintenance import segment_writer
from hushwave_server.storage.scan import scan
from hushwave_shared.queries import EVERYTHING, Selection

_columns = schema.streams.c
# Emptied tiles take no memory, but SQLite writes each to its log as zeros.
_REPORTS_PER_COMMIT = 1_000_000


def refuse_device(database: Database, stream: StoredStream, name: str) -> None:
    """Make folds drop this device's reports. It takes effect once `erase` has removed its name."""
    values = {"stream": stream.key, "digest": digest(stream, name.encode())}
    with database.write() as writer:
        insert = insert_for(writer.dialect.name, schema.erased_devices)
        writer.execute(insert.on_conflict_do_nothing(), values)
        mark_change(writer, stream.key)


def refuse_before(database: Database, stream: StoredStream, index: int) -> None:
    """Make folds drop reports before this index."""
    moves_forward = (_columns.key == stream.key) & (_columns.erased_before < index)
    with database.write() as writer:
        writer.execute(update(schema.streams).where(moves_forward).values(erased_before=index))


def erase(
    database: Database,
    connection: Connection,
    stream: StoredStream,
    selection: Selection,
    only: Iterable[ReportRows] | None = None,
) -> None:
    """Remove a locked stream's selected reports, or `only` those of them. It can be run again."""
    # Segments' sums include these reports, and would pass for current once as many more had come.
    segment_writer.delete_before(database, connection, stream, selection.stop)
    row = streams.read_row(connection, stream)
    tile_writer = TileWriter(database, connection, stream, row)
    for rows in only or scan(lambda: nullcontext(connection), stream, selection):
        tile_writer.remove(rows)
        if -tile_writer.unsaved_reports > _REPORTS_PER_COMMIT:
            tile_writer.commit()
    tile_writer.commit()
    # With fewer reports, the stream's sums need other blocks.
    tile_writer.plan(count_nothing)
    tile_writer.commit()
    row_after = streams.read_row(connection, stream)
    is_by_time = selection.stop < EVERYTHING.stop
    first = max(row.first_index or 0, selection.stop) if is_by_time else row.first_index
    bounds = _index_bounds(connection, stream, (first, row.last_index))
    with database.write() as writer:
        counts = {"revision": streams.new_revision(), "erasures": row_after.erasures + 1}
        streams.change_row(writer, stream, row_after.revision, **counts, **bounds)
        mark_change(writer, stream.key)
        if selection.device is not None:
            _drop_name(writer, stream, selection.device)


def blank_damaged_batches(database: Database, stream: StoredStream) -> None:
    """Nobody can tell whose reports a damaged inbox row has. The empty row still shows the loss."""
    is_damaged = (schema.inbox.c.stream == stream.key) & schema.inbox.c.damaged
    with database.write() as writer:
        writer.execute(update(schema.inbox).where(is_damaged).values(blob=b""))


def _drop_name(writer: Connection, stream: StoredStream, name: str) -> None:
    """Delete the device's tokens and labels, and its name, which stays if it had no report."""
    for table, is_named in (
        (schema.devices, schema.devices.c.name == name.encode()),
        (schema.labels, schema.labels.c.device == name.encode()),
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
