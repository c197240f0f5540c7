"""Slots as integers, and sets of them as pages of bits.

A slot is a device's number followed by 42 bits of index. A page is 65,536 slots: a block of
devices by a span of indices, named by its last slot. The first devices get few rows and long
spans, and later ones many rows and short spans, so that both one long series and one step of a
large fleet touch few pages.
"""

from collections.abc import Iterator
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from hushwave_shared.arrays import run_slices

Slots = NDArray[np.int64]
Page = NDArray[np.uint8]

INDEX_BITS = 42
INDEX_MASK = 2**INDEX_BITS - 1
PAGE_BYTES = 2**13

# Bounds the temporaries of a long call.
_SLOTS_AT_ONCE = 2**17

_Integers = TypeVar("_Integers", int, Slots)


class Share(NamedTuple):
    """Those of some slots that lie in one page."""

    page: int
    members: NDArray[np.intp]  # their places among the slots
    bytes: NDArray[np.int64]
    masks: NDArray[np.uint8]

    def read(self, page: Page) -> NDArray[np.bool_]:
        return (page[self.bytes] & self.masks).astype(np.bool_)

    def mark(self, page: Page) -> None:
        # The slots are distinct, so adding the missing bits sets them, far faster than `or.at`.
        np.add.at(page, self.bytes, self.masks & ~page[self.bytes])


def locate(slot: _Integers) -> tuple[_Integers, _Integers]:
    """The page of a slot, and the slot's bit in it."""
    number = slot >> INDEX_BITS
    span_bits = _span_bits(number)
    last_row, last_column = 0xFFFF >> span_bits, (1 << span_bits) - 1
    page = slot | last_row << INDEX_BITS | last_column
    return page, (number & last_row) << span_bits | slot & last_column


def shares(slots: Slots) -> Iterator[Share]:
    """Group distinct slots by page. A page may come more than once."""
    for first in range(0, slots.size, _SLOTS_AT_ONCE):
        pages, bits = locate(slots[first : first + _SLOTS_AT_ONCE])
        order = np.argsort(pages, kind="stable")
        pages, bits, members = pages[order], bits[order], order + first
        places, masks = bits >> 3, (1 << (bits & 7)).astype(np.uint8)
        for part in run_slices(pages):
            yield Share(int(pages[part.start]), members[part], places[part], masks[part])


def slots_in(name: int, page: Page, numbers: Slots) -> Slots:
    """The marked slots of those devices, which must belong to the page."""
    span = 1 << _span_bits(name >> INDEX_BITS)
    rows = page.reshape(-1, span // 8)
    row, column = np.unpackbits(rows[numbers % len(rows)], axis=1, bitorder="little").nonzero()
    first_index = (name & INDEX_MASK) + 1 - span
    return np.asarray(numbers[row] << INDEX_BITS | first_index + column)


def block_of(numbers: Slots) -> Slots:
    """The same value for devices that share their pages."""
    return locate(numbers << INDEX_BITS)[0]


def _span_bits(number: _Integers) -> _Integers:
    bits: _Integers = 12 - 4 * (number >= 16) - 2 * (number >= 1024)
    return bits
