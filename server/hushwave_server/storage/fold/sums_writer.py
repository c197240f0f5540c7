"""Keeps all of a stream's stored sums in step with its reports, whichever kernel they are of."""

from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection, Table

from hushwave_server.reports.blocks import Blocks, CountBefore
from hushwave_server.reports.summaries import summary_for
from hushwave_server.reports.summing import ScanRange, sum_ranges
from hushwave_server.reports.sums import DeviceLevels
from hushwave_server.storage.catalog.streams import StoredStream
from hushwave_server.storage.db import schema
from hushwave_server.storage.fold.device_writer import DeviceWriter
from hushwave_server.storage.fold.leaves import plan_leaves
from hushwave_server.storage.fold.tally import Change, Tally
from hushwave_server.storage.formats.blobs import list_keys
from hushwave_server.storage.formats.block_sums import (
    GROUP_KEYS,
    Directory,
    Outline,
    block_keys,
    read_groups,
    read_sums,
)
from hushwave_server.storage.formats.packed_numbers import seal_vectors
from hushwave_server.storage.formats.patches import Patch
from hushwave_server.storage.formats.slot_totals import page_shape, read_pages
from hushwave_server.storage.scan.tile_reader import is_among
from hushwave_shared.arrays import Integers, distinct, expand_runs, run_edges

# Slot totals are stored where each of their numbers stands for at least this many reports.
_REPORTS_FOR_A_SLOT_NUMBER = 32
# Sums by device serve only a short history. They are given up once the stream has this many
# reports, and this many for each device.
_MOST_REPORTS_BY_DEVICE, _LONG_HISTORY = 2**20, 512
# Deletes the row that it is written to.
_NOTHING = np.zeros(0, dtype=np.int64)


class EncodedSums(NamedTuple):
    """What to write so that the stored sums take in the changes."""

    blobs: dict[Table, dict[int, bytes]]
    levels: DeviceLevels
    emptied_devices: list[int]  # those that lost their last report


