"""The table `device_totals`: each device's count, Σs and Σs² within blocks of time.

They are of the tiles alone, without the patches, so they are rewritten no more often than tiles.
A page has one block of one tier, for some of the ordinals of all hash groups. Like a tile, it is
longer for low ordinals, so that a long series needs few pages.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from hushwave_server.reports.blocks import ALL_TIME, Range
from hushwave_server.reports.keys import ORDINAL_BITS, ordinals_of, split_keys
from hushwave_server.reports.sums import DEVICE_TOTALS, add_up
from hushwave_server.storage.db import schema
from hushwave_server.storage.formats.blobs import payload_of, read_blobs, seal
from hushwave_server.storage.formats.packed_numbers import pack_tables, unpack_tables
from hushwave_server.storage.formats.tiles import FIRST_FLEET_ORDINAL
from hushwave_shared.arrays import Integers, run_edges
from hushwave_shared.limits import STRETCH_SLOTS


class Band(NamedTuple):
    """Some ordinals, and the length in slots of their blocks in each tier."""

    ordinals: range
    lengths: tuple[int, int, int]


BANDS = (
    Band(range(1), (2**14, 2**19, ALL_TIME)),
    Band(range(1, FIRST_FLEET_ORDINAL), (2**11, 2**16, ALL_TIME)),
    Band(range(FIRST_FLEET_ORDINAL, 2**ORDINAL_BITS), (2**10, 2**15, ALL_TIME)),
)
TIERS = range(3)
WHOLE_TIER = TIERS[-1]

# A key is, from its high bits to its low: the tier, the band, the block, and ordinal // 128.
_BAND_BITS, _BLOCK_BITS, _ORDINALS_IN_A_PAGE_BITS = 2, 32, 7
_PAGE_BITS = ORDINAL_BITS - _ORDINALS_IN_A_PAGE_BITS
_LENGTHS = np.array([band.lengths for band in BANDS])
_FIRST_ORDINALS = np.array([band.ordinals.start for band in BANDS])
_PAGES_AT_ONCE = 64


class Entries(NamedTuple):
    """The contents of some pages: for each device in each, a row of totals."""

    pages: Integers  # their keys
    devices: Integers
    totals: Integers


def page_keys(row_keys: Integers, tier: int) -> Integers:
    """The page of this tier to which each row's reports count."""
    devices, stretches = split_keys(row_keys)
    ordinals = ordinals_of(devices)
    bands = np.searchsorted(_FIRST_ORDINALS, ordinals, "right") - 1
    blocks = stretches * STRETCH_SLOTS // _LENGTHS[bands, tier]
    series = tier << _BAND_BITS | bands
    keys: Integers = (series << _BLOCK_BITS | blocks) << _PAGE_BITS
    return keys | ordinals >> _ORDINALS_IN_A_PAGE_BITS


def key_ranges(band: Band, start: int, stop: int) -> Iterator[tuple[int, int]]:
    """The first and last key of each run of the fewest pages that make up whole blocks."""
    for tier, length in enumerate(band.lengths):
        inner = (stop, stop)
        if tier < WHOLE_TIER:
            inner = _rounded_inwards(start, stop, band.lengths[tier + 1])
        if inner[0] >= inner[1]:
            inner = (stop, stop)
        series = (tier << _BAND_BITS | BANDS.index(band)) << _BLOCK_BITS
        for first, end in ((start, inner[0]), (inner[1], stop)):
            if first < end:
                yield (
                    series + first // length << _PAGE_BITS,
                    (series + end // length << _PAGE_BITS) - 1,
                )
        start, stop = inner


def _rounded_inwards(start: int, stop: int, length: int) -> Range:
    return -(-start // length) * length, stop // length * length


def read_entries(connection: Connection, stream: int, keys: list[int]) -> Iterator[Entries]:
    """Those of these pages that are stored, some at a time."""
    for at in range(0, len(keys), _PAGES_AT_ONCE):
        some = keys[at : at + _PAGES_AT_ONCE]
        yield decode_pages(read_blobs(connection, schema.device_totals, stream, some))


def decode_pages(blobs: dict[int, bytes]) -> Entries:
    columns, sizes = unpack_tables([payload_of(blob) for blob in blobs.values()], 1 + DEVICE_TOTALS)
    return Entries(np.repeat(np.array(list(blobs), np.int64), sizes), columns[0], columns[1:].T)


def add_entries(parts: list[Entries]) -> Entries:
    """Their sum, in order of page and device, without the devices left with no report."""
    pages, devices, totals = map(np.concatenate, zip(*parts, strict=True))
    keys, positions = np.unique(pages, return_inverse=True)
    both, totals = add_up(positions << 32 | devices, totals)
    has_reports = totals.any(axis=1)
    both = both[has_reports]
    return Entries(keys[both >> 32], both & (2**32 - 1), totals[has_reports])


def encode_pages(entries: Entries) -> dict[int, bytes]:
    """The blobs of entries from `add_entries`."""
    edges = run_edges(entries.pages)
    payloads = pack_tables(np.vstack([entries.devices, entries.totals.T]), np.diff(edges))
    return dict(zip(entries.pages[edges[:-1]].tolist(), map(seal, payloads), strict=True))
