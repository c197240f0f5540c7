"""A report as one unsigned integer: z1 in the high half, z2 in the low half, and 0 for none."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hushwave_shared.kernels import Mechanism
from hushwave_shared.kernels.base import Steps

Codes = NDArray[np.unsignedinteger[Any]]


class Coding:
    """Converts between a kernel's reports, in whole steps of its axes, and their codes.

    With one-byte steps that start at 0, z1 = 3 and z2 = 0 have the code 0x0301.
    """

    def __init__(self, mechanism: Mechanism) -> None:
        self._z1, self._z2 = mechanism.z1, mechanism.z2
        self.half_bits = 8 * mechanism.step_type.itemsize
        self.dtype: np.dtype[Any] = np.dtype(f"<u{2 * mechanism.step_type.itemsize}")

    def pack(self, z1: Steps, z2: Steps) -> Codes:
        """Steps beyond the kernel's ends are clamped. z2 counts from 1, so no code is 0."""
        high = z1.clip(self._z1.lowest, self._z1.highest).astype(np.int32) - self._z1.lowest
        low = z2.clip(self._z2.lowest, self._z2.highest).astype(np.int32) + (1 - self._z2.lowest)
        codes: Codes = high.astype(self.dtype) << self.half_bits | low.astype(self.dtype)
        return codes

    def unpack(self, codes: Codes) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """(z1, z2) in steps. Where there is no report, z2 is one below its lowest."""
        z1 = (codes >> self.half_bits).astype(np.int32) + self._z1.lowest
        z2 = (codes & (2**self.half_bits - 1)).astype(np.int32) + (self._z2.lowest - 1)
        return z1, z2
