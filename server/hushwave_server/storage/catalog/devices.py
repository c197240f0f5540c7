"""Device names, and the dense numbers that stand for them in tiles."""

import hashlib
import secrets
import threading
from dataclasses import dataclass, field
from itertools import repeat

import numpy as np
from sqlalchemy import ColumnElement, Connection, bindparam, delete, insert, select, text, update

from hushwave_server.reports.keys import ORDINAL_BITS, hash_group
from hushwave_server.storage.catalog.streams import StoredStream, StreamRow, change_row
from hushwave_server.storage.db.database import Database
from hushwave_server.storage.db.schema import device_marks, devices, erased_devices, streams
from hushwave_server.storage.db.statements import bind_numbers, in_chunks, is_in_numbers
from hushwave_shared.arrays import Integers

# In place of a number: the device was erased, or its name is not in the cache.
ERASED = -1
_UNKNOWN = -2
# Cache at most this many names over all streams: about 170 MB with names of usual length.
_MOST_CACHED_NAMES = 1_500_000

_by_name = select(devices.c.name, devices.c.number).where(
    devices.c.stream == bindparam("key"), devices.c.name.in_(bindparam("names", expanding=True))
)
# PostgreSQL keeps no statistics of names, and would read the whole table for a long list of them.
_by_each_name = text(
    "SELECT wanted, number FROM unnest(CAST(:names AS bytea[])) wanted, "
    "LATERAL (SELECT number FROM devices WHERE stream = :key AND name = wanted LIMIT 1) found"
)


def digest(stream: StoredStream, name: bytes) -> bytes:
    """What is kept of an erased device's name, to recognize its later reports."""
    return hashlib.sha256(stream.id.encode() + name).digest()


def find_numbers(connection: Connection, stream: int, names: list[bytes]) -> dict[bytes, int]:
    query = _by_name if connection.dialect.name == "sqlite" else _by_each_name
    results = (connection.execute(query, {"key": stream, "names": c}) for c in in_chunks(names))
    return {name: number for result in results for name, number in result.all()}


def find_erased(connection: Connection, stream: StoredStream, names: list[bytes]) -> list[bytes]:
    """Those of the names whose devices have been erased."""
    query = select(erased_devices.c.digest).where(erased_devices.c.stream == stream.key)
    if not names or connection.scalar(query.limit(1)) is None:
        return []
    by_digest = {digest(stream, name): name for name in names}
    chunks = (query.where(erased_devices.c.digest.in_(c)) for c in in_chunks(list(by_digest)))
    return [by_digest[each] for chunk in chunks for each in connection.scalars(chunk)]


def find_names(connection: Connection, stream: int, numbers: list[int]) -> dict[int, str]:
    query = select(devices.c.number, devices.c.name).where(_numbered(stream))
    return {
        number: name.decode() for number, name in connection.execute(query, bind_numbers(numbers))
    }


def remove_names(connection: Connection, stream: int, numbers: list[int]) -> None:
    connection.execute(delete(devices).where(_numbered(stream)), bind_numbers(numbers))
    mark_change(connection, stream)


def mark_change(writer: Connection, stream: int) -> int:
    """Record that this transaction changes the stream's devices or labels, and return the mark."""
    mark = secrets.randbits(63)
    writer.execute(insert(device_marks), {"stream": stream, "mark": mark})
    writer.execute(update(streams).where(streams.c.key == stream).values(device_mark=mark))
    return mark


def has_survived(connection: Connection, stream: int, mark: int, latest_mark: int) -> bool:
    """Whether the database still has the change with this mark, and so all those before it."""
    if mark in (0, latest_mark):
        return True
    query = select(device_marks).filter_by(stream=stream, mark=mark)
    return connection.execute(query).first() is not None


def _numbered(stream: int) -> ColumnElement[bool]:
    return (devices.c.stream == stream) & is_in_numbers(devices.c.number)


@dataclass
class _Cached:
    """One stream's numbers by name, with its `erasures` and `device_mark` when they were read."""

    erasures: int
    mark: int
    numbers: dict[bytes, int] = field(default_factory=dict)


class DeviceNumbers:
    """Gives devices their numbers, and caches them. The caller must have the stream locked."""

    def __init__(self, database: Database) -> None:
        self._database = database
        # By stream id, least recently used first.
        self._cache: dict[str, _Cached] = {}
        self._guard = threading.Lock()

    def number(
        self, connection: Connection, stream: StoredStream, row: StreamRow, names: list[bytes]
    ) -> Integers:
        """The number of each name, or ERASED. New devices are registered."""
        cached = self._current_cache(connection, stream, row)
        known = map(cached.numbers.get, names, repeat(_UNKNOWN))
        numbers = np.fromiter(known, np.int64, len(names))
        (unknown,) = (numbers == _UNKNOWN).nonzero()
        if unknown.size:
            missing = [names[at] for at in unknown.tolist()]
            found = self._look_up(connection, stream, row, list(dict.fromkeys(missing)))
            if new := {name for name in missing if name not in found}:
                registered, cached.mark = self._register(stream, row, sorted(new))
                found |= registered
            numbers[unknown] = [found[name] for name in missing]
            self._add_to_cache(cached, found)
        return numbers

    def forget(self, stream: StoredStream) -> None:
        with self._guard:
            self._cache.pop(stream.id, None)

    def _current_cache(
        self, connection: Connection, stream: StoredStream, row: StreamRow
    ) -> _Cached:
        """Numbers go stale with an erasure on any replica, or if the database comes back older."""
        with self._guard:
            cached = self._cache.pop(stream.id, None)
        if (
            cached is None
            or cached.erasures != row.erasures
            or not has_survived(connection, stream.key, cached.mark, row.device_mark)
        ):
            cached = _Cached(row.erasures, row.device_mark)
        cached.mark = row.device_mark
        with self._guard:
            self._cache[stream.id] = cached
        return cached

    def _add_to_cache(self, cached: _Cached, found: dict[bytes, int]) -> None:
        """Evict other streams, oldest first, to make room. If there is still none, add nothing."""
        with self._guard:
            total = len(found) + sum(len(each.numbers) for each in self._cache.values())
            for stream_id, other in list(self._cache.items()):
                if total > _MOST_CACHED_NAMES and other is not cached:
                    total -= len(self._cache.pop(stream_id).numbers)
            if total <= _MOST_CACHED_NAMES:
                cached.numbers.update(found)

    def _look_up(
        self, connection: Connection, stream: StoredStream, row: StreamRow, names: list[bytes]
    ) -> dict[bytes, int]:
        found = find_numbers(connection, stream.key, names) if any(row.places) else {}
        if row.erasures:
            unknown = [name for name in names if name not in found]
            found |= dict.fromkeys(find_erased(connection, stream, unknown), ERASED)
        return found

    def _register(
        self, stream: StoredStream, row: StreamRow, names: list[bytes]
    ) -> tuple[dict[bytes, int], int]:
        """The numbers given, and the stream's mark after that."""
        next_ordinals = list(row.places)
        numbers = {}
        # In chunks, so that a million new devices block no other write for long.
        for chunk in in_chunks(names):
            rows = []
            for name in chunk:
                group = hash_group(name)
                numbers[name] = group << ORDINAL_BITS | next_ordinals[group]
                next_ordinals[group] += 1
                rows.append({"stream": stream.key, "name": name, "number": numbers[name]})
            with self._database.write() as writer:
                change_row(writer, stream, row.revision, places=next_ordinals)
                writer.execute(insert(devices), rows)
                mark = mark_change(writer, stream.key)
        return numbers, mark
