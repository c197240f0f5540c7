"""Codes as digits, with as many digits to a byte as fit. docs/storage.md gives the bytes.

Codes come in *groups*. A group has a *plane* of bytes for each digit: that digit of all its codes.
The lowest place of a plane's bytes has the first codes, the next place the next ones, and so on.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushwave_server.reports.codes import Codes, Coding

GROUP = 128
_PLACES_IN_A_BYTE = {2: 8, 3: 5, 4: 4, 16: 2, 256: 1}  # by base

Bytes = NDArray[np.uint8]


class _Plane(NamedTuple):
    shift: int  # the digit's lowest bit in a code
    base: int
    columns: slice  # of a group's bytes


class Planes:
    """Converts between codes and a row of bytes for each group of them.

    Unless the codes have gaps, no value is spent on a slot without a report.
    """

    def __init__(self, coding: Coding, has_gaps: bool) -> None:
        self.least, self.dtype = int(not has_gaps), coding.dtype
        self._largest = 2**coding.bits - 1
        self._planes: list[_Plane] = []
        self.group_bytes = 0
        # Digits run across the whole code, unless z2 alone takes less room than its low bits.
        fields = [(0, 2**coding.bits)]
        if (z2_values := coding.z2_values + has_gaps) == 3 or 2 * z2_values <= 2**coding.low_bits:
            fields = [(0, z2_values), (coding.low_bits, coding.z1_values)]
        for shift, base in (digit for field in fields for digit in _digits(*field)):
            stop = self.group_bytes + -(-GROUP // _PLACES_IN_A_BYTE[base])
            self._planes.append(_Plane(shift, base, slice(self.group_bytes, stop)))
            self.group_bytes = stop

    def pack(self, codes: Codes) -> Bytes:
        """For a flat array of whole groups."""
        codes = (codes - self.least).reshape(-1, GROUP)
        groups = np.empty((len(codes), self.group_bytes), dtype=np.uint8)
        for shift, base, columns in self._planes:
            places, size = _PLACES_IN_A_BYTE[base], columns.stop - columns.start
            digits = np.zeros((len(codes), places * size), dtype=np.uint8)
            digits[:, :GROUP] = codes >> shift
            digits &= 2 ** (base - 1).bit_length() - 1
            *lower, packed = _swap_axes(digits.reshape(-1, places, size))
            for digit in reversed(lower):
                packed *= base
                packed += digit
            groups[:, columns] = packed
        return groups

    def unpack(self, groups: Bytes) -> Codes:
        codes: Codes = _digits_in(groups, self._planes[-1])
        for higher, plane in pairwise(reversed(self._planes)):
            # From the highest digit down, in the narrowest type that holds those so far.
            codes = codes.astype(np.min_scalar_type(self._largest >> plane.shift), copy=False)
            codes *= 2 ** (higher.shift - plane.shift)
            codes |= _digits_in(groups, plane)
        codes = codes.astype(self.dtype, copy=False)
        codes += self.least
        return codes


def _digits_in(groups: Bytes, plane: _Plane) -> Bytes:
    packed, base = groups[:, plane.columns], plane.base
    if base == 256:
        return packed.flatten()
    digits = np.empty((_PLACES_IN_A_BYTE[base], *packed.shape), dtype=np.uint8)
    digits[0] = packed
    for digit, higher in pairwise(digits):
        np.floor_divide(digit, base, out=higher)
        digit -= higher * base
    return _swap_axes(digits).reshape(-1, len(digits) * packed.shape[1])[:, :GROUP].ravel()


def _digits(shift: int, values: int) -> Iterator[tuple[int, int]]:
    """The lowest bit and the base of each digit of a field that has this many values."""
    while values > 1:
        bits = max(each for each in (1, 2, 4, 8) if each <= (values - 1).bit_length())
        yield shift, 3 if values == 3 else 2**bits
        shift, values = shift + bits, -(-values // 2**bits)


def _swap_axes(array: Bytes) -> Bytes:
    """A copy with the first two of three axes swapped. The third moves whole, which is quicker."""
    return array.view(f"V{array.shape[2]}").swapaxes(0, 1).copy().view(np.uint8)
