"""Slots as integers, and sets of slots as bitmaps.

A slot is stored as its device's number followed by 42 bits of index. A bitmap has a bit for each of
65,536 slots: a row for each of a block of devices, and a column for each of a span of indices. Its
key is its last slot. The first devices get few rows and long spans, and later ones many rows and
short spans, so that both one device's long series and one slot of a large fleet touch few bitmaps.
"""

from collections.abc import Iterator
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from hushwave_shared.arrays import run_slices

Slots = NDArray[np.int64]  # each a slot of one device: its number and the index, packed as above
Bitmap = NDArray[np.uint8]

INDEX_BITS = 42
INDEX_MASK = 2**INDEX_BITS - 1
BITMAP_BYTES = 2**13

# Group this many slots at a time, so that temporary arrays stay small in a long call.
_SLOTS_AT_ONCE = 2**17

_Integers = TypeVar("_Integers", int, Slots)


class SlotGroup(NamedTuple):
    """The slots of an array that lie in one bitmap."""

    key: int
    positions: NDArray[np.intp]  # where they are in the array
    offsets: NDArray[np.int64]  # each one's byte in the bitmap
    masks: NDArray[np.uint8]  # each one's bit in that byte

    def read(self, bitmap: Bitmap) -> NDArray[np.bool_]:
        return (bitmap[self.offsets] & self.masks).astype(np.bool_)

    def mark(self, bitmap: Bitmap) -> None:
        # The slots are distinct, so adding the bits that are still clear sets them. It is much
        # faster than `np.bitwise_or.at`.
        np.add.at(bitmap, self.offsets, self.masks & ~bitmap[self.offsets])


def locate(slot: _Integers) -> tuple[_Integers, _Integers]:
    """The key of a slot's bitmap, and the position of the slot's bit in it."""
    number = slot >> INDEX_BITS
    span_bits = _span_bits(number)
    last_row, last_column = 0xFFFF >> span_bits, (1 << span_bits) - 1
    key = slot | last_row << INDEX_BITS | last_column
    return key, (number & last_row) << span_bits | slot & last_column


def group_by_bitmap(slots: Slots) -> Iterator[SlotGroup]:
    """Group distinct slots by bitmap. A bitmap may come more than once."""
    for first in range(0, slots.size, _SLOTS_AT_ONCE):
        keys, bits = locate(slots[first : first + _SLOTS_AT_ONCE])
        order = np.argsort(keys, kind="stable")
        keys, bits = keys[order], bits[order]
        positions = order + first
        offsets = bits >> 3
        masks = (1 << (bits & 7)).astype(np.uint8)
        for part in run_slices(keys):
            yield SlotGroup(int(keys[part.start]), positions[part], offsets[part], masks[part])


def slots_in(key: int, bitmap: Bitmap, numbers: Slots) -> Slots:
    """The marked slots of those devices, which must belong to the bitmap."""
    span = 1 << _span_bits(key >> INDEX_BITS)
    rows = bitmap.reshape(-1, span // 8)
    row, column = np.unpackbits(rows[numbers % len(rows)], axis=1, bitorder="little").nonzero()
    first_index = (key & INDEX_MASK) + 1 - span
    return np.asarray(numbers[row] << INDEX_BITS | first_index + column)


def block_of(numbers: Slots) -> Slots:
    """A value for each device, which is equal for devices that share their bitmaps."""
    return locate(numbers << INDEX_BITS)[0]


def _span_bits(number: _Integers) -> _Integers:
    """log2 of the indices in a device's bitmaps: 12 below device 16, 8 below 1,024, then 6."""
    bits: _Integers = 12 - 4 * (number >= 16) - 2 * (number >= 1024)
    return bits
