"""Device names, and the dense numbers that stand for them in tiles."""

import hashlib
import threading
from itertools import repeat

import numpy as np
from sqlalchemy import ColumnElement, Connection, bindparam, delete, insert, select

from hushwave_server.reports.keys import PLACE_BITS, hash_group
from hushwave_server.storage.catalog.streams import StoredStream, StreamRow, change_row
from hushwave_server.storage.db.database import Database
from hushwave_server.storage.db.schema import devices, erased_devices
from hushwave_server.storage.db.statements import in_chunks, is_listed, listed
from hushwave_shared.arrays import Integers

ERASED = -1
_UNKNOWN = -2
# About 170 MB with names of usual length.
_REMEMBERED_NAMES = 1_500_000

_by_name = select(devices.c.name, devices.c.number).where(
    devices.c.stream == bindparam("key"), devices.c.name.in_(bindparam("names", expanding=True))
)


def digest(stream: StoredStream, name: bytes) -> bytes:
    return hashlib.sha256(stream.id.encode() + name).digest()


def find_numbers(connection: Connection, stream: int, names: list[bytes]) -> dict[bytes, int]:
    results = (connection.execute(_by_name, {"key": stream, "names": c}) for c in in_chunks(names))
    return {name: number for result in results for name, number in result.all()}


def find_names(connection: Connection, stream: int, numbers: list[int]) -> dict[int, str]:
    query = select(devices.c.number, devices.c.name).where(_numbered(stream))
    return {number: name.decode() for number, name in connection.execute(query, listed(numbers))}


def remove_names(connection: Connection, stream: int, numbers: list[int]) -> None:
    connection.execute(delete(devices).where(_numbered(stream)), listed(numbers))


def _numbered(stream: int) -> ColumnElement[bool]:
    return (devices.c.stream == stream) & is_listed(devices.c.number)


class DeviceNumbers:
    """Numbers devices, and remembers those it has met. The caller holds the stream."""

    def __init__(self, database: Database) -> None:
        self._database = database
        # By stream: the count of erasures at which the numbers were true, and the numbers.
        self._remembered: dict[int, tuple[int, dict[bytes, int]]] = {}
        self._guard = threading.Lock()

    def number(
        self, connection: Connection, stream: StoredStream, row: StreamRow, names: list[bytes]
    ) -> Integers:
        """The number of each name, or ERASED. New devices are registered."""
        known = self._known(stream, row)
        numbers = np.fromiter(map(known.get, names, repeat(_UNKNOWN)), np.int64, len(names))
        (unknown,) = (numbers == _UNKNOWN).nonzero()
        if unknown.size:
            sought = [names[at] for at in unknown.tolist()]
            found = self._look_up(connection, stream, row, list(dict.fromkeys(sought)))
            numbers[unknown] = [found[name] for name in sought]
            self._remember(known, found)
        return numbers

    def forget(self, stream: StoredStream) -> None:
        with self._guard:
            self._remembered.pop(stream.key, None)

    def _known(self, stream: StoredStream, row: StreamRow) -> dict[bytes, int]:
        with self._guard:
            erasures, known = self._remembered.pop(stream.key, (row.erasures, {}))
            known = known if erasures == row.erasures else {}
            self._remembered[stream.key] = row.erasures, known
            return known

    def _remember(self, known: dict[bytes, int], found: dict[bytes, int]) -> None:
        """Make room at the cost of the streams folded longest ago. A fleet too large keeps part."""
        with self._guard:
            total = len(found) + sum(len(numbers) for _, numbers in self._remembered.values())
            for key, (_, numbers) in list(self._remembered.items()):
                if total > _REMEMBERED_NAMES and numbers is not known:
                    total -= len(self._remembered.pop(key)[1])
            if total <= _REMEMBERED_NAMES:
                known.update(found)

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
        places, numbers = list(row.places), {}
        # In chunks, so that a million new devices hold up no request for long.
        for chunk in in_chunks(sorted(names)):
            rows = []
            for name in chunk:
                group = hash_group(name)
                numbers[name] = group << PLACE_BITS | places[group]
                places[group] += 1
                rows.append({"stream": stream.key, "name": name, "number": numbers[name]})
            with self._database.write() as writer:
                change_row(writer, stream, row.revision, places=places)
                writer.execute(insert(devices), rows)
        return numbers
