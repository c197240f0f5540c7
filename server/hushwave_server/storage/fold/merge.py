"""The fold: from the inbox into tiles and sums, exactly once."""

import logging
from functools import partial
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from hushwave_server.reports.arrivals import arrange
from hushwave_server.reports.blocks import count_runs
from hushwave_server.reports.codes import Codes, Coding
from hushwave_server.storage.catalog import streams
from hushwave_server.storage.catalog.devices import ERASED, DeviceNumbers
from hushwave_server.storage.catalog.streams import StoredStream, StreamRow
from hushwave_server.storage.db.database import Database
from hushwave_server.storage.fold.memory import FoldMemory
from hushwave_server.storage.fold.tile_writer import TileWriter
from hushwave_server.storage.ingest import inbox
from hushwave_shared.arrays import Integers, distinct, expand_runs
from hushwave_shared.batch import LENGTH_TYPE, START_TYPE, Batch
from hushwave_shared.limits import STRETCH_SLOTS

logger = logging.getLogger(__name__)


class Runs(NamedTuple):
    """Each run's device number, first index and length, and all their reports end to end."""

    devices: Integers
    starts: Integers
    lengths: Integers
    codes: Codes


def fold(
    database: Database,
    connection: Connection,
    numbers: DeviceNumbers,
    memory: FoldMemory,
    stream: StoredStream,
    ids: list[int],
) -> None:
    """Merge these inbox rows of a locked stream, and delete them in the same transaction.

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
    arrived = sum(batch.reports for batch in batches)
    del batches, names, name_of_run  # free their memory before the tiles are decoded

    bounds, conflicts = _index_bounds(runs, row), 0
    tile_writer = TileWriter(
        database,
        connection,
        stream,
        row,
        lambda added: {"folded_early": row.folded_early + added, **bounds},
        memory.take(stream, row.revision),
    )
    if runs.codes.size:
        tile_writer.plan(count_runs(runs.starts, runs.lengths))
        stretch = int(runs.starts.min()) // STRETCH_SLOTS
        if (runs.starts + runs.lengths).max() <= (stretch + 1) * STRETCH_SLOTS:
            tile_writer.expect_only(stretch, distinct(runs.devices))
        for arrivals in arrange(*runs):
            conflicts += arrivals.count_conflicts(tile_writer.add(arrivals.to_rows()))
    tile_writer.commit(
        partial(inbox.remove, ids=sorted(set(ids) - set(damaged))),
        repeats=row.repeats + runs.codes.size - row.folded_early - tile_writer.added,
        conflicts=row.conflicts + conflicts,
        dropped=row.dropped + arrived - runs.codes.size,
        folded_early=0,
        **bounds,
    )
    if remembered := tile_writer.remembered():
        memory.keep(stream, remembered)


def _index_bounds(runs: Runs, row: StreamRow) -> dict[str, int]:
    """The stream's first and last index once it has these runs, if they change anything."""
    if not runs.codes.size:
        return {}
    ends = [int(runs.starts.min()), int((runs.starts + runs.lengths).max()) - 1]
    ends += [end for end in (row.first_index, row.last_index) if end is not None]
    return {"first_index": min(ends), "last_index": max(ends)}


def _names(batches: list[Batch]) -> tuple[list[bytes], Integers]:
    """Device names, and the position of each run's name among them.

    A gateway sends the same list of names in every batch, so each distinct list is split once.
    """
    name_lists: dict[bytes, int] = {}
    list_of_batch = [name_lists.setdefault(batch.names, len(name_lists)) for batch in batches]
    sizes = np.array([names.count(b"\n") + 1 for names in name_lists])
    offsets = (np.cumsum(sizes) - sizes)[list_of_batch]
    name_counts = sizes[list_of_batch]
    run_counts = np.array([batch.runs for batch in batches])
    positions = expand_runs(offsets, name_counts)
    if (run_counts != name_counts).any():
        # Some batches give one name for all their runs.
        positions = np.repeat(positions, np.repeat(run_counts // name_counts, name_counts))
    return b"\n".join(name_lists).split(b"\n"), positions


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
    """Join the batches' columns, repeating a value that a batch gives once for all its runs."""
    size = dtype.itemsize
    filled = [
        column * count if len(column) == size else column
        for column, count in zip(columns, runs, strict=True)
    ]
    return np.frombuffer(b"".join(filled), dtype).astype(np.int64, copy=False)


def _without_erased(runs: Runs, erased_before: int) -> Runs:
    """Drop reports of erased devices and times, so that a late retry cannot bring them back."""
    devices, starts, lengths, codes = runs
    if devices.min() != ERASED and starts.min() >= erased_before:
        return runs
    dropped = np.where(devices == ERASED, lengths, np.clip(erased_before - starts, 0, lengths))
    kept = expand_runs(np.cumsum(lengths) - lengths + dropped, lengths - dropped)
    survives = dropped < lengths
    return Runs(
        devices[survives], (starts + dropped)[survives], (lengths - dropped)[survives], codes[kept]
    )
