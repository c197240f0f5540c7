"""A tile: up to 64 rows of reports in one blob. docs/storage.md gives the bytes.

Its shape depends on its devices' ordinals in their hash group, so that a stream with one series and
one with a million both fill their tiles. Its key is the row key of its first device and stretch.

    ordinals                devices      stretches
    0                       1            64
    1 to 7                  7            8
    8 to 63, then each 64   56, then 64  1
"""

import struct
from itertools import pairwise
from typing import Any

import numpy as np

from hushwave_server.reports.codes import Codes
from hushwave_server.reports.keys import ORDINAL_BITS, split_keys, stretch_keys
from hushwave_server.reports.rows import ReportRows
from hushwave_server.storage.formats.blobs import ENVELOPE_BYTES, seal
from hushwave_shared.arrays import Integers, distinct, run_edges
from hushwave_shared.limits import STRETCH_SLOTS

TILE_ROWS = 64

# Which rows are there, the first and the last column used, and whether a bitmap follows.
_HEADER = struct.Struct("<QBB?5x")
_CODES_OFFSET = ENVELOPE_BYTES + _HEADER.size
# A tile with a larger share of its slots filled is stored dense, with zeros for the empty slots,
# which is several times quicker to read and write.
_FULLEST_SPARSE = 0.9


def tile_keys(row_keys: Integers) -> Integers:
    """The key of the tile to which each row belongs."""
    devices, stretches = split_keys(row_keys)
    first_devices, shifts = _shapes(devices)
    return stretch_keys(first_devices, stretches >> shifts << shifts)


def _shapes(devices: Integers) -> tuple[Integers, Integers]:
    """The first device of each device's tile, and the base-2 logarithm of its stretch count."""
    ordinals = devices & (2**ORDINAL_BITS - 1)
    is_fleet = ordinals >= 8
    first_ordinals = np.where(
        is_fleet, np.maximum(ordinals & -TILE_ROWS, 8), np.minimum(ordinals, 1)
    )
    return devices - ordinals + first_ordinals, np.where(is_fleet, 0, np.where(ordinals, 3, 6))


def encode_tiles(contents: ReportRows, keys: Integers) -> dict[int, bytes]:
    """The tiles with these keys, whose rows must all be in `contents`. An empty one is b""."""
    tile_of_row = tile_keys(contents.keys)
    (rows,) = np.isin(tile_of_row, keys).nonzero()
    rows = rows[np.argsort(tile_of_row[rows], kind="stable")]
    tile_of_row, codes = tile_of_row[rows], contents.codes[rows]
    has_reports = codes.max(axis=1) != 0
    if not has_reports.all():
        rows, tile_of_row, codes = rows[has_reports], tile_of_row[has_reports], codes[has_reports]
    devices, stretches = split_keys(contents.keys[rows] - tile_of_row)
    positions = devices << _shapes(split_keys(tile_of_row)[0])[1] | stretches
    edges = run_edges(tile_of_row)
    masks = np.add.reduceat(np.uint64(1) << positions.astype(np.uint64), edges[:-1])
    blobs = dict.fromkeys(keys.tolist(), b"")
    for key, mask, (start, stop) in zip(
        tile_of_row[edges[:-1]].tolist(), masks.tolist(), pairwise(edges.tolist()), strict=True
    ):
        blobs[key] = _encode(mask, codes[start:stop])
    return blobs


def _encode(mask: int, codes: Codes) -> bytes:
    (columns,) = codes.max(axis=0).nonzero()
    first, last = int(columns[0]), int(columns[-1])
    slots = codes[:, first : last + 1].ravel()
    if np.count_nonzero(slots) > _FULLEST_SPARSE * slots.size:
        return seal(_HEADER.pack(mask, first, last, False), slots.tobytes())
    present = slots != 0
    bitmap = np.packbits(present, bitorder="little")
    header = _HEADER.pack(mask, first, last, True)
    return seal(header, slots[present].tobytes(), bitmap.tobytes())


def decode_tiles(
    blobs: dict[int, bytes], dtype: np.dtype[Any], also_rows: Integers | None = None
) -> ReportRows:
    """All the rows of these intact tiles, and an empty row for any other key in `also_rows`."""
    blobs = {key: blob for key, blob in blobs.items() if blob}
    headers = [_HEADER.unpack_from(blob, ENVELOPE_BYTES) for blob in blobs.values()]
    masks = np.array([header[0] for header in headers], dtype="<u8")
    (bits,) = np.unpackbits(masks.view(np.uint8), bitorder="little").view(np.bool_).nonzero()
    tile_of_row = np.array(list(blobs), dtype=np.int64)[bits // TILE_ROWS]
    positions = bits % TILE_ROWS
    shifts = _shapes(split_keys(tile_of_row)[0])[1]
    stored = tile_of_row + stretch_keys(positions >> shifts, positions & ((1 << shifts) - 1))
    keys = distinct(stored if also_rows is None else np.concatenate([stored, also_rows]))
    codes = np.zeros((keys.size, STRETCH_SLOTS), dtype=dtype)
    targets, done = np.searchsorted(keys, stored), 0
    for blob, (mask, first, last, is_sparse) in zip(blobs.values(), headers, strict=True):
        height, width = mask.bit_count(), last + 1 - first
        decode = _sparse_codes if is_sparse else _dense_codes
        rows = targets[done : done + height]
        codes[rows, first : last + 1] = (
            decode(blob, dtype, height * width).reshape(height, width).reshape(height, width)
        )
        done += height
    return ReportRows(keys, codes)


def _dense_codes(blob: bytes, dtype: np.dtype[Any], count: int) -> Codes:
    return np.frombuffer(blob, dtype, count, _CODES_OFFSET)


def _sparse_codes(blob: bytes, dtype: np.dtype[Any], count: int) -> Codes:
    bitmap = np.frombuffer(blob, np.uint8, offset=len(blob) - (count + 7) // 8)
    present = np.unpackbits(bitmap, count=count, bitorder="little").view(np.bool_)
    slots = np.zeros(count, dtype=dtype)
    slots[present] = _dense_codes(blob, dtype, int(np.count_nonzero(present)))
    return slots
