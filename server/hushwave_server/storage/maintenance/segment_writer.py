"""Sum a segment's blocks and store them, check those that are stored, or delete them."""

from collections.abc import Iterator
from contextlib import nullcontext, suppress
from functools import partial

import numpy as np
from sqlalchemy import Connection

from hushwave_server.reports.blocks import Blocks
from hushwave_server.reports.summaries import summary_for
from hushwave_server.reports.summing import sum_range_slots, sum_ranges
from hushwave_server.storage.catalog import labels, streams
from hushwave_server.storage.catalog.streams import StoredStream
from hushwave_server.storage.db import schema
from hushwave_server.storage.db.database import Database
from hushwave_server.storage.errors import Damaged
from hushwave_server.storage.formats import block_sums
from hushwave_server.storage.formats.blobs import fetch_blobs, is_intact, list_keys, write_blobs
from hushwave_server.storage.formats.packed_numbers import seal_vectors
from hushwave_server.storage.formats.segment_sums import (
    NO_LISTING,
    SEGMENT_KEYS,
    Listing,
    read_listing,
    segment_key,
)
from hushwave_server.storage.maintenance import segment_plan
from hushwave_server.storage.scan.tile_reader import TileReader
from hushwave_shared.arrays import Integers
from hushwave_shared.labels import Condition

# One step sums blocks with about this many of the stream's reports, and at least one block.
_REPORTS_IN_A_STEP = 2**24
_ROWS_AT_ONCE, _BLOCKS_CHECKED_AT_ONCE = 256, 32
# An erasure or a repair may lock a stream for minutes. Other streams, and a shutdown, must not wait
# for that, so the step fails and is taken again later.
_LOCK_PATIENCE_SECONDS = 2.0


class _Segment:
    """A segment in one snapshot."""

    def __init__(self, connection: Connection, stream: StoredStream, condition: Condition) -> None:
        self.row = streams.read_row(connection, stream)
        self.summary = summary_for(stream.parameters)
        self.key = segment_key(condition)
        self.devices = labels.find_segment(connection, stream.key, (condition,))
        outline = block_sums.read_outline(connection, stream.key, self.row.reports)
        self.leaves = outline.directory.leaves
        self.stored = read_listing(connection, stream.key, self.key)
        self.sound = self.stored[self.stored.holds(self.leaves, self.devices)]
        reader = TileReader(lambda: nullcontext(connection), stream)
        self._scan = partial(reader.scan, devices=self.devices)

    def sum_blocks(self, blocks: Blocks) -> tuple[Integers, list[Integers]]:
        """A row of sums for each block, and its slot totals if the kernel has any."""
        summary = self.summary
        is_apart = np.flatnonzero(blocks.starts[1:] > blocks.stops[:-1]) + 1
        runs = np.split(np.arange(len(blocks)), is_apart)
        ranges = [(int(blocks.starts[run[0]]), int(blocks.stops[run[-1]])) for run in runs]
        table = np.zeros((len(blocks), summary.width), dtype=np.int64)
        for block, sums in sum_ranges(summary, self._scan, ranges, blocks.starts):
            table[block] += sums
        if not summary.slot_term_count:
            return table, [table[0, :0]] * len(blocks)
        offsets = np.append(0, np.cumsum(blocks.lengths))
        slots = np.zeros((1 + summary.slot_term_count, offsets[-1]), dtype=np.int64)
        for run, bounds in zip(runs, ranges, strict=True):
            for indices, counts, terms in sum_range_slots(summary, self._scan, blocks, *bounds):
                slots[:, indices - bounds[0] + offsets[run[0]]] += np.vstack([counts, terms])
        return table, [page.ravel() for page in np.split(slots, offsets[1:-1], axis=1)]

    def encode(self, keys: Integers, table: Integers, pages: list[Integers]) -> dict[int, bytes]:
        keys = self.key + keys
        sums = dict(zip(keys.tolist(), table, strict=True))
        return seal_vectors(sums | dict(zip((keys + 1).tolist(), pages, strict=True)))


