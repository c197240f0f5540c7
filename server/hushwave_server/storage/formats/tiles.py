"""A tile: up to 64 rows of reports in one blob. docs/storage.md gives the bytes.

Its shape depends on its devices' ordinals in their hash group, so that a stream with one series and
one with a million both fill their tiles. Its key is the row key of its first device and stretch.

    ordinals                devices      stretches
    0                       1            64
    1 to 7                  7            8
    8 to 63, then each 64   56, then 64  1
"""

import struct
from collections import defaultdict
from collections.abc import Callable
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hushwave_server.reports.codes import Coding
from hushwave_server.reports.keys import ORDINAL_BITS, ordinals_of, split_keys, stretch_keys
from hushwave_server.reports.rows import ReportRows
from hushwave_server.storage.formats.blobs import ENVELOPE_BYTES, seal
from hushwave_server.storage.formats.packed_codes import (
    LAYOUT_BYTES,
    layout_of,
    pack_bodies,
    unpack_bodies,
)
from hushwave_shared.arrays import Integers, distinct, run_edges
from hushwave_shared.limits import STRETCH_SLOTS

TILE_ROWS = 64
# From this ordinal on, a tile has one stretch.
FIRST_FLEET_ORDINAL = 8

# Says of each of some row keys whether its row is wanted.
RowFilter = Callable[[Integers], NDArray[np.bool_]]

_ROWS_PRESENT = struct.Struct("<Q")
_BODY_OFFSET = ENVELOPE_BYTES + _ROWS_PRESENT.size
# What each row's key adds to its tile's, by the base-2 logarithm of the tile's stretch count.
_ROW_OFFSETS = stretch_keys(*np.divmod(np.arange(TILE_ROWS), 2 ** np.arange(7)[:, None]))


def tile_keys(row_keys: Integers) -> Integers:
    """The key of the tile to which each row belongs."""
    devices, stretches = split_keys(row_keys)
    first_devices, shifts = _shapes(devices)
    return stretch_keys(first_devices, stretches >> shifts << shifts)


def first_devices_of_tiles(devices: Integers) -> Integers:
    """The devices with which the tiles of these devices start, ascending."""
    return distinct(_shapes(devices)[0])


def first_devices_in_use(places: list[int]) -> Integers:
    """The same for all the devices of a stream, given the next ordinal of each hash group."""
    ordinals = np.append([0, 1, FIRST_FLEET_ORDINAL], np.arange(TILE_ROWS, max(places), TILE_ROWS))
    groups, used = (ordinals < np.array(places)[:, None]).nonzero()
    return groups << ORDINAL_BITS | ordinals[used]


def tile_spans(
    first_devices: Integers, first: int, last: int
) -> tuple[Integers, Integers, Integers]:
    """For each device, the tiles over these stretches: the first key, its step, and their count."""
    shifts = _shapes(first_devices)[1]
    keys = stretch_keys(first_devices, first >> shifts << shifts)
    return keys, 1 << shifts, (last >> shifts) - (first >> shifts) + 1


def _shapes(devices: Integers) -> tuple[Integers, Integers]:
    """The first device of each device's tile, and the base-2 logarithm of its stretch count."""
    ordinals = ordinals_of(devices)
    is_fleet = ordinals >= FIRST_FLEET_ORDINAL
    first_ordinals = np.where(
        is_fleet, np.maximum(ordinals & -TILE_ROWS, FIRST_FLEET_ORDINAL), np.minimum(ordinals, 1)
    )
    return devices - ordinals + first_ordinals, np.where(is_fleet, 0, np.where(ordinals, 3, 6))


def row_keys(keys: list[int], masks: ArrayLike) -> Integers:
    """The keys of the rows that each tile's mask marks as present, tile by tile."""
    bits = np.unpackbits(np.asarray(masks, dtype="<u8").view(np.uint8), bitorder="little")
    first_rows = np.array(keys, dtype=np.int64)
    every_row = _ROW_OFFSETS[_shapes(split_keys(first_rows)[0])[1]] + first_rows[:, None]
    rows: Integers = every_row.ravel()[bits.view(np.bool_)]
    return rows


def encode_tiles(contents: ReportRows, coding: Coding) -> dict[int, bytes]:
    """The tiles of these rows, none of whose other rows has a report. An empty tile is b""."""
    tile_of_row = tile_keys(contents.keys)
    blobs = dict.fromkeys(distinct(tile_of_row).tolist(), b"")
    (rows,) = contents.codes.max(axis=1).nonzero()
    rows = rows[np.argsort(tile_of_row[rows], kind="stable")]
    tile_of_row = tile_of_row[rows]
    devices, stretches = split_keys(contents.keys[rows] - tile_of_row)
    positions = devices << _shapes(split_keys(tile_of_row)[0])[1] | stretches
    edges = run_edges(tile_of_row)
    masks = np.add.reduceat(np.uint64(1) << positions.astype(np.uint64), edges[:-1])
    matrices = (contents.codes.take(rows[a:b], axis=0) for a, b in pairwise(edges.tolist()))
    for key, mask, body in zip(
        tile_of_row[edges[:-1]].tolist(), masks.tolist(), pack_bodies(matrices, coding), strict=True
    ):
        blobs[key] = seal(_ROWS_PRESENT.pack(mask), body)
    return blobs


def decode_tiles(
    blobs: dict[int, bytes], coding: Coding, also_rows: Integers, wanted: RowFilter | None = None
) -> ReportRows:
    """The `wanted` rows of these intact tiles, and an empty row for any other of `also_rows`."""
    by_layout = defaultdict(list)
    for key, blob in blobs.items():
        if blob:
            by_layout[blob[_BODY_OFFSET : _BODY_OFFSET + LAYOUT_BYTES]].append(key)
    tiles = [key for alike in by_layout.values() for key in alike]
    masks = np.frombuffer(b"".join([blobs[k][ENVELOPE_BYTES:_BODY_OFFSET] for k in tiles]), "<u8")
    stored = row_keys(tiles, masks)
    is_wanted = np.ones(stored.size, dtype=np.bool_) if wanted is None else wanted(stored)
    keys = distinct(np.concatenate([stored[is_wanted], also_rows]))
    codes = np.zeros((keys.size, STRETCH_SLOTS), dtype=coding.dtype)
    rows = some = slice(0, 0)
    for layout, alike in by_layout.items():
        some = slice(some.stop, some.stop + len(alike))
        heights = np.bitwise_count(masks[some]).astype(np.int64)
        rows = slice(rows.stop, rows.stop + heights.sum())
        if (chosen := is_wanted[rows]).any():
            bodies = [memoryview(blobs[key])[_BODY_OFFSET:] for key in alike]
            unpacked = unpack_bodies(bodies, heights, coding, chosen)
            codes[np.searchsorted(keys, stored[rows][chosen]), layout_of(layout).columns] = unpacked
    return ReportRows(keys, codes)
