"""Rows of codes in just the bits that they use. A tile and a patch each end in such a *body*.

A body covers its rows from a first to a last column, in one of the ways that `Kind` lists.
"""

import struct
from collections.abc import Collection, Iterable
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from hushwave_server.reports.codes import Codes, Coding
from hushwave_server.reports.rows import used_columns
from hushwave_server.storage.formats.planes import GROUP, Bytes, Planes
from hushwave_shared.arrays import Integers, expand_runs

_LAYOUT = struct.Struct("<BBB")
LAYOUT_BYTES = _LAYOUT.size


class Kind(IntEnum):
    FULL = 0  # a report in every slot
    SPARSE = 1  # a bit for every slot, and codes for the reports alone
    GAPPED = 2  # a code for every slot, some of which are 0


class Layout(NamedTuple):
    first: int
    last: int
    kind: int

    @property
    def columns(self) -> slice:
        return slice(self.first, self.last + 1)


def layout_of(body: bytes | memoryview) -> Layout:
    return Layout(*_LAYOUT.unpack_from(body))


def pack_bodies(matrices: Iterable[Codes], coding: Coding, first_column: int = 0) -> list[bytes]:
    """A body for each matrix of codes. None may be all zeros."""
    bodies: list[bytes] = []
    plain, gapped = Planes(coding, has_gaps=False), Planes(coding, has_gaps=True)
    # The codes of all the bodies with the same planes are packed at once, each by its position.
    waiting: dict[Planes, dict[int, Codes]] = {plain: {}, gapped: {}}
    for matrix in matrices:
        used = used_columns(matrix)
        codes = matrix[:, used].ravel()
        first, last = first_column + used.start, first_column + used.stop - 1
        # A bitmap takes whole bytes for each row.
        sparse = Layout(first & ~7, last | 7, Kind.SPARSE)
        slots, reports = (len(matrix), sparse.last + 1 - sparse.first), np.count_nonzero(codes)
        if reports == codes.size:
            planes, head = plain, _LAYOUT.pack(first, last, Kind.FULL)
        elif (codes.size - reports) * coding.bits > slots[0] * slots[1]:
            present = np.zeros(slots, dtype=np.bool_)
            present[:, first - sparse.first : last + 1 - sparse.first] = matrix[:, used] != 0
            head = _LAYOUT.pack(*sparse) + np.packbits(present, bitorder="little").tobytes()
            planes, codes = plain, codes[codes != 0]
        else:
            planes, head = gapped, _LAYOUT.pack(first, last, Kind.GAPPED)
        waiting[planes][len(bodies)] = codes
        bodies.append(head)
    for planes, codes_by_body in waiting.items():
        if codes_by_body:
            packed = _pack_each(codes_by_body.values(), planes)
            for position, groups in zip(codes_by_body, packed, strict=True):
                bodies[position] += groups.tobytes()
    return bodies


def _pack_each(parts: Collection[Codes], planes: Planes) -> list[Bytes]:
    """The groups of each flat array. The last of each is filled up with digits of 0."""
    padding = np.full(GROUP, planes.least, dtype=planes.dtype)
    filled = np.concatenate([c for part in parts for c in (part, padding[: -part.size % GROUP])])
    return np.split(planes.pack(filled), np.cumsum([-(-part.size // GROUP) for part in parts])[:-1])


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
    width, is_sparse = layout.last + 1 - layout.first, layout.kind == Kind.SPARSE
    planes = Planes(coding, has_gaps=layout.kind == Kind.GAPPED)
    codes_at = (_LAYOUT.size + is_sparse * heights * (width // 8)).tolist()
    packed = [body[at:] for body, at in zip(bodies, codes_at, strict=True)]
    groups = np.frombuffer(b"".join(packed), np.uint8).reshape(-1, planes.group_bytes)
    if is_sparse:
        bitmaps = b"".join(
            body[_LAYOUT.size : at] for body, at in zip(bodies, codes_at, strict=True)
        )
        bitmap = np.frombuffer(bitmaps, np.uint8).reshape(-1, width // 8)
        counts = np.bitwise_count(bitmap).sum(axis=1, dtype=np.int64)
    else:
        counts = np.full(heights.sum(), width)

    is_all = wanted is None or wanted.all()
    if is_all and not is_sparse and (len(bodies) == 1 or width % GROUP == 0):
        return planes.unpack(groups)[: counts.size * width].reshape(-1, width)

    # Where each row's codes start. Those of a body start at a whole group.
    offsets = np.cumsum(counts) - counts
    sizes = np.array(list(map(len, packed))) // planes.group_bytes * GROUP
    offsets += np.repeat(np.cumsum(sizes) - sizes - offsets[np.cumsum(heights) - heights], heights)
    if not is_all:
        offsets, counts = offsets[wanted], counts[wanted]
        if is_sparse:
            bitmap = bitmap[wanted]
        groups, offsets = _only_groups_of(groups, offsets, counts)
    codes = planes.unpack(groups)

    if is_sparse:
        rows = np.zeros((counts.size, width), dtype=coding.dtype)
        present = np.unpackbits(bitmap, axis=1, bitorder="little").view(np.bool_)
        rows[present] = codes.take(expand_runs(offsets, counts))
        return rows
    if width % GROUP == 0 and codes.size == counts.size * width:
        return codes.reshape(-1, width)
    picked: Codes = sliding_window_view(codes, width)[offsets]
    return picked


def _only_groups_of(groups: Bytes, offsets: Integers, counts: Integers) -> tuple[Bytes, Integers]:
    """The groups that hold these runs of codes, if they are fewer than all, and the new offsets."""
    firsts, within = np.divmod(offsets, GROUP)
    spans = -(-(within + counts) // GROUP)
    if spans.sum() >= len(groups):
        return groups, offsets
    new_firsts = np.cumsum(spans) - spans
    return groups.take(expand_runs(firsts, spans), axis=0), new_firsts * GROUP + within
