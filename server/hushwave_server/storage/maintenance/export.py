"""An export is whole, or it fails."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, func, select

from hushwave_server.storage import scan
from hushwave_server.storage.catalog import devices, streams
from hushwave_server.storage.catalog.streams import StoredStream
from hushwave_server.storage.db import schema
from hushwave_server.storage.db.database import Database
from hushwave_server.storage.errors import Damaged, Unavailable
from hushwave_shared.queries import Selection


def export(
    database: Database, stream: StoredStream, selection: Selection
) -> Generator[scan.ReportColumns, None, None]:
    """The selected reports of a stream whose inbox has just been folded."""
    with database.read() as connection:
        _check_nothing_is_lost(connection, stream, selection)
    mark = 0

    @contextmanager
    def connect() -> Iterator[Connection]:
        """Numbers read in one snapshot get their names in the next, so both must be one history."""
        nonlocal mark
        with database.read() as connection:
            latest = streams.read_device_mark(connection, stream)
            if not devices.has_survived(connection, stream.key, mark, latest):
                raise Unavailable("the database came back older during the export; ask again")
            mark = latest
            yield connection

    return scan.export(connect, stream, selection)


def _check_nothing_is_lost(
    connection: Connection, stream: StoredStream, selection: Selection
) -> None:
    row = streams.read_row(connection, stream)
    damaged = select(schema.inbox.c.id).filter_by(stream=stream.key, damaged=True).limit(1)
    if (row_id := connection.scalar(damaged)) is not None:
        raise Damaged(f"row {row_id} of inbox")
    names = select(func.count()).where(schema.devices.c.stream == stream.key)
    if selection.device is None and connection.execute(names).scalar_one() < row.devices:
        raise Damaged("the list of devices")
