"""The tiles of schema 0001, which are read once, to be stored anew.

They have today's keys and rows. A code has z1 in its high half and z2 in its low half.

    | envelope | rows present: u64 | first column: u8 | last column: u8 | sparse: u8 | 5 zeros |
    | codes: for every slot, or if sparse for every report | if sparse, a bit for every slot |
"""

import struct

import numpy as np

from hushwave_server.reports.codes import Coding
from hushwave_server.reports.rows import ReportRows, join_rows
from hushwave_server.storage.formats.blobs import payload_of
from hushwave_server.storage.formats.tiles import row_keys
from hushwave_shared.kernels import Mechanism
from hushwave_shared.limits import STRETCH_SLOTS

VERSION = 1
_HEADER = struct.Struct("<QBB?5x")


def decode_tiles(blobs: dict[int, bytes], mechanism: Mechanism) -> ReportRows:
    """The rows of one or more intact tiles, in today's codes."""
    return join_rows([_decode(key, payload_of(blob), mechanism) for key, blob in blobs.items()])


def _decode(key: int, payload: memoryview, mechanism: Mechanism) -> ReportRows:
    half_bytes, coding = mechanism.step_type.itemsize, Coding(mechanism)
    mask, first, last, is_sparse = _HEADER.unpack_from(payload)
    keys = row_keys([key], [mask])
    present = np.ones((keys.size, last + 1 - first), dtype=np.bool_)
    if is_sparse:
        bitmap = np.frombuffer(payload[-((present.size + 7) // 8) :], np.uint8)
        present.flat[:] = np.unpackbits(bitmap, count=present.size, bitorder="little")
    halves = np.frombuffer(payload, f"<u{half_bytes}", 2 * np.count_nonzero(present), _HEADER.size)
    low, high = halves.reshape(-1, 2).T.astype(coding.dtype)
    codes = np.zeros((keys.size, STRETCH_SLOTS), dtype=coding.dtype)
    codes[:, first : last + 1][present] = high << coding.low_bits | low
    return ReportRows(keys, codes)
