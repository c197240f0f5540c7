"""Patches: folded reports that have not been moved into their tiles yet.

To put one slot of a fleet into its tiles would rewrite them all. So a small fold only appends a
patch, and every reader lays the patches over the tiles. No slot has a report in two places.
"""

import struct
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushwave_server.reports.codes import Codes, Coding
from hushwave_server.reports.keys import split_keys, stretch_keys
from hushwave_server.reports.rows import ReportRows, used_columns
from hushwave_server.storage.formats.blobs import payload_of, seal
from hushwave_server.storage.formats.packed_codes import layout_of, pack_bodies, unpack_bodies
from hushwave_server.storage.formats.packed_numbers import pack_tables, unpack_tables
from hushwave_shared.arrays import Integers, distinct

_KEYS_SIZE = struct.Struct("<I")


class Patch(NamedTuple):
    """`ReportRows` cut to the columns from `first_column` on. Every row has a report."""

    keys: Integers
    first_column: int
    codes: Codes

    @property
    def columns(self) -> slice:
        return slice(self.first_column, self.first_column + self.codes.shape[1])

    def take(self, rows: NDArray[np.bool_] | slice) -> "Patch":
        if not isinstance(rows, slice) and rows.all():
            return self
        return Patch(self.keys[rows], self.first_column, self.codes[rows])


def patch_of(rows: ReportRows) -> Patch:
    used = used_columns(rows.codes)
    return Patch(rows.keys, used.start, np.ascontiguousarray(rows.codes[:, used]))


def patched_keys(patches: Iterable[Patch]) -> Integers:
    """The keys of the rows that have a report in some patch, ascending."""
    return distinct(np.concatenate([np.zeros(0, np.int64), *(patch.keys for patch in patches)]))


def patched_columns(patches: list[Patch]) -> slice:
    spans = [patch.columns for patch in patches]
    return slice(min(span.start for span in spans), max(span.stop for span in spans))


def lay_over(patches: Iterable[Patch], keys: Integers, codes: Codes, first_column: int = 0) -> None:
    """Put the patches' reports into the rows with these ascending keys, and skip the others."""
    if not keys.size:
        return
    for patch in patches:
        first, stop = np.searchsorted(patch.keys, [keys[0], keys[-1] + 1])
        if first < stop:
            near = patch.take(slice(first, stop))
            rows = np.searchsorted(keys, near.keys)
            is_found = keys[rows] == near.keys
            columns = slice(near.columns.start - first_column, near.columns.stop - first_column)
            codes[rows[is_found], columns] |= near.take(is_found).codes


def join_patches(patches: list[Patch]) -> Patch:
    keys, columns = patched_keys(patches), patched_columns(patches)
    codes = np.zeros((keys.size, columns.stop - columns.start), dtype=patches[0].codes.dtype)
    lay_over(patches, keys, codes, columns.start)
    return Patch(keys, columns.start, codes)


def encode_patch(patch: Patch, coding: Coding) -> bytes:
    (keys,) = pack_tables(np.stack(split_keys(patch.keys)), np.array([patch.keys.size]))
    (body,) = pack_bodies([patch.codes], coding, patch.first_column)
    return seal(_KEYS_SIZE.pack(len(keys)), keys, body)


def decode_patch(blob: bytes, coding: Coding) -> Patch:
    payload = payload_of(blob)
    body_at = _KEYS_SIZE.size + _KEYS_SIZE.unpack_from(payload)[0]
    (devices, stretches), heights = unpack_tables([payload[_KEYS_SIZE.size : body_at]], 2)
    body = payload[body_at:]
    codes = unpack_bodies([body], heights, coding)
    return Patch(stretch_keys(devices, stretches), layout_of(body).first, codes)
