"""Keeps the pages of device totals in step with the tiles, and the levels with all the reports."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from hushwave_server.reports.codes import Codes
from hushwave_server.reports.keys import split_keys, stretch_keys
from hushwave_server.reports.rows import ReportRows
from hushwave_server.reports.summaries import Summary
from hushwave_server.reports.summing import sum_rows
from hushwave_server.reports.sums import DEVICE_TOTALS, DeviceTotals, sum_levels
from hushwave_server.storage.db import schema
from hushwave_server.storage.formats.blobs import read_blobs
from hushwave_server.storage.formats.device_totals import (
    TIERS,
    WHOLE_TIER,
    Entries,
    add_entries,
    decode_pages,
    encode_pages,
    page_keys,
)
from hushwave_server.storage.formats.patches import Patch
from hushwave_server.storage.scan.tile_reader import is_among
from hushwave_shared.arrays import Integers, run_edges

# Each has up to 4,096 devices.
_PAGES_AT_ONCE = 64


class DeviceChanges(NamedTuple):
    blobs: dict[int, bytes]
    levels: Integers  # to add to the fields of `DeviceLevels`
    emptied: list[int]  # the devices that lost their last report


class DeviceWriter:
    """Gathers changes for one commit."""

    def __init__(self, connection: Connection, stream: int, summary: Summary) -> None:
        self._connection, self._stream, self._summary = connection, stream, summary
        self._in_stream = DeviceTotals()  # by device
        self._in_tiles = DeviceTotals()  # by row key

    def add_to_stream(self, rows: ReportRows, sign: int = 1) -> None:
        self._in_stream.add(rows.devices, sum_rows(self._summary, rows.codes) * sign)

    def add_to_tiles(self, keys: Integers, codes: Codes, sign: int = 1) -> None:
        self._in_tiles.add(keys, sum_rows(self._summary, codes) * sign)

    def encode(self, patches: list[Patch]) -> DeviceChanges:
        """`patches` are those that the same commit leaves."""
        blobs = self._changed_pages()
        devices, difference = self._in_stream.result()
        # Levels are not linear in a device's totals, so they need the whole of them.
        after = self._whole_totals(devices, blobs, patches)
        levels = sum_levels(after) - sum_levels(after - difference)
        return DeviceChanges(blobs, levels, devices[after[:, 0] == 0].tolist())

    def _changed_pages(self) -> dict[int, bytes]:
        row_keys, totals = self._in_tiles.result()
        devices, blobs = split_keys(row_keys)[0], {}
        for tier in TIERS:
            pages = page_keys(row_keys, tier)
            for keys, rows in _in_batches(pages):
                changes = Entries(pages[rows], devices[rows], totals[rows])
                entries = add_entries([decode_pages(self._read(keys)), changes])
                blobs.update(dict.fromkeys(keys, b"") | encode_pages(entries))
        return blobs

    def _whole_totals(
        self, devices: Integers, unsaved: dict[int, bytes], patches: list[Patch]
    ) -> Integers:
        # A row for each kind of total, since numpy indexes one row several times quicker.
        totals = np.zeros((DEVICE_TOTALS, devices.size), dtype=np.int64)

        def add(owners: Integers, rows: Integers) -> None:
            positions = np.searchsorted(devices, owners)
            for total, column in zip(totals, rows.T, strict=True):
                np.add.at(total, positions, column)

        for keys, _ in _in_batches(page_keys(stretch_keys(devices, devices * 0), WHOLE_TIER)):
            blobs = self._read([key for key in keys if key not in unsaved])
            entries = decode_pages(blobs | {key: unsaved[key] for key in keys if unsaved.get(key)})
            is_changed = is_among(entries.devices, devices)
            add(entries.devices[is_changed], entries.totals.compress(is_changed, axis=0))
        for patch in patches:
            changed = patch.take(is_among(split_keys(patch.keys)[0], devices))
            add(split_keys(changed.keys)[0], sum_rows(self._summary, changed.codes))
        return totals.T

    def _read(self, keys: list[int]) -> dict[int, bytes]:
        return read_blobs(self._connection, schema.device_totals, self._stream, keys)


def _in_batches(pages: Integers) -> Iterator[tuple[list[int], Integers]]:
    """Some of the distinct pages at a time, with the positions at which they occur."""
    order = np.argsort(pages, kind="stable")
    edges = run_edges(pages[order])
    for first, stop in pairwise([*range(0, edges.size - 1, _PAGES_AT_ONCE), edges.size - 1]):
        yield pages[order[edges[first:stop]]].tolist(), order[edges[first] : edges[stop]]
