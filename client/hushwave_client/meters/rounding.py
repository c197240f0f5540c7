"""Remove the error that binary arithmetic adds to decimal readings."""

import numpy as np
from numpy.typing import NDArray

from hushwave_shared.limits import MAX_MAGNITUDE

_ROWS_AT_ONCE = 2**16  # keeps the temporary arrays small


def round_off_float_error(
    results: NDArray[np.float64], operands: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Round `results`, in place, to the 14th significant digit of `operands`, and return them.

    A register that goes from 1000.1 to 1000.3 then rises by 0.2, not by 0.1999999999999318.
    """
    for first in range(0, len(results), _ROWS_AT_ONCE):
        part = slice(first, first + _ROWS_AT_ONCE)
        digits = np.floor(np.log10(np.maximum(np.abs(operands[part]), 1 / MAX_MAGNITUDE)))
        scale = 10 ** (13 - digits)
        results[part] = np.rint(results[part] * scale) / scale
    return results
