"""A tile: up to 64 rows of a sheet in one blob.

Its shape depends on its devices' places in their hash group, so that a stream with one series and
one with a million both fill their tiles. Its key is the row key of its first device and stretch.
"""

import struct
from itertools import pairwise
from typing import Any

import numpy as np

from hushwave_server.reports.codes import Codes
from hushwave_server.reports.keys import PLACE_BITS, split_keys, stretch_keys
from hushwave_server.reports.rows import ReportRows
from hushwave_server.storage.formats.blobs import ENVELOPE_BYTES, seal
from hushwave_shared.arrays import Integers, distinct, run_edges
from hushwave_shared.limits import STRETCH_SLOTS

TILE_ROWS = 64

# Which rows are there, the first and the last column used, and whether a bitmap follows.
_HEADER = struct.Struct("<QBB?5x")
_CELLS_AT = ENVELOPE_BYTES + _HEADER.size
# A fuller tile is stored with its holes, which is several times quicker to read and write.
_FULLEST_SPARSE = 0.9


def tile_keys(row_keys: Integers) -> Integers:
    devices, stretches = split_keys(row_keys)
    first_devices, shifts = _shapes(devices)
    return stretch_keys(first_devices, stretches >> shifts << shifts)


def _shapes(devices: Integers) -> tuple[Integers, Integers]:
    """The first device of each device's tile, and the base-2 logarithm of its stretches."""
    places = devices & (2**PLACE_BITS - 1)
    is_fleet = places >= 8
    first_places = np.where(is_fleet, np.maximum(places & -TILE_ROWS, 8), np.minimum(places, 1))
    return devices - places + first_places, np.where(is_fleet, 0, np.where(places, 3, 6))


def encode_tiles(sheet: ReportRows, keys: Integers) -> dict[int, bytes]:
    """The tiles with these keys, from a sheet that holds all their rows. An empty one is b""."""
    owners = tile_keys(sheet.keys)
    (rows,) = np.isin(owners, keys).nonzero()
    rows = rows[np.argsort(owners[rows], kind="stable")]
    owners, codes = owners[rows], sheet.codes[rows]
    has_reports = codes.max(axis=1) != 0
    if not has_reports.all():
        rows, owners, codes = rows[has_reports], owners[has_reports], codes[has_reports]
    devices, stretches = split_keys(sheet.keys[rows] - owners)
    positions = devices << _shapes(split_keys(owners)[0])[1] | stretches
    edges = run_edges(owners)
    masks = np.add.reduceat(np.uint64(1) << positions.astype(np.uint64), edges[:-1])
    blobs = dict.fromkeys(keys.tolist(), b"")
    for key, mask, (start, stop) in zip(
        owners[edges[:-1]].tolist(), masks.tolist(), pairwise(edges.tolist()), strict=True
    ):
        blobs[key] = _encode(mask, codes[start:stop])
    return blobs


def _encode(mask: int, codes: Codes) -> bytes:
    (columns,) = codes.max(axis=0).nonzero()
    first, last = int(columns[0]), int(columns[-1])
    cells = codes[:, first : last + 1].ravel()
    if np.count_nonzero(cells) > _FULLEST_SPARSE * cells.size:
        return seal(_HEADER.pack(mask, first, last, False), cells.tobytes())
    present = cells != 0
    bitmap = np.packbits(present, bitorder="little")
    header = _HEADER.pack(mask, first, last, True)
    return seal(header, cells[present].tobytes(), bitmap.tobytes())


def decode_tiles(
    blobs: dict[int, bytes], dtype: np.dtype[Any], also_rows: Integers | None = None
) -> ReportRows:
    """One sheet of all the rows of these intact tiles, with empty ones for `also_rows`."""
    blobs = {key: blob for key, blob in blobs.items() if blob}
    headers = [_HEADER.unpack_from(blob, ENVELOPE_BYTES) for blob in blobs.values()]
    masks = np.array([header[0] for header in headers], dtype="<u8")
    (bits,) = np.unpackbits(masks.view(np.uint8), bitorder="little").view(np.bool_).nonzero()
    owners, positions = np.array(list(blobs), dtype=np.int64)[bits // TILE_ROWS], bits % TILE_ROWS
    shifts = _shapes(split_keys(owners)[0])[1]
    stored = owners + stretch_keys(positions >> shifts, positions & ((1 << shifts) - 1))
    keys = distinct(stored if also_rows is None else np.concatenate([stored, also_rows]))
    codes = np.zeros((keys.size, STRETCH_SLOTS), dtype=dtype)
    targets, done = np.searchsorted(keys, stored), 0
    for blob, (mask, first, last, is_sparse) in zip(blobs.values(), headers, strict=True):
        height, width = mask.bit_count(), last + 1 - first
        cells = _sparse_cells if is_sparse else _dense_cells
        rows = targets[done : done + height]
        codes[rows, first : last + 1] = cells(blob, dtype, height * width).reshape(height, width)
        done += height
    return ReportRows(keys, codes)


def _dense_cells(blob: bytes, dtype: np.dtype[Any], count: int) -> Codes:
    return np.frombuffer(blob, dtype, count, _CELLS_AT)


def _sparse_cells(blob: bytes, dtype: np.dtype[Any], count: int) -> Codes:
    bitmap = np.frombuffer(blob, np.uint8, offset=len(blob) - (count + 7) // 8)
    present = np.unpackbits(bitmap, count=count, bitorder="little").view(np.bool_)
    cells = np.zeros(count, dtype=dtype)
    cells[present] = _dense_cells(blob, dtype, int(np.count_nonzero(present)))
    return cells
