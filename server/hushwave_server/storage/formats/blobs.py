"""The envelope of every stored blob, and the tables that have one blob for each key."""

import struct
from collections.abc import Collection
from functools import cache
from typing import NamedTuple

import xxhash
from sqlalchemy import Connection, Executable, Table, bindparam, delete, select

from hushwave_server.storage.db.database import insert_for
from hushwave_server.storage.db.statements import bind_numbers, is_in_numbers
from hushwave_server.storage.errors import Damaged

_VERSION = 2
# Version and checksum. Eight bytes keep the numbers behind them aligned.
_ENVELOPE = struct.Struct("<II")
ENVELOPE_BYTES = _ENVELOPE.size


def seal(*parts: bytes) -> bytes:
    """A blob: the envelope, then the parts joined as its payload."""
    payload = b"".join(parts)
    return _ENVELOPE.pack(_VERSION, _checksum(payload)) + payload


def is_intact(blob: bytes, version: int = _VERSION) -> bool:
    return blob[:ENVELOPE_BYTES] == _ENVELOPE.pack(version, _checksum(payload_of(blob)))


def payload_of(blob: bytes) -> memoryview:
    return memoryview(blob)[ENVELOPE_BYTES:]


def _checksum(payload: bytes | memoryview) -> int:
    return xxhash.xxh3_64_intdigest(payload) & 0xFFFFFFFF


def fetch_blobs(
    connection: Connection, table: Table, stream: int, keys: Collection[int]
) -> dict[int, bytes]:
    """The stream's blobs for those keys that exist, without checking them."""
    if not keys:
        return {}
    statement = _statements(table, connection.dialect.name).fetch
    return dict(connection.execute(statement, {"owner": stream, **bind_numbers(keys)}).all())


def read_blobs(
    connection: Connection, table: Table, stream: int, keys: Collection[int]
) -> dict[int, bytes]:
    """Like `fetch_blobs`, but raise Damaged for a blob that fails its checksum."""
    blobs = fetch_blobs(connection, table, stream, keys)
    for key, blob in blobs.items():
        if not is_intact(blob):
            raise Damaged(f"row {key} of {table.name}")
    return blobs


def read_required_blobs(
    connection: Connection, table: Table, stream: int, keys: Collection[int]
) -> dict[int, bytes]:
    """Like `read_blobs`, but raise Damaged for one that is missing too."""
    blobs = read_blobs(connection, table, stream, keys)
    if len(blobs) < len(keys):
        raise Damaged(f"row {min(set(keys) - blobs.keys())} of {table.name}")
    return blobs


def list_keys(
    connection: Connection,
    table: Table,
    stream: int,
    first: int = -(2**63),
    last: int = 2**63 - 1,
) -> list[int]:
    """The stream's keys from `first` to `last`, ascending."""
    statement = _statements(table, connection.dialect.name).list
    return list(connection.scalars(statement, {"owner": stream, "first": first, "last": last}))


def write_blobs(connection: Connection, table: Table, stream: int, blobs: dict[int, bytes]) -> None:
    """Insert or replace the stream's blobs. An empty blob deletes its row."""
    statements = _statements(table, connection.dialect.name)
    if emptied := [key for key, blob in blobs.items() if not blob]:
        connection.execute(statements.delete, {"owner": stream, **bind_numbers(emptied)})
    if rows := [
        {"stream": stream, "key": key, "blob": blob} for key, blob in blobs.items() if blob
    ]:
        connection.execute(statements.upsert, rows)


class _Statements(NamedTuple):
    list: Executable
    fetch: Executable
    upsert: Executable
    delete: Executable


@cache
def _statements(table: Table, dialect: str) -> _Statements:
    """Cached, because building a statement takes longer than running it."""
    chosen = table.c.stream == bindparam("owner"), is_in_numbers(table.c.key)
    insert = insert_for(dialect, table)
    # SQLite's pages end up a third full if blobs change size in place. Replaced rows move to the
    # end, where they pack tightly.
    replace = insert.prefix_with("OR REPLACE")
    update = insert.on_conflict_do_update(
        index_elements=["stream", "key"], set_={"blob": insert.excluded.blob}
    )
    in_range = table.c.key.between(bindparam("first"), bindparam("last"))
    return _Statements(
        select(table.c.key).where(chosen[0], in_range).order_by(table.c.key),
        select(table.c.key, table.c.blob).where(*chosen),
        replace if dialect == "sqlite" else update,
        delete(table).where(*chosen),
    )
