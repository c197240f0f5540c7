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
from numpy.typing import NDArray

from hushwave_server.reports.codes import Coding
from hushwave_server.reports.keys import ORDINAL_BITS, ordinals_of, split_keys, stretch_keys
from hushwave_server.reports.rows import ReportRows
from hushwave_server.storage.formats.blobs import ENVELOPE_BYTES, seal
from hushwave_server.storage.formats.packed_codes import layout_of, pack_bodies, unpack_bodies
from hushwave_shared.arrays import Integers, distinct, run_edges
from hushwave_shared.limits import STRETCH_SLOTS

TILE_ROWS = 64
# From this ordinal on, a tile has one stretch.
FIRST_FLEET_ORDINAL = 8

# Says of each of some row keys whether its row is wanted.
RowFilter = Callable[[Integers], NDArray[np.bool_]]

_ROWS_PRESENT = struct.Struct("<Q")
_BODY_OFFSET = ENVELOPE_BYTES + _ROWS_PRESENT.size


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


def row_keys(keys: list[int], masks: list[int]) -> Integers:
    """The keys of the rows that each tile's mask marks as present, tile by tile."""
    bits = np.unpackbits(np.array(masks, dtype="<u8").view(np.uint8), bitorder="little")
    tiles, positions = np.divmod(np.flatnonzero(bits), TILE_ROWS)
    first_rows = np.array(keys, dtype=np.int64)
    shifts = _shapes(split_keys(first_rows)[0])[1].take(tiles)
    rows: Integers = first_rows.take(tiles)
    rows += stretch_keys(*np.divmod(positions, 1 << shifts))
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
            body, (mask,) = (
                memoryview(blob)[_BODY_OFFSET:],
                _ROWS_PRESENT.unpack_from(blob, ENVELOPE_BYTES),
            )
            by_layout[layout_of(body)].append((key, mask, body))
    tiles = [tile for alike in by_layout.values() for tile in alike]
    stored = row_keys([tile[0] for tile in tiles], [tile[1] for tile in tiles])
    is_wanted = np.ones(stored.size, dtype=np.bool_) if wanted is None else wanted(stored)
    keys = distinct(np.concatenate([stored[is_wanted], also_rows]))
    codes = np.zeros((keys.size, STRETCH_SLOTS), dtype=coding.dtype)
    rows = slice(0, 0)
    for layout, alike in by_layout.items():
        heights = np.array([mask.bit_count() for _, mask, _ in alike])
        rows = slice(rows.stop, rows.stop + heights.sum())
        if (chosen := is_wanted[rows]).any():
            unpacked = unpack_bodies([body for *_, body in alike], heights, coding, chosen)
            codes[np.searchsorted(keys, stored[rows][chosen]), layout.columns] = unpacked
    return ReportRows(keys, codes)
