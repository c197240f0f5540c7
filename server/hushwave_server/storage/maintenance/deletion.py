"""Delete a stream in steps, so that neither the write lock nor the log has to hold all of it."""

from sqlalchemy import Connection, Table, delete, func, select, tuple_

from hushwave_server.storage.catalog import streams
from hushwave_server.storage.catalog.devices import mark_change
from hushwave_server.storage.catalog.streams import StoredStream
from hushwave_server.storage.db import schema
from hushwave_server.storage.db.database import Database

_BYTES_PER_STEP = 4 * 2**20
_BLOBS_PER_STEP, _ROWS_PER_STEP = 2_000, 20_000


def delete_stream(database: Database, stream: StoredStream) -> None:
    """From here on the stream is unknown. Its other rows are left for `sweep`."""
    with database.lock(stream.key), database.write() as writer:
        streams.read_progress(writer, stream)
        writer.execute(delete(schema.streams).where(schema.streams.c.key == stream.key))
        mark_change(writer, stream.key)


def deleted_streams(database: Database) -> set[int]:
    """The keys of the deleted streams that `sweep` has not finished with."""
    with database.read() as connection:
        keys = {key for table in schema.STREAM_TABLES for key in _stream_keys(connection, table)}
        return keys - set(connection.scalars(select(schema.streams.c.key)))


def sweep(database: Database) -> None:
    """Delete the rows of deleted streams, and wipe the database.

    A stream's marks say nothing about anybody. They go last, to show that the wipe is still owed.
    """
    keys = deleted_streams(database)
    _delete_rows(database, keys, [t for t in schema.STREAM_TABLES if t is not schema.device_marks])
    database.wipe()
    _delete_rows(database, keys, [schema.device_marks])


def _delete_rows(database: Database, keys: set[int], tables: list[Table]) -> None:
    for key in keys:
        with database.lock(key) as connection:
            if streams.find_by_key(connection, key) is None:
                for table in tables:
                    while _delete_some(database, table, key):
                        pass


def _stream_keys(connection: Connection, table: Table) -> list[int]:
    """One look at the index for each stream, where DISTINCT would read all of it."""
    keys = [0]
    lowest = select(func.min(table.c.stream))
    while key := connection.scalar(lowest.where(table.c.stream > keys[-1])):
        keys.append(key)
    return keys[1:]


def _delete_some(database: Database, table: Table, key: int) -> bool:
    some = select(*table.primary_key).where(table.c.stream == key).order_by(*table.primary_key)
    with database.write() as writer:
        count = _ROWS_PER_STEP
        if "blob" in table.c:
            sizes = some.with_only_columns(func.length(table.c.blob)).limit(_BLOBS_PER_STEP)
            count = max(_BYTES_PER_STEP // max([1, *writer.scalars(sizes)]), 1)
        chosen = tuple_(*table.primary_key).in_(some.limit(min(count, _ROWS_PER_STEP)))
        return writer.execute(delete(table).where(table.c.stream == key, chosen)).rowcount > 0
