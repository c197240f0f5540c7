"""Rows of codes in just the bits that they use. A tile and a patch each end in such a *body*.

A body covers its rows from a first to a last column. A dense one has a code for every slot. A
sparse one has a bit for every slot, and codes for the reports alone.
"""

import struct
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from hushwave_server.reports.codes import Codes, Coding
from hushwave_server.reports.rows import used_columns
from hushwave_shared.arrays import Integers, expand_runs

# Codes are packed in groups of this many, so each of their bits fills one word.
_GROUP = 64
_WORD = np.dtype("<u8")
_LAYOUT = struct.Struct("<BB?")


class Layout(NamedTuple):
    first: int
    last: int
    is_sparse: bool

    @property
    def columns(self) -> slice:
        return slice(self.first, self.last + 1)


def layout_of(body: memoryview) -> Layout:
    return _layout(*_LAYOUT.unpack_from(body))


# A scan meets thousands of tiles with a few layouts, and making a named tuple is slow.
_layout = lru_cache(maxsize=1024)(Layout)


def pack_bodies(matrices: Iterable[Codes], coding: Coding, first_column: int = 0) -> list[bytes]:
    """A body for each matrix of codes, whichever way is smaller. None may be all zeros."""
    heads, parts, group_counts = [], [], []
    padding = np.zeros(_GROUP, dtype=coding.dtype)
    for matrix in matrices:
        used = used_columns(matrix)
        codes = matrix[:, used].ravel()
        first, last = first_column + used.start, first_column + used.stop - 1
        # A bitmap takes whole bytes for each row.
        sparse = Layout(first & ~7, last | 7, is_sparse=True)
        slots = len(matrix), sparse.last + 1 - sparse.first
        if (codes.size - np.count_nonzero(codes)) * coding.bits > slots[0] * slots[1]:
            present = np.zeros(slots, dtype=np.bool_)
            present[:, first - sparse.first : last + 1 - sparse.first] = matrix[:, used] != 0
            heads.append(_LAYOUT.pack(*sparse) + np.packbits(present, bitorder="little").tobytes())
            codes = codes[codes != 0]
        else:
            heads.append(_LAYOUT.pack(first, last, False))
        parts += [codes, padding[: -codes.size % _GROUP]]
        group_counts.append(-(-codes.size // _GROUP))
    if not heads:
        return []
    words = np.split(_pack(np.concatenate(parts), coding), np.cumsum(group_counts)[:-1])
    return [head + groups.tobytes() for head, groups in zip(heads, words, strict=True)]


def unpack_bodies(
    bodies: list[memoryview],
    heights: Integers,
    coding: Coding,
    wanted: NDArray[np.bool_] | None = None,
) -> Codes:
    """The rows of bodies that share one layout, within its columns: all, or the `wanted` ones.

    Body i has `heights[i]` rows. Rows that are not wanted cost next to nothing.
    """
    layout = layout_of(bodies[0])
    width = layout.last + 1 - layout.first
    codes_at = (_LAYOUT.size + layout.is_sparse * heights * (width // 8)).tolist()
    packed = [body[at:] for body, at in zip(bodies, codes_at, strict=True)]
    words = np.frombuffer(b"".join(packed), _WORD).reshape(-1, coding.bits)
    if layout.is_sparse:
        bitmaps = b"".join(
            body[_LAYOUT.size : at] for body, at in zip(bodies, codes_at, strict=True)
        )
        bitmap = np.frombuffer(bitmaps, np.uint8).reshape(-1, width // 8)
        counts = np.bitwise_count(bitmap).sum(axis=1, dtype=np.int64)
    else:
        counts = np.full(heights.sum(), width)

    # Where each row's codes start. Those of a body start at a whole group.
    offsets = np.cumsum(counts) - counts
    sizes = np.array(list(map(len, packed))) // words.strides[0] * _GROUP
    offsets += np.repeat(np.cumsum(sizes) - sizes - offsets[np.cumsum(heights) - heights], heights)
    if wanted is not None and not wanted.all():
        offsets, counts = offsets[wanted], counts[wanted]
        bitmap = bitmap[wanted] if layout.is_sparse else words[:0].view(np.uint8)
        words, offsets = _only_groups_of(words, offsets, counts)
    codes = _unpack(words, coding)

    if layout.is_sparse:
        rows = np.zeros((counts.size, width), dtype=coding.dtype)
        present = np.unpackbits(bitmap, axis=1, bitorder="little").view(np.bool_)
        rows[present] = codes.take(expand_runs(offsets, counts))
        return rows
    if width % _GROUP == 0 and codes.size == counts.size * width:
        return codes.reshape(-1, width)
    picked: Codes = sliding_window_view(codes, width)[offsets]
    return picked


def _only_groups_of(
    words: NDArray[np.uint64], offsets: Integers, counts: Integers
) -> tuple[NDArray[np.uint64], Integers]:
    """The groups that hold these runs of codes, if they are fewer than all, and the new offsets."""
    firsts, within = np.divmod(offsets, _GROUP)
    spans = -(-(within + counts) // _GROUP)
    if spans.sum() >= len(words):
        return words, offsets
    return words.take(expand_runs(firsts, spans), axis=0), (
        np.cumsum(spans) - spans
    ) * _GROUP + within


def _pack(codes: Codes, coding: Coding) -> NDArray[np.uint64]:
    """A row of words for each group: 8 for each whole byte of a code, then 1 for each other bit."""
    whole_bytes, other_bits = divmod(coding.bits, 8)
    planes = [(codes >> 8 * place).astype(np.uint8) for place in range(whole_bytes + 1)]
    top = planes.pop()
    planes += [np.packbits(top & 1 << bit, bitorder="little") for bit in range(other_bits)]
    return np.hstack([plane.view(_WORD).reshape(codes.size // _GROUP, -1) for plane in planes])


def _unpack(words: NDArray[np.uint64], coding: Coding) -> Codes:
    whole_bytes = coding.bits // 8
    top = np.zeros(len(words) * _GROUP, dtype=np.uint8)
    for column in reversed(range(8 * whole_bytes, coding.bits)):
        top += top
        top |= np.unpackbits(words[:, column].copy().view(np.uint8), bitorder="little")
    codes: Codes = top.astype(coding.dtype, copy=False)
    for place in reversed(range(whole_bytes)):
        codes <<= 8
        codes |= words[:, 8 * place : 8 * place + 8].copy().view(np.uint8).ravel()
    return codes
