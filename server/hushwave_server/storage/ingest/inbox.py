"""The inbox: batches that are acknowledged and durable, but not yet folded."""

import zlib
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from sqlalchemy import (
    BigInteger,
    Connection,
    LargeBinary,
    bindparam,
    delete,
    false,
    func,
    insert,
    select,
    update,
)

from hushwave_server.storage.catalog.streams import StoredStream
from hushwave_server.storage.db.schema import inbox, streams
from hushwave_server.storage.db.statements import bind_numbers, is_in_numbers
from hushwave_server.storage.formats import version1
from hushwave_server.storage.formats.blobs import ENVELOPE_BYTES, is_intact, seal
from hushwave_server.storage.ingest.joining import has_one_start, join_batches
from hushwave_shared.batch import Batch
from hushwave_shared.wire import pack_batch, unpack_batch

# A fold takes whole rows, so batches share a row only up to this size.
_ROW_BYTES = 2**20
# The most that one fold takes. Scattered reports need about 100 bytes each to be arranged.
FOLD_REPORTS = 4_000_000
_FOLD_BYTES = 32 * 2**20

# A fleet's names outweigh its reports of one slot, so a longer list is compressed. No UTF-8 text
# starts with the byte that marks it.
_LONGEST_PLAIN_NAMES = 1024
_COMPRESSED = b"\xff"

_append = (
    insert(inbox)
    .from_select(
        ["stream", "reports", "damaged", "blob"],
        select(
            streams.c.key,
            bindparam("reports", type_=BigInteger),
            false(),
            bindparam("blob", type_=LargeBinary),
        ).where(streams.c.key == bindparam("key"), streams.c.id == bindparam("stream_id")),
    )
    .execution_options(preserve_rowcount=True)
)
_waiting = (
    select(inbox.c.id, inbox.c.reports, func.length(inbox.c.blob))
    .where(inbox.c.stream == bindparam("key"), ~inbox.c.damaged)
    .order_by(inbox.c.id)
)
_read = select(inbox.c.id, inbox.c.blob).where(is_in_numbers(inbox.c.id))
# Delete exactly the rows that were read. In PostgreSQL a lower id may commit after a higher one, so
# deleting all up to some id could lose a batch.
_remove = delete(inbox).where(is_in_numbers(inbox.c.id))
_backlogs = (
    select(inbox.c.stream, func.sum(inbox.c.reports))
    .where(~inbox.c.damaged)
    .group_by(inbox.c.stream)
)


class Portion(NamedTuple):
    """The oldest rows of a stream's inbox: as many as one fold takes."""

    ids: list[int]
    reports: int
    is_all: bool  # no other rows are waiting


def append(connection: Connection, stream: StoredStream, batches: list[Batch]) -> bool:
    """Add batches to the stream. Return False if it is gone."""
    owner = {"key": stream.key, "stream_id": stream.id}
    return all(
        connection.execute(_append, owner | {"reports": reports, "blob": blob}).rowcount
        for reports, blob in _rows(join_batches(batches))
    )


def _rows(batches: list[Batch]) -> Iterator[tuple[int, bytes]]:
    """The number of reports and the blob of each inbox row that these batches fill."""
    packed: list[bytes] = []
    reports = size = 0
    for count, batch in enumerate(batches, 1):
        is_long = len(batch.names) > _LONGEST_PLAIN_NAMES and has_one_start(batch)
        packed.append(
            pack_batch(batch._replace(names=_compressed(batch.names)) if is_long else batch)
        )
        reports += batch.reports
        size += len(packed[-1])
        if size >= _ROW_BYTES or count == len(batches):
            yield reports, seal(*packed)
            packed, reports, size = [], 0, 0


# Cached, since a gateway sends the same few long lists of names at every slot.
@lru_cache(maxsize=8)
def _compressed(names: bytes) -> bytes:
    return _COMPRESSED + zlib.compress(names, level=1)


def backlogs(connection: Connection) -> dict[int, int]:
    """The reports waiting, by stream."""
    return {stream: int(reports) for stream, reports in connection.execute(_backlogs)}


def oldest(connection: Connection, stream: int) -> Portion:
    ids: list[int] = []
    reports = size = 0
    for row_id, row_reports, row_size in connection.execute(_waiting, {"key": stream}).all():
        if ids and (reports + row_reports > FOLD_REPORTS or size + row_size > _FOLD_BYTES):
            return Portion(ids, reports, is_all=False)
        ids.append(row_id)
        reports += row_reports
        size += row_size
    return Portion(ids, reports, is_all=True)


def read(connection: Connection, ids: list[int]) -> tuple[list[Batch], list[int]]:
    """The batches of these rows in their order of arrival, and the rows that are damaged."""
    batches, damaged = [], []
    for row_id, blob in sorted(connection.execute(_read, bind_numbers(ids)).all()):
        # A row from the first release differs only in its version, and in having plain names.
        if not (is_intact(blob) or is_intact(blob, version1.VERSION)):
            damaged.append(row_id)
            continue
        offset = ENVELOPE_BYTES
        while offset < len(blob):
            batch, offset = unpack_batch(blob, offset)
            batches.append(batch)
    expanded = cache(lambda names: zlib.decompress(names[len(_COMPRESSED) :]))
    return [
        batch._replace(names=expanded(batch.names))
        if batch.names.startswith(_COMPRESSED)
        else batch
        for batch in join_batches(batches)
    ], damaged


def set_aside(connection: Connection, ids: list[int]) -> None:
    """Mark rows as damaged, so that folds skip them until a repair."""
    connection.execute(
        update(inbox).where(is_in_numbers(inbox.c.id)).values(damaged=True), bind_numbers(ids)
    )


def remove(connection: Connection, ids: list[int]) -> None:
    connection.execute(_remove, bind_numbers(ids))
