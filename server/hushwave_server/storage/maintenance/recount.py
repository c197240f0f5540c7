"""Sum all of a stream's reports afresh: to check the stored sums, or to replace them."""

from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
from sqlalchemy import Connection, Table

from hushwave_server.reports.blocks import ALL_TIME, count_nothing
from hushwave_server.reports.codes import Codes
from hushwave_server.reports.keys import split_keys
from hushwave_server.reports.rows import with_history
from hushwave_server.reports.summaries import summary_for
from hushwave_server.reports.summing import StretchCounts, sum_rows
from hushwave_server.reports.sums import DEVICE_TOTALS, DeviceTotals, add_up, sum_levels
from hushwave_server.storage.catalog import streams
from hushwave_server.storage.catalog.streams import StoredStream
from hushwave_server.storage.db import schema
from hushwave_server.storage.db.database import Database
from hushwave_server.storage.errors import Damaged
from hushwave_server.storage.fold.leaves import new_leaf_reports
from hushwave_server.storage.fold.sums_writer import SumsWriter
from hushwave_server.storage.fold.tally import Change, Tally
from hushwave_server.storage.formats import block_sums, device_totals
from hushwave_server.storage.formats.blobs import (
    fetch_blobs,
    is_intact,
    list_keys,
    payload_of,
    write_blobs,
)
from hushwave_server.storage.formats.fingerprints import fingerprint, weights
from hushwave_server.storage.formats.packed_numbers import unpack_tables
from hushwave_server.storage.formats.patches import Patch
from hushwave_server.storage.scan.tile_reader import TileReader
from hushwave_shared.arrays import Integers

_ROWS_PER_STEP = 64
_SLOTS_PER_COMMIT = 2**25
_UNSAVED_BYTES = 24 * 2**20
_MODULUS = 2**64


class Recount:
    """What a stream's reports add up to, beside what is stored.

    Each row is known by its fingerprint, so memory stays flat however many there are.
    """

    def __init__(self, connection: Connection, stream: StoredStream, reader: TileReader) -> None:
        self._connection, self._key = connection, stream.key
        self._summary = summary_for(stream.parameters)
        self._true: dict[Table, Counter[int]] = {table: Counter() for table in schema.SUM_TABLES}
        try:
            self._outline = block_sums.read_outline(connection, stream.key)
        except Damaged:
            self._outline = block_sums.empty_outline()
        pages = set(list_keys(connection, schema.slot_totals, stream.key))
        leaves = self._outline.directory.leaves
        tally = Tally(self._summary, leaves, pages, self._outline.has_groups)
        self._by_leaf: Counter[int] = Counter()
        self._leaf_counts = np.zeros(max(len(leaves), 1), dtype=np.int64)
        totals = DeviceTotals()
        ends: list[int] = []
        for change in _changes(reader, tally, self._summary.max_lag):
            rows = change.reports
            tally.add(change)
            self._take(tally)
            totals.add(rows.devices, self._add_to_device_pages(rows.keys, rows.codes, 1))
            ends = [*ends, *rows.index_range()]
            ends = [min(ends), max(ends)]
        for patch in reader.patches:
            self._add_to_device_pages(patch.keys, patch.codes, -1)
        self._levels = sum_levels(totals.result()[1])
        self.counts = {"reports": int(self._levels[1]), "devices": int(self._levels[0])}
        self.ends = {"first_index": min(ends, default=None), "last_index": max(ends, default=None)}

    def differing_rows(self) -> dict[Table, int]:
        """How many rows of each table are damaged, missing, stray or wrong."""
        directory, true_sums = self._outline.directory, self._true[schema.sums]
        leaves = directory.leaves
        for layer in directory.layers:
            keys = block_sums.block_keys(layer).tolist()
            for leaf, holder in enumerate(layer.holding(leaves).tolist()):
                if holder >= 0:
                    true_sums[keys[holder]] += self._by_leaf[leaf]
        counted = block_sums.Directory(replace(leaves, counts=self._leaf_counts[: len(leaves)]))
        true_outline = block_sums.Outline(counted, self._levels, self._outline.has_groups).encode()
        stored_outline = fetch_blobs(self._connection, schema.sums, self._key, true_outline)
        differing = {}
        for table, true in self._true.items():
            stored = dict(self._stored_fingerprints(table))
            keys = (stored.keys() | true.keys()) - true_outline.keys()
            differing[table] = sum(stored.get(key, 0) != true[key] % _MODULUS for key in keys)
        differing[schema.sums] += sum(
            stored_outline.get(key, b"") != blob for key, blob in true_outline.items()
        )
        return differing

    def _take(self, tally: Tally) -> None:
        for leaf, sums in tally.by_leaf.items():
            self._by_leaf[leaf] += fingerprint(sums)
            self._leaf_counts[leaf] += sums[0]
        for group, sums in tally.by_group.items():
            self._true[schema.sums][block_sums.GROUP_KEYS[group]] += fingerprint(sums)
        for key, page in tally.by_page.items():
            self._true[schema.slot_totals][key] += fingerprint(page.ravel())
        tally.clear()

    def _add_to_device_pages(self, row_keys: Integers, codes: Codes, sign: int) -> Integers:
        totals = sum_rows(self._summary, codes) * sign
        fingerprints = _device_fingerprints(split_keys(row_keys)[0], totals)
        for tier in device_totals.TIERS:
            keys, sums = add_up(device_totals.page_keys(row_keys, tier), fingerprints)
            self._true[schema.device_totals].update(
                dict(zip(keys.tolist(), sums.tolist(), strict=True))
            )
        return totals

    def _stored_fingerprints(self, table: Table) -> Iterator[tuple[int, int | None]]:
        """None for a row that is damaged."""
        keys = list_keys(self._connection, table, self._key)
        keys = [key for key in keys if key not in (block_sums.DIRECTORY_KEY, block_sums.LEVELS_KEY)]
        for at in range(0, len(keys), _ROWS_PER_STEP):
            blobs = fetch_blobs(self._connection, table, self._key, keys[at : at + _ROWS_PER_STEP])
            for key, blob in blobs.items():
                if not is_intact(blob):
                    yield key, None
                elif table is schema.device_totals:
                    _, devices, totals = device_totals.decode_pages({key: blob})
                    yield key, int(_device_fingerprints(devices, totals).sum()) % _MODULUS
                else:
                    yield key, fingerprint(unpack_tables([payload_of(blob)], 1)[0][0]) % _MODULUS


