"""The fold: from the inbox into tiles and sums, exactly once."""

import logging
from functools import partial
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from hushwave_server.reports.arrivals import arrange
from hushwave_server.reports.codes import Codes, Coding
from hushwave_server.storage.catalog import streams
from hushwave_server.storage.catalog.devices import ERASED, DeviceNumbers
from hushwave_server.storage.catalog.streams import StoredStream
from hushwave_server.storage.db.database import Database
from hushwave_server.storage.fold.tile_writer import TileWriter
from hushwave_server.storage.ingest import inbox
from hushwave_shared.arrays import Integers, expand_runs
from hushwave_shared.batch import LENGTH_TYPE, START_TYPE, Batch

logger = logging.getLogger(__name__)


class Runs(NamedTuple):
    devices: Integers
    starts: Integers
    lengths: Integers
    codes: Codes


def fold(
    database: Database,
    connection: Connection,
    numbers: DeviceNumbers,
    stream: StoredStream,
    ids: list[int],
) -> None:
    """Merge these inbox rows of a held stream, and delete them in the same transaction.

    A very large change is saved in parts before that. Merging a report twice changes nothing, so
    after a crash the rows are simply folded again.
    """
    row = streams.read_row(connection, stream)
    batches, damaged = inbox.read(connection, ids)
    if damaged:
        logger.error("stream %r: inbox rows %s are damaged; run verify", row.name, damaged)
        with database.write() as writer:
            inbox.set_aside(writer, damaged)
    if not batches:
        return
    names, name_of_run = _names(batches)
    devices = numbers.number(connection, stream, row, names)[name_of_run]
    runs = _without_erased(_runs(stream, devices, batches), row.erased_before)
    del batches, names, name_of_run

    edit = TileWriter(database, connection, stream, row)
    merged, conflicts, bounds = row.merged_early, 0, {}
    if runs.codes.size:
        ends = [int(runs.starts.min()), int((runs.starts + runs.lengths).max()) - 1]
        ends += [end for end in (row.first_index, row.last_index) if end is not None]
        bounds = {"first_index": min(ends), "last_index": max(ends)}
        for arrivals in arrange(*runs):
            sheet = arrivals.sheet()
            for rows in edit.steps(sheet):
                sheet.codes[rows] = edit.add(sheet[rows])
                if edit.is_large:
                    merged += edit.unsaved_reports
                    edit.commit(None, merged_early=merged, **bounds)
            standing = sheet.codes.reshape(-1).take(arrivals.cells)
            conflicts += int(np.count_nonzero(standing != arrivals.codes))
    edit.commit(
        partial(inbox.remove, ids=sorted(set(ids) - set(damaged))),
        repeats=row.repeats + runs.codes.size - merged - edit.unsaved_reports,
        conflicts=row.conflicts + conflicts,
        merged_early=0,
        **bounds,
    )


def _names(batches: list[Batch]) -> tuple[list[bytes], Integers]:
    """Names, and each run's place among them. A list sent many times is split once."""
    columns: dict[bytes, int] = {}
    column_of_batch = [columns.setdefault(batch.names, len(columns)) for batch in batches]
    sizes = np.array([column.count(b"\n") + 1 for column in columns])
    offsets = (np.cumsum(sizes) - sizes)[column_of_batch]
    runs, names = np.array([batch.runs for batch in batches]), sizes[column_of_batch]
    places = expand_runs(offsets, names)
    if (runs != names).any():
        places = np.repeat(places, np.repeat(runs // names, names))
    return b"\n".join(columns).split(b"\n"), places


def _runs(stream: StoredStream, devices: Integers, batches: list[Batch]) -> Runs:
    _, runs, _, starts, lengths, z1, z2 = zip(*batches, strict=True)
    mechanism = stream.parameters.mechanism
    steps = (np.frombuffer(b"".join(z), mechanism.step_type) for z in (z1, z2))
    return Runs(
        devices,
        _one_for_each_run(starts, runs, START_TYPE),
        _one_for_each_run(lengths, runs, LENGTH_TYPE),
        Coding(mechanism).pack(*steps),
    )


def _one_for_each_run(
    columns: tuple[bytes, ...], runs: tuple[int, ...], dtype: np.dtype[np.integer]
) -> Integers:
    size = dtype.itemsize
    filled = [c * n if len(c) == size else c for c, n in zip(columns, runs, strict=True)]
    return np.frombuffer(b"".join(filled), dtype).astype(np.int64, copy=False)


def _without_erased(runs: Runs, erased_before: int) -> Runs:
    """A late retry must not bring back what was erased."""
    devices, starts, lengths, codes = runs
    if devices.min() != ERASED and starts.min() >= erased_before:
        return runs
    cut = np.where(devices == ERASED, lengths, np.clip(erased_before - starts, 0, lengths))
    kept = expand_runs(np.cumsum(lengths) - lengths + cut, lengths - cut)
    left = cut < lengths
    return Runs(devices[left], (starts + cut)[left], (lengths - cut)[left], codes[kept])
