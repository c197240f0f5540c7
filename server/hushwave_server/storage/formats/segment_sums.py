"""The table `segment_sums`: a segment's sums and slot totals, for some blocks of time.

Folds and changes of labels leave these rows alone. Instead, each block notes what it was summed
from, and is used only while that still holds. Reports are compared by their count, which is sound
because whatever removes a report first deletes the blocks that may include it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray
from sqlalchemy import Connection

from hushwave_server.reports.blocks import Blocks
from hushwave_server.reports.keys import GROUPS, ORDINAL_BITS
from hushwave_server.storage.db import schema
from hushwave_server.storage.formats.blobs import payload_of, read_blobs, read_required_blobs, seal
from hushwave_server.storage.formats.fingerprints import weights
from hushwave_server.storage.formats.packed_numbers import pack_tables, unpack_tables
from hushwave_shared.arrays import Integers
from hushwave_shared.labels import Condition

# A segment has this many keys, from its own on. The first is its listing's, and then each block has
# one for its sums and the next for its slot totals.
SEGMENT_KEYS = 2**24
_FIELDS = 7
_ROWS_AT_ONCE = 32


def segment_key(condition: Condition) -> int:
    """Two segments may share a key. Their devices differ, so neither uses the other's blocks."""
    name = f"{condition.label}\n{condition.value}".encode()
    return xxhash.xxh3_64_intdigest(name) // 2 // SEGMENT_KEYS * SEGMENT_KEYS


@dataclass(frozen=True)
class Listing:
    """A segment's stored blocks, apart and in order. Indexed as in numpy."""

    # A column for each block. The rows are the properties below, in order.
    table: Integers

    def __len__(self) -> int:
        return len(self.table[0])

    def __getitem__(self, which: Any) -> "Listing":
        return Listing(self.table[:, which])

    @property
    def blocks(self) -> Blocks:
        """Their counts are of the segment's reports, not the stream's."""
        return Blocks(*self.table[:3])

    @property
    def keys(self) -> Integers:
        """The key of each block's sums, counted from the segment's key."""
        return self._row(3)

    @property
    def source_starts(self) -> Integers:
        """Where each block's *source* starts: the whole leaves that its pairs lie in."""
        return self._row(4)

    @property
    def source_counts(self) -> Integers:
        """The whole stream's reports in each block's source, when it was summed."""
        return self._row(5)

    @property
    def device_fingerprints(self) -> Integers:
        """For each block, the fingerprint of the devices that were summed."""
        return self._row(6)

    @property
    def places(self) -> Integers:
        """A row for each hash group: the ordinal that its next new device was to get."""
        return self.table[_FIELDS:]

    def _row(self, position: int) -> Integers:
        row: Integers = self.table[position]
        return row

    def holds(self, leaves: Blocks, devices: Integers) -> NDArray[np.bool_]:
        """Whether each block's sums are still those of these devices, given the stream's leaves.

        Devices that were numbered since do not matter: a report of theirs would change the count.
        """
        counts = leaves.count_overlapping(self.source_starts, self.blocks.stops)
        fingerprints = _device_fingerprints(devices, self.places)
        return np.asarray(
            (counts == self.source_counts) & (fingerprints == self.device_fingerprints)
        )

    def extended(
        self, blocks: Blocks, sources: Blocks, devices: Integers, places: list[int]
    ) -> "Listing":
        """With more blocks, summed just now from these devices and these ranges of the stream."""
        free_keys = np.setdiff1d(1 + 2 * np.arange(len(self) + len(blocks)), self.keys)
        by_group = np.repeat(np.array(places)[:, None], len(blocks), axis=1)
        added = np.vstack(
            [
                *(blocks.starts, blocks.stops, blocks.counts, free_keys[: len(blocks)]),
                *(sources.starts, sources.counts, _device_fingerprints(devices, by_group)),
                by_group,
            ]
        )
        table = np.hstack([self.table, added])
        return Listing(table[:, np.argsort(table[0])])

    def encode(self) -> bytes:
        return seal(*pack_tables(self.table, np.array([len(self)]))) if len(self) else b""


NO_LISTING = Listing(np.zeros((_FIELDS + GROUPS, 0), dtype=np.int64))


def _device_fingerprints(devices: Integers, places: Integers) -> Integers:
    """For each column of places, the fingerprint of those ascending devices that lie below them."""
    running = np.append(0, np.cumsum(weights(devices)))
    firsts = np.arange(GROUPS)[:, None] << ORDINAL_BITS
    ends = running[np.searchsorted(devices, firsts + places)]
    fingerprints: Integers = (ends - running[np.searchsorted(devices, firsts)]).sum(axis=0)
    return fingerprints


def read_listing(connection: Connection, stream: int, segment: int) -> Listing:
    blobs = read_blobs(connection, schema.segment_sums, stream, [segment])
    if not blobs:
        return NO_LISTING
    return Listing(unpack_tables([payload_of(blobs[segment])], len(NO_LISTING.table))[0])


def read_rows(connection: Connection, stream: int, keys: Integers) -> Iterator[Integers]:
    """The numbers under each of these keys, which must all be stored."""
    for at in range(0, keys.size, _ROWS_AT_ONCE):
        some = keys[at : at + _ROWS_AT_ONCE].tolist()
        blobs = read_required_blobs(connection, schema.segment_sums, stream, some)
        (numbers,), sizes = unpack_tables([payload_of(blobs[key]) for key in some], 1)
        yield from np.split(numbers, np.cumsum(sizes)[:-1])
