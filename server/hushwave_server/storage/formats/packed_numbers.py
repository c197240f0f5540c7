"""Tables of whole numbers, in as few bytes as the spread of each 32 neighbours needs.

A fold or an answer handles many small tables, so each function works on all of them at once.
"""

import struct
from collections.abc import Collection, Iterable
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from hushwave_server.storage.formats.blobs import payload_of, seal
from hushwave_shared.arrays import Integers, expand_runs

# A frame is this many consecutive numbers of one column.
_FRAME = 32
_RECORD_COUNT = struct.Struct("<I")
_BASE = np.dtype("<i8")
_EXCESS = np.dtype("<u8")
_BYTE_PLACES = np.arange(_EXCESS.itemsize, dtype=np.uint8)
# Few frames need more bytes than this for a number.
_USUAL_WIDTH = 4


def pack_tables(columns: Integers, sizes: Integers) -> list[bytes]:
    """A payload for each table. `columns` has their records end to end, `sizes[i]` in table i."""
    if not sizes.size:
        return []
    padded_sizes, stops = _padded(sizes), np.cumsum(sizes)
    # The last record is repeated to fill its frames, which costs no spread.
    picks = np.minimum(expand_runs(stops - sizes, padded_sizes), np.repeat(stops - 1, padded_sizes))
    by_column = columns.take(picks, axis=1).reshape(len(columns), -1, _FRAME)
    frames = by_column.transpose(1, 0, 2).reshape(-1, _FRAME)
    bases = frames.min(axis=1).astype(_BASE)
    excess = (frames - bases[:, None]).astype(_EXCESS, order="C")
    is_needed = excess.max(axis=1, keepdims=True) >> 8 * _BYTE_PLACES != 0
    widths = is_needed.sum(axis=1, dtype=np.uint8)
    planes = _byte_planes(excess)[is_needed]
    frame_edges = np.append(0, np.cumsum(padded_sizes // _FRAME * len(columns)))
    plane_edges = np.append(0, np.cumsum(widths, dtype=np.int64))[frame_edges]
    return [
        b"".join(
            [_RECORD_COUNT.pack(size), widths[a:b].data, bases[a:b].data, planes[c:d].tobytes()]
        )
        for size, (a, b), (c, d) in zip(
            sizes.tolist(), pairwise(frame_edges), pairwise(plane_edges), strict=True
        )
    ]


class _Frames:
    """The frames of some tables, end to end and still packed."""

    def __init__(self, payloads: Iterable[memoryview], column_count: int) -> None:
        sizes, widths, bases, planes = [], [], [], []
        for payload in payloads:
            (size,) = _RECORD_COUNT.unpack_from(payload)
            frame_count = -(-size // _FRAME) * column_count
            bases_at = _RECORD_COUNT.size + frame_count
            planes_at = bases_at + frame_count * _BASE.itemsize
            sizes.append(size)
            widths.append(payload[_RECORD_COUNT.size : bases_at])
            bases.append(payload[bases_at:planes_at])
            planes.append(payload[planes_at:])
        self.sizes = np.array(sizes, dtype=np.int64)
        self._widths = np.frombuffer(b"".join(widths), np.uint8)
        self._bases = np.frombuffer(b"".join(bases), _BASE)
        self._planes = np.frombuffer(b"".join(planes), np.uint8).reshape(-1, _FRAME)
        self._first_planes = np.cumsum(self._widths, dtype=np.intp) - self._widths

    def __len__(self) -> int:
        return self._widths.size

    def unpack(self, which: Integers | slice, out: Integers) -> None:
        """Fill `out` with a row of numbers for each of these frames."""
        widths, firsts = self._widths[which], self._first_planes[which]
        widest = int(widths.max(initial=0))
        # The low bytes of all frames are put together in the narrowest type that holds them.
        low = min(widest, _USUAL_WIDTH)
        excess = np.zeros(out.shape, np.min_scalar_type(256**low - 1))
        for place in reversed(range(low)):
            plane = self._planes.take(firsts + place, axis=0, mode="clip")
            plane[widths <= place] = 0
            excess <<= 8
            excess |= plane
        np.add(excess, self._bases[which, None], out=out)
        for place in range(low, widest):
            (wide,) = (widths > place).nonzero()
            out[wide] += self._planes[firsts[wide] + place].astype(np.int64) << 8 * place


def unpack_tables(payloads: Collection[memoryview], column_count: int) -> tuple[Integers, Integers]:
    """Undo `pack_tables`: the columns, and the size of each table."""
    packed = _Frames(payloads, column_count)
    frames, sizes = np.empty((len(packed), _FRAME), dtype=np.int64), packed.sizes
    packed.unpack(slice(None), frames)
    by_column = frames.reshape(-1, column_count, _FRAME).transpose(1, 0, 2)
    columns: Integers = by_column.reshape(column_count, -1)
    if (sizes % _FRAME).any():
        padded_sizes = _padded(sizes)
        columns = columns.take(expand_runs(np.cumsum(padded_sizes) - padded_sizes, sizes), axis=1)
    return columns, sizes


def seal_vectors(vectors: dict[int, Integers]) -> dict[int, bytes]:
    """A blob for each flat array, or b"" for one that is all zeros."""
    blobs = dict.fromkeys(vectors, b"")
    if kept := {key: vector for key, vector in vectors.items() if vector.any()}:
        sizes = np.array([vector.size for vector in kept.values()])
        payloads = pack_tables(np.concatenate(list(kept.values()))[None], sizes)
        blobs.update(zip(kept, map(seal, payloads), strict=True))
    return blobs


def open_vectors(blobs: Collection[bytes], width: int) -> Integers:
    """A row for each of these intact blobs from `seal_vectors`."""
    return unpack_tables([payload_of(blob) for blob in blobs], 1)[0].reshape(-1, width)


def open_matrices(blobs: Collection[bytes], rows: int, columns: int) -> Integers:
    """The same for vectors that are matrices, row after row: an array of rows by blobs by columns.

    `columns` is a multiple of 32. A row is unpacked by itself, so one of small numbers is quick.
    """
    packed = _Frames(map(payload_of, blobs), 1)
    matrices = np.empty((rows, len(blobs), columns), dtype=np.int64)
    positions = np.arange(len(packed)).reshape(-1, rows, columns // _FRAME)
    for row, numbers in enumerate(matrices):
        packed.unpack(positions[:, row].ravel(), numbers.reshape(-1, _FRAME))
    return matrices


def _padded(sizes: Integers) -> Integers:
    return -(-sizes // _FRAME) * _FRAME


def _byte_planes(excess: NDArray[np.uint64]) -> NDArray[np.uint8]:
    """A view by frame, place of the byte and number."""
    return excess.view(np.uint8).reshape(-1, _FRAME, _EXCESS.itemsize).transpose(0, 2, 1)
