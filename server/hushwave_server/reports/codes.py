"""A report as one unsigned integer of as few bits as its kernel needs, with 0 for none."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hushwave_shared.arrays import Integers
from hushwave_shared.kernels import Axis, Mechanism
from hushwave_shared.kernels.base import Steps

Codes = NDArray[np.unsignedinteger[Any]]


class Coding:
    """Converts between a kernel's reports, in whole steps of its axes, and their codes.

    The high bits are z1's steps above its lowest, and the `low_bits` are z2's, plus one. If both
    start at 0 and z2 has three values, z1 = 5 and z2 = 1 have the code 0b101_10.
    """

    def __init__(self, mechanism: Mechanism) -> None:
        self._z1, self._z2 = z1, z2 = mechanism.z1, mechanism.z2
        self.z1_values, self.z2_values = (axis.highest - axis.lowest + 1 for axis in (z1, z2))
        self.low_bits = self.z2_values.bit_length()
        self.low_mask = 2**self.low_bits - 1
        self.bits = (self.z1_values - 1).bit_length() + self.low_bits
        self.dtype: np.dtype[Any] = np.min_scalar_type(2**self.bits - 1)

    def pack(self, z1: Steps, z2: Steps) -> Codes:
        """Steps beyond the kernel's ends are clamped."""
        high, low = self._above_lowest(z1, self._z1), self._above_lowest(z2, self._z2)
        return np.asarray(high << self.low_bits | low + 1, self.dtype)

    def unpack(self, codes: Codes) -> tuple[Integers, Integers]:
        """(z1, z2) in steps. Where there is no report, z2 is one below its lowest."""
        z1 = (codes >> self.low_bits).astype(np.int64) + self._z1.lowest
        z2 = (codes & self.low_mask).astype(np.int64) + (self._z2.lowest - 1)
        return z1, z2

    def _above_lowest(self, steps: Steps, axis: Axis) -> Codes:
        # Negative steps wrap around in the unsigned type, and their difference wraps back.
        lowest = np.array(axis.lowest).astype(self.dtype)
        above: Codes = steps.clip(axis.lowest, axis.highest).astype(self.dtype) - lowest
        return above
