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
from hushwave_server.reports.scores import scoring_for
from hushwave_server.reports.sums import Sums, sum_rows
from hushwave_server.storage.catalog import devices, streams
from hushwave_server.storage.catalog.streams import StoredStream
from hushwave_server.storage.db.schema import tiles
from hushwave_server.storage.formats.blobs import read_blobs
from hushwave_server.storage.formats.sums import read_sums
from hushwave_server.storage.formats.tiles import TILE_ROWS, decode_tiles, tile_keys
from hushwave_shared.arrays import Integers
from hushwave_shared.limits import STRETCH_SLOTS
from hushwave_shared.queries import EVERYTHING, Selection

Connect = Callable[[], AbstractContextManager[Connection]]

_LAST_STRETCH = 2**STRETCH_BITS - 1
_TILES_PER_SHEET = 64
# An export holds a Python object or two for each report of a chunk.
_ROWS_PER_EXPORT = 256


@dataclass(frozen=True)
class ReportColumns:
    """In the units of the JSON form."""

    device: NDArray[np.object_]
    index: Integers
    z1: NDArray[Any]
    z2: NDArray[Any]


def tile_pages(connect: Connect, stream: StoredStream, selection: Selection) -> Iterator[list[int]]:
    """The keys of the tiles that may hold selected reports, in order, a sheet's worth at a time."""
    first, last = selection.start // STRETCH_SLOTS, (selection.stop - 1) // STRETCH_SLOTS
    query = select(tiles.c.key).where(tiles.c.stream == stream.key)
    if selection[:2] != EVERYTHING[:2]:
        stretch = tiles.c.key.bitwise_and(_LAST_STRETCH)
        query = query.where(stretch.between(first // TILE_ROWS * TILE_ROWS, last))
    after = -1
    if selection.device is not None:
        number = device_number(connect, stream, selection.device)
        if number is None or first > last:
            return
        ends = tile_keys(stretch_keys(np.array([number]), np.array([first, last]))).tolist()
        query, after = query.where(tiles.c.key <= ends[1]), ends[0] - 1
    query = query.order_by(tiles.c.key).limit(_TILES_PER_SHEET)
    while True:
        with connect() as connection:
            keys = list(connection.scalars(query.where(tiles.c.key > after)))
        if keys:
            yield keys
        if len(keys) < _TILES_PER_SHEET:
            return
        after = keys[-1]


def device_number(connect: Connect, stream: StoredStream, name: str) -> int | None:
    with connect() as connection:
        return devices.find_numbers(connection, stream.key, [name.encode()]).get(name.encode())


def scan(connect: Connect, stream: StoredStream, selection: Selection) -> Iterator[ReportRows]:
    dtype = Coding(stream.parameters.mechanism).dtype
    name = selection.device
    number = None if name is None else device_number(connect, stream, name)
    for keys in tile_pages(connect, stream, selection):
        with connect() as connection:
            sheet = decode_tiles(read_blobs(connection, tiles, stream.key, keys), dtype)
        if name is not None:
            sheet = sheet[sheet.devices == number]
        sheet = sheet.between(selection.start, selection.stop)
        if len(sheet):
            yield sheet


def export(
    connect: Connect, stream: StoredStream, selection: Selection
) -> Generator[ReportColumns, None, None]:
    """Holds no transaction between chunks, so a slow download costs the database nothing."""
    mechanism = stream.parameters.mechanism
    coding, per_unit = Coding(mechanism), mechanism.z1.steps_per_unit
    for whole in scan(connect, stream, selection):
        with connect() as connection:
            known = devices.find_names(connection, stream.key, np.unique(whole.devices).tolist())
        # A device that was erased a moment ago has no name any more.
        whole = whole[np.isin(whole.devices, list(known))]
        for start in range(0, len(whole), _ROWS_PER_EXPORT):
            sheet = whole[start : start + _ROWS_PER_EXPORT]
            rows, columns = sheet.codes.nonzero()
            names = np.array([known[number] for number in sheet.devices.tolist()], dtype=object)
            steps = coding.unpack(sheet.codes[rows, columns])
            z1, z2 = (z if per_unit == 1 else z / per_unit for z in steps)
            yield ReportColumns(names[rows], sheet.first_indices[rows] + columns, z1, z2)
    with connect() as connection:
        # If the stream was deleted meanwhile, what was sent must not pass for all of it.
        streams.read_progress(connection, stream)


class StoredReports:
    """The selected reports in one snapshot of the database."""

    def __init__(
        self,
        connection: Connection,
        stream: StoredStream,
        selection: Selection,
        before_scan: Callable[[], None],
    ) -> None:
        progress = streams.read_progress(connection, stream)
        self.stream = stream.parameters
        self.pending: int = progress.pending
        self.version = streams.version(stream, progress)
        self._connection, self._stored, self._selection = connection, stream, selection
        self._before_scan = before_scan

    @cached_property
    def sums(self) -> Sums:
        if self._selection == EVERYTHING:
            return read_sums(self._connection, self._stored)
        return sum_rows(self.scan(), scoring_for(self.stream), self.stream.max_lag)[0]

    def scan(self) -> Iterator[ReportRows]:
        self._before_scan()
        return scan(lambda: nullcontext(self._connection), self._stored, self._selection)
