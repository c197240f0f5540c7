"""The envelope of every stored blob, and the tables that hold one blob for each key."""

import struct
from collections.abc import Iterable
from itertools import chain
from typing import TypeVar

import xxhash
from sqlalchemy import Connection, Table, bindparam, delete, select

from hushwave_server.storage.database import Database
from hushwave_server.storage.errors import Damaged

_Value = TypeVar("_Value")

_VERSION = 1
# Version and checksum. Eight bytes keep the numbers behind them aligned.
_ENVELOPE = struct.Struct("<II")
ENVELOPE_BYTES = _ENVELOPE.size

# Well below either database's limit on the values in one statement.
_KEYS_PER_QUERY = 4096


def seal(*parts: bytes) -> bytes:
    payload = b"".join(parts)
    return _ENVELOPE.pack(_VERSION, _checksum(payload)) + payload


def is_intact(blob: bytes) -> bool:
    payload = memoryview(blob)[ENVELOPE_BYTES:]
    return blob[:ENVELOPE_BYTES] == _ENVELOPE.pack(_VERSION, _checksum(payload))


def _checksum(payload: bytes | memoryview) -> int:
    return xxhash.xxh3_64_intdigest(payload) & 0xFFFFFFFF


def in_chunks(values: list[_Value]) -> Iterable[list[_Value]]:
    return (values[at : at + _KEYS_PER_QUERY] for at in range(0, len(values), _KEYS_PER_QUERY))


def fetch_blobs(
    connection: Connection, table: Table, stream: int, keys: list[int]
) -> dict[int, bytes]:
    """Those of the keys that exist, unchecked."""
    query = select(table.c.key, table.c.blob).where(
        table.c.stream == stream, table.c.key.in_(bindparam("keys", expanding=True))
    )
    results = (connection.execute(query, {"keys": chunk}).all() for chunk in in_chunks(keys))
    return dict(chain.from_iterable(results))


def read_blobs(
    connection: Connection, table: Table, stream: int, keys: list[int]
) -> dict[int, bytes]:
    blobs = fetch_blobs(connection, table, stream, keys)
    for key, blob in blobs.items():
        if not is_intact(blob):
            raise Damaged(f"row {key} of {table.name}")
    return blobs


def write_blobs(
    database: Database, connection: Connection, table: Table, stream: int, blobs: dict[int, bytes]
) -> None:
    """An empty blob deletes its row."""
    rows = [{"stream": stream, "key": key, "blob": blob} for key, blob in blobs.items() if blob]
    if rows:
        insert = database.insert(table)
        upsert = insert.on_conflict_do_update(
            index_elements=["stream", "key"], set_={"blob": insert.excluded.blob}
        )
        connection.execute(upsert, rows)
    for keys in in_chunks([key for key, blob in blobs.items() if not blob]):
        connection.execute(delete(table).where(table.c.stream == stream, table.c.key.in_(keys)))
