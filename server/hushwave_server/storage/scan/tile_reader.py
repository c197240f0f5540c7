"""Reading rows of reports from a stream's tiles, with its patches laid over them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, Table, select

from hushwave_server.reports.blocks import ALL_TIME
from hushwave_server.reports.codes import Coding
from hushwave_server.reports.keys import STRETCH_BITS, ordinals_of, split_keys
from hushwave_server.reports.rows import ReportRows, join_rows
from hushwave_server.storage.catalog.devices import find_numbers
from hushwave_server.storage.catalog.labels import find_segment
from hushwave_server.storage.catalog.streams import StoredStream, read_row
from hushwave_server.storage.db import schema
from hushwave_server.storage.formats.blobs import list_keys, read_blobs
from hushwave_server.storage.formats.patches import Patch, decode_patch, lay_over, patched_keys
from hushwave_server.storage.formats.tiles import (
    TILE_ROWS,
    RowFilter,
    decode_tiles,
    first_devices_in_use,
    first_devices_of_tiles,
    tile_keys,
    tile_spans,
)
from hushwave_shared.arrays import Integers, distinct, expand_runs
from hushwave_shared.lazy import lazy_property
from hushwave_shared.limits import MAX_INDEX, STRETCH_SLOTS
from hushwave_shared.queries import Selection

# Gives a connection for one query: a new snapshot each time, or always the same one.
Connect = Callable[[], AbstractContextManager[Connection]]

# At most 4,096 rows, or about a million slots, are decoded at once.
_TILES_PER_CHUNK = 64
# Chunks with fewer rows are joined, since each costs its consumer some fixed time. Some consumers
# take 100 bytes for each report of a chunk, so this sets the memory that `limits` allows a scan.
_FEWEST_ROWS_PER_CHUNK = 2048
# A short range's tiles are asked for by every key that they could have, which is quicker than
# going through the keys of all time. It is short with this many keys, or this many for a device.
_FEW_KEYS, _FEW_KEYS_FOR_A_DEVICE = 4096, 16
_KEYS_PER_LISTING = 2**16


def scan(connect: Connect, stream: StoredStream, selection: Selection) -> Iterator[ReportRows]:
    """The selected reports, in the order that `Reports.scan` promises."""
    devices = selected_devices(connect, stream, selection)
    yield from TileReader(connect, stream).scan(selection.start, selection.stop, devices)


def selected_devices(
    connect: Connect, stream: StoredStream, selection: Selection
) -> Integers | None:
    """The numbers of the selected devices, ascending, or None if the selection has them all."""
    if selection.device is None and not selection.where:
        return None
    with connect() as connection:
        segment = find_segment(connection, stream.key, selection.where) if selection.where else None
        if selection.device is None:
            return segment
        found = find_numbers(connection, stream.key, [selection.device.encode()])
    numbers = np.array(list(found.values()), dtype=np.int64)
    return numbers if segment is None else np.intersect1d(numbers, segment)


def is_among(values: Integers, ascending: Integers) -> NDArray[np.bool_]:
    """np.isin, without sorting again at each call."""
    if not ascending.size:
        return np.zeros(values.shape, dtype=np.bool_)
    found: NDArray[np.bool_] = (
        ascending.take(np.searchsorted(ascending, values), mode="clip") == values
    )
    return found


class TileReader:
    """Reads the patches once, before any tile.

    A report only ever moves from a patch to a tile, so none is missed even if each query sees a
    later snapshot. One that is seen in both places is laid over itself.
    """

    def __init__(self, connect: Connect, stream: StoredStream) -> None:
        self._connect, self._stream = connect, stream
        self.coding = Coding(stream.parameters.mechanism)

    @lazy_property
    def stored_patches(self) -> dict[int, Patch]:
        with self._connect() as connection:
            keys = list_keys(connection, schema.patches, self._stream.key)
            blobs = self._read(connection, schema.patches, keys)
        return {key: decode_patch(blob, self.coding) for key, blob in blobs.items()}

    @lazy_property
    def patches(self) -> list[Patch]:
        """A writer changes this list as it goes."""
        return list(self.stored_patches.values())

    def scan(
        self,
        start: int = 0,
        stop: int = ALL_TIME,
        devices: Integers | None = None,
        ordinals: range | None = None,
    ) -> Iterator[ReportRows]:
        """The reports from `start` up to `stop`, in the order that `Reports.scan` promises.

        `devices` keeps only those with these ascending numbers, and no other row is unpacked.
        `ordinals` keeps only the tiles that start with those.
        """
        first, last = start // STRETCH_SLOTS, min(stop - 1, MAX_INDEX) // STRETCH_SLOTS
        if start >= stop or first > last or (devices is not None and not devices.size):
            return

        def is_wanted(row_keys: Integers) -> NDArray[np.bool_]:
            numbers, stretches = split_keys(row_keys)
            in_time = (stretches >= first) & (stretches <= last)
            return in_time if devices is None else in_time & is_among(numbers, devices)

        patched = patched_keys(self.patches)
        patched = patched[is_wanted(patched)]
        patched = patched[np.argsort(tile_keys(patched), kind="stable")]
        patched_tiles = tile_keys(patched)
        keys = distinct(np.concatenate([self._tile_keys(first, last, devices), patched_tiles]))
        if ordinals is not None:
            first_ordinals = ordinals_of(split_keys(keys)[0])
            keys = keys[(first_ordinals >= ordinals.start) & (first_ordinals < ordinals.stop)]

        def chunks() -> Iterator[ReportRows]:
            for at in range(0, keys.size, _TILES_PER_CHUNK):
                some = keys[at : at + _TILES_PER_CHUNK]
                near = slice(*np.searchsorted(patched_tiles, [some[0], some[-1] + 1]))
                also_rows = patched[near][is_among(patched_tiles[near], some)]
                yield self.rows_of(self.read_tiles(some.tolist()), also_rows, is_wanted).between(
                    start, stop
                )

        yield from _joined(chunks())

    def read_tiles(self, keys: list[int]) -> dict[int, bytes]:
        with self._connect() as connection:
            return self._read(connection, schema.tiles, keys)

    def rows_of(
        self, tiles: dict[int, bytes], also_rows: Integers, wanted: RowFilter | None = None
    ) -> ReportRows:
        """The wanted rows of these tiles, and `also_rows`, with what the patches add to them."""
        rows = decode_tiles(tiles, self.coding, also_rows, wanted)
        lay_over(self.patches, rows.keys, rows.codes)
        return rows

    def _read(self, connection: Connection, table: Table, keys: list[int]) -> dict[int, bytes]:
        return read_blobs(connection, table, self._stream.key, keys)

    @lazy_property
    def _first_devices(self) -> Integers:
        with self._connect() as connection:
            return first_devices_in_use(read_row(connection, self._stream).places)

    def _tile_keys(self, first: int, last: int, devices: Integers | None) -> Integers:
        """At least the keys of the tiles that have rows of these devices and stretches."""
        first_devices = self._first_devices if devices is None else first_devices_of_tiles(devices)
        keys, steps, counts = tile_spans(first_devices, first, last)
        if 0 < counts.sum() <= max(_FEW_KEYS, _FEW_KEYS_FOR_A_DEVICE * first_devices.size):
            positions = expand_runs(np.zeros_like(counts), counts)
            return np.repeat(keys, counts) + positions * np.repeat(steps, counts)
        if devices is None:
            return self._listed_keys(first, last, 0, 2**63 - 1)
        listed = self._listed_keys(
            first, last, int(keys[0]), int(keys[-1] + steps[-1] * (counts[-1] - 1))
        )
        return listed[is_among(split_keys(listed)[0], first_devices)]

    def _listed_keys(self, first: int, last: int, lowest: int, highest: int) -> Integers:
        key = schema.tiles.c.key
        # A tile's key names its first stretch, and it may span up to TILE_ROWS of them.
        in_time = key.bitwise_and(2**STRETCH_BITS - 1).between(first // TILE_ROWS * TILE_ROWS, last)
        query = select(key).where(schema.tiles.c.stream == self._stream.key, in_time)
        query = query.order_by(key).limit(_KEYS_PER_LISTING)
        listings: list[Integers] = []
        while not listings or listings[-1].size == _KEYS_PER_LISTING:
            lowest = int(listings[-1][-1]) + 1 if listings else lowest
            with self._connect() as connection:
                found = connection.scalars(query.where(key.between(lowest, highest))).all()
            listings.append(np.array(found, dtype=np.int64))
        return np.concatenate(listings)


def _joined(chunks: Iterable[ReportRows]) -> Iterator[ReportRows]:
    waiting: list[ReportRows] = []
    for chunk in filter(len, chunks):
        waiting.append(chunk)
        if sum(map(len, waiting)) >= _FEWEST_ROWS_PER_CHUNK:
            yield join_rows(waiting)
            waiting = []
    if waiting:
        yield join_rows(waiting)