def rebuild_sums(database: Database, connection: Connection, stream: StoredStream) -> None:
    """Fill in the sums of a locked stream that has none.

    Until the last commit they fall short of its reports, so every use of them raises Damaged.
    """
    reader = TileReader(lambda: nullcontext(connection), stream)
    sums = SumsWriter(connection, stream, block_sums.empty_outline())
    counts = StretchCounts(reader.scan, [(0, ALL_TIME)])
    sums.plan(counts.beside(count_nothing, new_leaf_reports(counts.total)), lambda *_: ())
    revision = streams.read_row(connection, stream).revision

    def save(patches: list[Patch]) -> None:
        nonlocal revision
        seen, revision, encoded = revision, streams.new_revision(), sums.encode(patches)
        with database.write() as writer:
            streams.change_row(writer, stream, seen, revision=revision)
            for table, blobs in encoded.blobs.items():
                write_blobs(writer, table, stream.key, blobs)

    unsaved_slots = 0
    for change in _changes(reader, sums.tally, sums.summary.max_lag):
        if unsaved_slots > _SLOTS_PER_COMMIT or sums.tally.nbytes > _UNSAVED_BYTES:
            save([])
            unsaved_slots = 0
        sums.add(change)
        sums.devices.add_to_tiles(change.reports.keys, change.reports.codes)
        unsaved_slots += change.reports.codes.size
    # The scan gave the patches' reports too, which the device totals leave out.
    for patch in reader.patches:
        sums.devices.add_to_tiles(patch.keys, patch.codes, -1)
    save(reader.patches)


def _changes(reader: TileReader, tally: Tally, max_lag: int) -> Iterator[Change]:
    for rows, history in with_history(reader.scan(), max_lag):
        # A scan goes forward in time, so no report counted so far follows these.
        yield from (
            Change(rows[part], history, followers=rows[:0])
            for part in tally.split(rows.first_indices)
        )


def _device_fingerprints(devices: Integers, totals: Integers) -> Integers:
    positions = devices[:, None] * DEVICE_TOTALS + np.arange(DEVICE_TOTALS)
    fingerprints: Integers = (totals * weights(positions)).sum(axis=1)
    return fingerprints
