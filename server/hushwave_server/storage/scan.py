"""Reading reports back from their tiles."""

from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, select

from hushwave_server.reports.codes import Coding
from hushwave_server.reports.keys import STRETCH_BITS, stretch_keys
from hushwave_server.reports.rows import ReportRows
from hushwave_server.reports.scanned import ScannedReports
from hushwave_server.reports.summaries import nothing_stored, summarize, summary_for
from hushwave_server.reports.sums import Sums
from hushwave_server.storage.catalog import devices, streams
from hushwave_server.storage.catalog.streams import StoredStream
from hushwave_server.storage.db.schema import tiles
from hushwave_server.storage.formats.blobs import read_blobs
from hushwave_server.storage.formats.summaries import payload_reader
from hushwave_server.storage.formats.tiles import TILE_ROWS, decode_tiles, tile_keys
from hushwave_shared.arrays import Integers
from hushwave_shared.limits import STRETCH_SLOTS
from hushwave_shared.queries import EVERYTHING, Selection

# Gives a connection for one query: a new snapshot each time, or always the same one.
Connect = Callable[[], AbstractContextManager[Connection]]

_LAST_STRETCH = 2**STRETCH_BITS - 1
# At most 4,096 rows, or about a million slots, are decoded at once.
_TILES_PER_CHUNK = 64
# An export makes a Python object or two for each report, so its chunks are smaller.
_ROWS_PER_EXPORT = 256


@dataclass(frozen=True)
class ReportColumns:
    """Exported reports, one element of each array for each, in the units of the JSON form."""

    device: NDArray[np.object_]
    index: Integers
    z1: NDArray[Any]
    z2: NDArray[Any]


def tile_key_chunks(
    connect: Connect, stream: StoredStream, selection: Selection
) -> Iterator[list[int]]:
    """The keys of the tiles that may have selected reports, in order, a chunk at a time."""
    first, last = selection.start // STRETCH_SLOTS, (selection.stop - 1) // STRETCH_SLOTS
    query = select(tiles.c.key).where(tiles.c.stream == stream.key)
    if (selection.start, selection.stop) != (EVERYTHING.start, EVERYTHING.stop):
        # A tile's key names its first stretch, and it may span up to TILE_ROWS of them.
        stretch = tiles.c.key.bitwise_and(_LAST_STRETCH)
        query = query.where(stretch.between(first // TILE_ROWS * TILE_ROWS, last))
    after = -1
    if selection.device is not None:
        number = device_number(connect, stream, selection.device)
        if number is None or first > last:
            return
        row_keys = stretch_keys(np.array([number]), np.array([first, last]))
        first_tile, last_tile = tile_keys(row_keys).tolist()
        query = query.where(tiles.c.key <= last_tile)
        after = first_tile - 1
    query = query.order_by(tiles.c.key).limit(_TILES_PER_CHUNK)
    while True:
        with connect() as connection:
            keys = list(connection.scalars(query.where(tiles.c.key > after)))
        if keys:
            yield keys
        if len(keys) < _TILES_PER_CHUNK:
            return
        after = keys[-1]


def device_number(connect: Connect, stream: StoredStream, name: str) -> int | None:
    with connect() as connection:
        return devices.find_numbers(connection, stream.key, [name.encode()]).get(name.encode())


def scan(connect: Connect, stream: StoredStream, selection: Selection) -> Iterator[ReportRows]:
    """The selected reports, in the order that `Reports.scan` promises."""
    dtype = Coding(stream.parameters.mechanism).dtype
    name = selection.device
    number = None if name is None else device_number(connect, stream, name)
    for keys in tile_key_chunks(connect, stream, selection):
        with connect() as connection:
            rows = decode_tiles(read_blobs(connection, tiles, stream.key, keys), dtype)
        if name is not None:
            rows = rows[rows.devices == number]
        rows = rows.between(selection.start, selection.stop)
        if len(rows):
            yield rows


def export(
    connect: Connect, stream: StoredStream, selection: Selection
) -> Generator[ReportColumns, None, None]:
    """The selected reports with their devices' names.

    No transaction stays open between chunks, so a slow download costs the database nothing.
    """
    mechanism = stream.parameters.mechanism
    coding, per_unit = Coding(mechanism), mechanism.z1.steps_per_unit
    for chunk in scan(connect, stream, selection):
        with connect() as connection:
            name_of = devices.find_names(connection, stream.key, np.unique(chunk.devices).tolist())
        # A device that was erased a moment ago has no name any more.
        chunk = chunk[np.isin(chunk.devices, list(name_of))]
        for start in range(0, len(chunk), _ROWS_PER_EXPORT):
            part = chunk[start : start + _ROWS_PER_EXPORT]
            rows, columns = part.codes.nonzero()
            names = np.array([name_of[number] for number in part.devices.tolist()], dtype=object)
            steps = coding.unpack(part.codes[rows, columns])
            z1, z2 = (z if per_unit == 1 else z / per_unit for z in steps)
            yield ReportColumns(names[rows], part.first_indices[rows] + columns, z1, z2)
    with connect() as connection:
        # Raises if the stream was deleted meanwhile, so that a partial export cannot look complete.
        streams.read_progress(connection, stream)


class StoredReports(ScannedReports):
    """The selected reports in one snapshot of the database, as `Reports` for an estimator."""

    def __init__(
        self,
        connection: Connection,
        stream: StoredStream,
        selection: Selection,
        before_scan: Callable[[], None],
    ) -> None:
        progress = streams.read_row(connection, stream)
        self.stream_reports: int = progress.reports
        self.conflicts: int = progress.conflicts
        self.stream = stream.parameters
        self.pending: int = progress.pending
        self.version = streams.version(stream, progress)
        self._connection, self._stored, self._selection = connection, stream, selection
        self._before_scan = before_scan

    @cached_property
    def sums(self) -> Sums:
        if self._selection == EVERYTHING:
            stored = payload_reader(self._connection, self._stored.key)
            return summary_for(self.stream).total(stored)
        return summarize(self.stream, self.scan()).total(nothing_stored)

    def scan(self) -> Iterator[ReportRows]:
        self._before_scan()
        return scan(lambda: nullcontext(self._connection), self._stored, self._selection)
