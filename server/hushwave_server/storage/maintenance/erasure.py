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


def bar_device(database: Database, stream: StoredStream, name: str) -> None:
    """From now on, folds drop this device's reports, once it has lost its number."""
    values = {"stream": stream.key, "digest": digest(stream, name.encode())}
    with database.write() as writer:
        insert = insert_for(writer.dialect.name, schema.erased_devices)
        writer.execute(insert.on_conflict_do_nothing(), values)


def bar_before(database: Database, stream: StoredStream, index: int) -> None:
    """From now on, folds drop reports before this index."""
    later = (_columns.key == stream.key) & (_columns.erased_before < index)
    with database.write() as writer:
        writer.execute(update(schema.streams).where(later).values(erased_before=index))


def erase(
    database: Database, connection: Connection, stream: StoredStream, selection: Selection
) -> int:
    """Remove the selected reports of a held stream. If interrupted, it can be run again."""
    row = streams.read_row(connection, stream)
    edit = TileWriter(database, connection, stream, row)
    for sheet in scan(lambda: nullcontext(connection), stream, selection):
        for rows in edit.steps(sheet):
            edit.remove(sheet[rows])
            if edit.is_large:
                edit.commit()
    edit.commit()
    left = streams.read_row(connection, stream)
    first = row.first_index if selection.device else max(row.first_index or 0, selection.stop)
    bounds = _index_bounds(connection, stream, (first, row.last_index))
    with database.write() as writer:
        counts = {"revision": left.revision + 1, "erasures": left.erasures + 1}
        streams.change_row(writer, stream, left.revision, **counts, **bounds)
        if selection.device is not None:
            _drop_name(writer, stream, selection.device)
    return int(row.reports - left.reports)


def _drop_name(writer: Connection, stream: StoredStream, name: str) -> None:
    """A device is numbered before its first report is merged, so it may have had none."""
    for table, is_named in (
        (schema.devices, schema.devices.c.name == name.encode()),
        (schema.tokens, schema.tokens.c.device == name),
    ):
        writer.execute(delete(table).where(table.c.stream == stream.key, is_named))


def _index_bounds(
    connection: Connection, stream: StoredStream, widest: tuple[int | None, int | None]
) -> dict[str, int | None]:
    """The first and last index. The scan stops once they reach the `widest` that they can be."""
    ends: list[int] = []
    for sheet in scan(lambda: nullcontext(connection), stream, Selection()):
        ends = [*ends, *sheet.index_range()]
        ends = [min(ends), max(ends)]
        if tuple(ends) == widest:
            break
    first, last = ends or (None, None)
    return {"first_index": first, "last_index": last}
