"""Device names, and the dense numbers that stand for them in tiles."""

import hashlib
import threading
from itertools import repeat

import numpy as np
from sqlalchemy import ColumnElement, Connection, bindparam, delete, insert, select

from hushwave_server.reports.keys import ORDINAL_BITS, hash_group
from hushwave_server.storage.catalog.streams import StoredStream, StreamRow, change_row
from hushwave_server.storage.db.database import Database
from hushwave_server.storage.db.schema import devices, erased_devices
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


def digest(stream: StoredStream, name: bytes) -> bytes:
    """What is kept of an erased device's name, to recognize its later reports."""
    return hashlib.sha256(stream.id.encode() + name).digest()


def find_numbers(connection: Connection, stream: int, names: list[bytes]) -> dict[bytes, int]:
    results = (connection.execute(_by_name, {"key": stream, "names": c}) for c in in_chunks(names))
    return {name: number for result in results for name, number in result.all()}


def find_names(connection: Connection, stream: int, numbers: list[int]) -> dict[int, str]:
    query = select(devices.c.number, devices.c.name).where(_numbered(stream))
    return {
        number: name.decode() for number, name in connection.execute(query, bind_numbers(numbers))
    }


def remove_names(connection: Connection, stream: int, numbers: list[int]) -> None:
    connection.execute(delete(devices).where(_numbered(stream)), bind_numbers(numbers))


def _numbered(stream: int) -> ColumnElement[bool]:
    return (devices.c.stream == stream) & is_in_numbers(devices.c.number)


class DeviceNumbers:
    """Gives devices their numbers, and caches them. The caller must have the stream locked."""

    def __init__(self, database: Database) -> None:
        self._database = database
        # By stream key, least recently used first: the stream's `erasures` when the numbers were
        # cached, and the numbers by name. An erasure on any replica makes them stale.
        self._cache: dict[int, tuple[int, dict[bytes, int]]] = {}
        self._guard = threading.Lock()

    def number(
        self, connection: Connection, stream: StoredStream, row: StreamRow, names: list[bytes]
    ) -> Integers:
        """The number of each name, or ERASED. New devices are registered."""
        cached = self._cached_numbers(stream, row)
        numbers = np.fromiter(map(cached.get, names, repeat(_UNKNOWN)), np.int64, len(names))
        (unknown,) = (numbers == _UNKNOWN).nonzero()
        if unknown.size:
            missing = [names[at] for at in unknown.tolist()]
            found = self._look_up(connection, stream, row, list(dict.fromkeys(missing)))
            numbers[unknown] = [found[name] for name in missing]
            self._add_to_cache(cached, found)
        return numbers

    def forget(self, stream: StoredStream) -> None:
        with self._guard:
            self._cache.pop(stream.key, None)

    def _cached_numbers(self, stream: StoredStream, row: StreamRow) -> dict[bytes, int]:
        with self._guard:
            erasures, cached = self._cache.pop(stream.key, (row.erasures, {}))
            cached = cached if erasures == row.erasures else {}
            self._cache[stream.key] = row.erasures, cached
            return cached

    def _add_to_cache(self, cached: dict[bytes, int], found: dict[bytes, int]) -> None:
        """Evict other streams, oldest first, to make room. If there is still none, add nothing."""
        with self._guard:
            total = len(found) + sum(len(numbers) for _, numbers in self._cache.values())
            for key, (_, numbers) in list(self._cache.items()):
                if total > _MOST_CACHED_NAMES and numbers is not cached:
                    total -= len(self._cache.pop(key)[1])
            if total <= _MOST_CACHED_NAMES:
                cached.update(found)

    def _look_up(
        self, connection: Connection, stream: StoredStream, row: StreamRow, names: list[bytes]
    ) -> dict[bytes, int]:
        found = find_numbers(connection, stream.key, names) if any(row.places) else {}
        if row.erasures:
            by_digest = {digest(stream, name): name for name in names if name not in found}
            query = select(erased_devices.c.digest).where(erased_devices.c.stream == stream.key)
            for chunk in in_chunks(list(by_digest)):
                erased = connection.scalars(query.where(erased_devices.c.digest.in_(chunk)))
                found.update((by_digest[each], ERASED) for each in erased)
        new = [name for name in names if name not in found]
        return found | self._register(stream, row, new) if new else found

    def _register(
        self, stream: StoredStream, row: StreamRow, names: list[bytes]
    ) -> dict[bytes, int]:
        next_ordinals = list(row.places)
        numbers = {}
        # In chunks, so that a million new devices block no other write for long.
        for chunk in in_chunks(sorted(names)):
            rows = []
            for name in chunk:
                group = hash_group(name)
                numbers[name] = group << ORDINAL_BITS | next_ordinals[group]
                next_ordinals[group] += 1
                rows.append({"stream": stream.key, "name": name, "number": numbers[name]})
            with self._database.write() as writer:
                change_row(writer, stream, row.revision, places=next_ordinals)
                writer.execute(insert(devices), rows)
        return numbers