def store_some(
    database: Database, stream: StoredStream, condition: Condition, earlier_leaves: Blocks
) -> bool:
    """Store some of the blocks that a segment lacks, and say whether to go on.

    A block is passed over if reports have come for it since the stream had `earlier_leaves`. The
    stream is locked only to write, so folds and erasures do not wait for the arithmetic.
    """
    with database.read_at_length() as connection:
        segment = _Segment(connection, stream, condition)
        summary, leaves, listing = segment.summary, segment.leaves, segment.sound
        share = segment.devices.size / max(segment.row.devices, 1)
        due = segment_plan.complete_blocks(leaves, summary.max_lag, listing.blocks)
        due = segment_plan.worth_storing(due, summary, share)
        sources = segment_plan.sources_of(due, leaves, summary.max_lag)
        is_quiet = earlier_leaves.count_overlapping(sources.starts, sources.stops) == sources.counts
        (quiet,) = is_quiet.nonzero()
        step = quiet[np.cumsum(due.counts[quiet]) - due.counts[quiet] < _REPORTS_IN_A_STEP]
        due, sources, blobs = due[step], sources[step], {}
        if len(due):
            table, pages = segment.sum_blocks(due)
            summed = Blocks(due.starts, due.stops, table[:, 0])
            listing = listing[due.holding(listing.blocks) < 0]
            listing = listing.extended(summed, sources, segment.devices, segment.row.places)
            blobs = segment.encode(listing.keys[listing.blocks.holding(due)], table, pages)
        elif len(listing) == len(segment.stored):
            return False
        source_sums = _sums_of_stream(connection, stream, sources)

    with database.lock(stream.key, _LOCK_PATIENCE_SECONDS) as connection:
        # Another replica, an erasure or a failover may have come between.
        stored_now = read_listing(connection, stream.key, segment.key)
        if not (
            np.array_equal(stored_now.table, segment.stored.table)
            and np.array_equal(_sums_of_stream(connection, stream, sources), source_sums)
        ):
            return True
        unused = segment.key + np.setdiff1d(segment.stored.keys, listing.keys)
        blobs |= dict.fromkeys([*unused.tolist(), *(unused + 1).tolist()], b"")
        with database.write() as writer:
            blobs[segment.key] = listing.encode()
            write_blobs(writer, schema.segment_sums, stream.key, blobs)
    return len(step) < len(quiet)


def _sums_of_stream(connection: Connection, stream: StoredStream, ranges: Blocks) -> Integers:
    """The whole stream's sums over these ranges, which any change to their reports would change."""
    reports = streams.read_row(connection, stream).reports
    width = summary_for(stream.parameters).width
    directory = block_sums.read_outline(connection, stream.key, reports).directory
    rows = np.full(len(directory.leaves), -1)
    for start, stop in zip(ranges.starts.tolist(), ranges.stops.tolist(), strict=True):
        rows[directory.leaves.overlapping(start, stop)] = 0
    total = np.zeros(width, dtype=np.int64)
    for _, sums in block_sums.read_sums(connection, stream.key, list(directory.cover(rows)), width):
        total += sums
    return total


def stored_segments(connection: Connection, stream: StoredStream) -> set[int]:
    """The keys of the segments that have any row."""
    keys = list_keys(connection, schema.segment_sums, stream.key)
    return {key // SEGMENT_KEYS * SEGMENT_KEYS for key in keys}


def delete_segment(database: Database, stream: StoredStream, segment: int) -> None:
    with database.lock(stream.key, _LOCK_PATIENCE_SECONDS) as connection:
        _keep_only(database, connection, stream, segment, NO_LISTING)


def delete_before(
    database: Database, connection: Connection, stream: StoredStream, index: int
) -> None:
    """Delete the blocks of a locked stream's segments that may include a report before `index`."""
    for segment in stored_segments(connection, stream):
        listing = NO_LISTING
        with suppress(Damaged):
            listing = read_listing(connection, stream.key, segment)
        _keep_only(database, connection, stream, segment, listing[listing.source_starts >= index])


def _keep_only(
    database: Database, connection: Connection, stream: StoredStream, segment: int, kept: Listing
) -> None:
    """The listing changes first, so no question misses a row. The rest go some at a time."""
    table = schema.segment_sums
    keys = list_keys(connection, table, stream.key, segment + 1, segment + SEGMENT_KEYS - 1)
    others = np.setdiff1d(keys, segment + np.append(kept.keys, kept.keys + 1)).tolist()
    for blobs in ({segment: kept.encode()}, *(dict.fromkeys(k, b"") for k in _in_parts(others))):
        with database.write() as writer:
            write_blobs(writer, table, stream.key, blobs)


def count_differing_rows(connection: Connection, stream: StoredStream) -> int:
    """The rows that are damaged, and those in use that are missing or wrong."""
    table, differing = schema.segment_sums, set()
    keys = list_keys(connection, table, stream.key)
    for some in _in_parts(keys):
        blobs = fetch_blobs(connection, table, stream.key, some)
        differing |= {key for key, blob in blobs.items() if not is_intact(blob)}
    fleet = streams.read_row(connection, stream).devices
    for condition in segment_plan.largest_segments(connection, stream.key, fleet) if keys else ():
        # What else is damaged has a sentence of its own.
        with suppress(Damaged):
            differing |= _wrong_rows(connection, stream, _Segment(connection, stream, condition))
    return len(differing)


def _wrong_rows(connection: Connection, stream: StoredStream, segment: _Segment) -> set[int]:
    wrong = set()
    for some in _in_parts(list(range(len(segment.sound))), _BLOCKS_CHECKED_AT_ONCE):
        listing = segment.sound[some]
        table, pages = segment.sum_blocks(listing.blocks)
        true = segment.encode(listing.keys, table, pages)
        stored = fetch_blobs(connection, schema.segment_sums, stream.key, true)
        wrong |= {key for key, blob in true.items() if stored.get(key, b"") != blob}
        if (table[:, 0] != listing.blocks.counts).any():
            wrong.add(segment.key)
    return wrong


def _in_parts(keys: list[int], size: int = _ROWS_AT_ONCE) -> Iterator[list[int]]:
    return (keys[at : at + size] for at in range(0, len(keys), size))
