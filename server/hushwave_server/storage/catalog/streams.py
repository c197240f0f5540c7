"""The table of streams."""

import secrets
from dataclasses import dataclass
from typing import Any

from sqlalchemy import (
    BigInteger,
    Connection,
    Executable,
    Row,
    bindparam,
    delete,
    exc,
    func,
    insert,
    select,
    update,
)

from hushwave_server.reports.keys import GROUPS
from hushwave_server.storage.db.schema import inbox, streams
from hushwave_server.storage.errors import StreamExists, StreamLocked, UnknownStream
from hushwave_shared import Stream, StreamInfo

StreamRow = Row[*tuple[Any, ...]]

_in_inbox = select(func.coalesce(func.sum(inbox.c.reports), 0).cast(BigInteger)).where(
    inbox.c.stream == streams.c.key
)
_pending = (_in_inbox.scalar_subquery() - streams.c.folded_early).label("pending")
_all_rows = select(streams, _pending)
# The key alone is not enough: a database that has come back older may give it to another stream.
_is_this_stream = (streams.c.key == bindparam("its_key")) & (streams.c.id == bindparam("its_id"))
_row = _all_rows.where(_is_this_stream)
_progress = select(streams.c.revision, streams.c.device_mark, _pending).where(_is_this_stream)
_change_if_unchanged = update(streams).where(
    _is_this_stream, streams.c.revision == bindparam("seen_revision")
)


@dataclass(frozen=True)
class StoredStream:
    """What never changes about a stream."""

    key: int  # stands for the stream in the other tables
    id: str  # random and public: tells it from an earlier stream of the same name
    parameters: Stream


def create(connection: Connection, stream: Stream) -> StreamInfo:
    parameters = stream.model_dump(mode="json", include=set(Stream.model_fields))
    values = {"id": secrets.token_hex(16), "name": stream.name, "parameters": parameters}
    try:
        connection.execute(insert(streams).values(**values, places=[0] * GROUPS))
    except exc.IntegrityError:
        raise StreamExists(stream.name) from None
    return describe(read_row(connection, find(connection, stream.name)))


def find(connection: Connection, name: str) -> StoredStream:
    # PostgreSQL refuses even to compare text that contains NUL.
    query = select(streams).where(streams.c.name == name)
    row = connection.execute(query).first() if name.isprintable() else None
    if row is None:
        raise UnknownStream(name)
    return _stored_stream(row)


def find_by_key(connection: Connection, key: int) -> StoredStream | None:
    row = connection.execute(select(streams).where(streams.c.key == key)).first()
    return None if row is None else _stored_stream(row)


def _stored_stream(row: StreamRow) -> StoredStream:
    return StoredStream(row.key, row.id, Stream.model_validate(row.parameters))


def read_row(connection: Connection, stream: StoredStream) -> StreamRow:
    """The stream's columns, and `pending`."""
    return _read(connection, _row, stream)


def read_progress(connection: Connection, stream: StoredStream) -> StreamRow:
    """Just `revision`, `device_mark` and `pending`."""
    return _read(connection, _progress, stream)


def read_device_mark(connection: Connection, stream: StoredStream) -> int:
    return int(read_progress(connection, stream).device_mark)


def _read(connection: Connection, query: Executable, stream: StoredStream) -> StreamRow:
    row = connection.execute(query, {"its_key": stream.key, "its_id": stream.id}).first()
    if row is None:
        raise UnknownStream(stream.parameters.name)
    return row


def new_revision() -> int:
    """Random, because a counter would repeat itself in a database that has come back older."""
    return secrets.randbits(63)


def change_row(
    connection: Connection, stream: StoredStream, seen_revision: int, **columns: object
) -> None:
    """Set columns, or raise StreamLocked if the revision is no longer `seen_revision`.

    A replica loses its lock when its connection drops, perhaps without noticing. This check keeps
    it from overwriting the work of the replica that took the lock next.
    """
    values = {"its_key": stream.key, "its_id": stream.id, "seen_revision": seen_revision}
    if not connection.execute(_change_if_unchanged, values | columns).rowcount:
        raise StreamLocked("the stream changed meanwhile; try again")


def read_rows(connection: Connection) -> list[StreamRow]:
    return sorted(connection.execute(_all_rows), key=lambda row: row.name)


def version(stream: StoredStream, row: StreamRow) -> str:
    """Equal versions with nothing pending mean equal reports and labels, even after a failover."""
    return f"{stream.id}.{row.revision}.{row.device_mark}.{row.pending}"


def describe(row: StreamRow) -> StreamInfo:
    counts = StreamInfo.model_fields.keys() - Stream.model_fields.keys()
    info = StreamInfo(**row.parameters, **{name: getattr(row, name) for name in counts})
    if row.first_index is None or row.last_index is None:
        return info
    # The row has the indices of reports, and people ask in slots.
    first, stop = info.first_slot_of(row.first_index), info.first_slot_of(row.last_index + 1)
    return info.model_copy(update={"first_index": first, "last_index": stop - 1})


def drop_waiting(connection: Connection, key: int) -> None:
    """Drop the batches that wait for a deleted stream."""
    connection.execute(delete(inbox).where(inbox.c.stream == key))