class SumsWriter:
    """Gathers changes to the sums of a locked stream. Reports to add must be planned for first."""

    def __init__(self, connection: Connection, stream: StoredStream, outline: Outline) -> None:
        self._connection, self._key = connection, stream.key
        self.summary = summary_for(stream.parameters)
        pages = set(list_keys(connection, schema.slot_totals, stream.key))
        self.tally = Tally(self.summary, outline.directory.leaves, pages, outline.has_groups)
        self._start_from(outline)

    def _start_from(self, outline: Outline) -> None:
        self.stored = outline
        # Whether each stored leaf's sums still count. If not, the tally has its reports anew.
        self._is_kept = np.ones(len(outline.directory.leaves), dtype=np.bool_)
        self.devices = DeviceWriter(self._connection, self._key, self.summary)
        self.tally.clear()

    def plan(self, arriving: CountBefore, scan: ScanRange) -> None:
        """Choose the blocks and the pages to store. No change may be waiting to be saved.

        `scan` gives the reports counted so far.
        """
        old, tally = self.stored.directory.leaves, self.tally
        leaves, is_cut = plan_leaves(old, arriving, scan, self.summary.max_lag)
        tally.leaves, self._is_kept = leaves, ~is_cut
        for leaf, sums in sum_ranges(self.summary, scan, old.ranges(is_cut), leaves.starts):
            if sums[0]:
                tally.by_leaf[leaf] += sums

        rows, slots = page_shape(self.summary)
        is_changing = arriving(leaves.stops) > arriving(leaves.starts)
        is_changing |= ~is_among(block_keys(leaves), block_keys(old))
        dense = leaves[
            is_changing & (leaves.counts >= _REPORTS_FOR_A_SLOT_NUMBER * rows * leaves.lengths)
        ]
        wanted = distinct(expand_runs(dense.starts // slots, -(-dense.lengths // slots)))
        new_pages = set(wanted.tolist()) - tally.pages
        keys = np.array(sorted(new_pages), dtype=np.int64)
        for first, stop in pairwise(run_edges(keys, step=1)):
            for chunk in scan(int(keys[first]) * slots, int(keys[stop - 1] + 1) * slots):
                tally.add_slots(chunk, new_pages)
        tally.pages |= new_pages

    def add(self, change: Change, sign: int = 1) -> None:
        """Count the reports in, or with a sign of -1 count them out."""
        self.tally.add(change, sign)
        self.devices.add_to_stream(change.reports, sign)

    def encode(self, patches: list[Patch]) -> EncodedSums:
        """The caller must save the result, with these patches, before making further changes."""
        devices = self.devices.encode(patches)
        numbers = self.stored.levels + devices.levels
        levels = DeviceLevels(*numbers.tolist())
        is_long = levels.reports > max(_MOST_REPORTS_BY_DEVICE, _LONG_HISTORY * levels.devices)
        has_groups = not levels.reports or (self.stored.has_groups and not is_long)
        outline = Outline(self._new_directory(), numbers, has_groups)
        vectors = self._changed_blocks(outline.directory) | self._changed_groups(has_groups)
        blobs = {
            schema.sums: seal_vectors(vectors) | outline.encode(),
            schema.slot_totals: seal_vectors(self._changed_pages()),
            schema.device_totals: devices.blobs,
        }
        self.tally.has_groups = has_groups
        self._start_from(outline)
        return EncodedSums(blobs, levels, devices.emptied)

    def _new_directory(self) -> Directory:
        leaves, kept = self.tally.leaves, self.stored.directory.leaves[self._is_kept]
        counts = np.zeros(len(leaves), dtype=np.int64)
        np.add.at(counts, leaves.holding(kept), kept.counts)
        for leaf, sums in self.tally.by_leaf.items():
            counts[leaf] += sums[0]
        return Directory(Blocks(leaves.starts, leaves.stops, counts)[counts > 0])

    def _changed_blocks(self, directory: Directory) -> dict[int, Integers]:
        """The sums of each block that is new or has changed, and nothing for each that has gone."""
        old, width = self.stored.directory, self.summary.width
        gone = old.keys[~is_among(old.keys, directory.keys)]
        vectors = dict.fromkeys(gone.tolist(), _NOTHING)
        positions = sorted(self.tally.by_leaf)
        changed = self.tally.leaves[np.array(positions, dtype=np.intp)]
        # For each stored block that is still needed, the new sums to which it adds.
        uses: dict[int, list[Integers]] = defaultdict(list)
        for layer in directory.layers:
            keys, holders = block_keys(layer), layer.holding(changed)
            is_due = ~is_among(keys, old.keys)
            is_due[holders[holders >= 0]] = True
            if not is_due.any():
                continue
            table = np.zeros((np.count_nonzero(is_due), width), dtype=np.int64)
            vectors.update(zip(keys[is_due].tolist(), table, strict=True))
            for holder, position in zip(holders.tolist(), positions, strict=True):
                if holder >= 0:
                    vectors[int(keys[holder])] += self.tally.by_leaf[position]
            rows = np.where(self._is_kept, layer[is_due].holding(old.leaves), -1)
            for key, row in old.cover(rows).items():
                uses[key].append(table[row])
        for key, sums in read_sums(self._connection, self._key, list(uses), width):
            for total in uses[key]:
                total += sums
        return vectors

    def _changed_groups(self, has_groups: bool) -> dict[int, Integers]:
        if not self.stored.has_groups:
            return {}
        if not has_groups:
            return dict.fromkeys(GROUP_KEYS, _NOTHING)
        reports = self.stored.directory.reports
        table = read_groups(self._connection, self._key, self.summary.width, reports)
        return {
            GROUP_KEYS[group]: table[group] + sums for group, sums in self.tally.by_group.items()
        }

    def _changed_pages(self) -> dict[int, Integers]:
        changes = self.tally.by_page
        for keys, pages in read_pages(self._connection, self._key, list(changes), self.summary):
            for key, page in zip(keys.tolist(), pages, strict=True):
                changes[key] += page
        return {key: page.ravel() for key, page in changes.items()}
