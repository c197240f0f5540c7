"""Turn whatever holds readings into floats, without ever quoting one in an error."""

from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from hushwave_shared.errors import InvalidInput


def as_readings(readings: object) -> NDArray[np.float64]:
    """Keep the shape. None and masked values become NaN, which means missing."""
    # numpy's own errors quote the value, so they must not even become the context of ours.
    with suppress(TypeError, ValueError, OverflowError), np.errstate(all="ignore"):
        array = np.asarray(readings)
        if array.dtype.kind in "fiub" or _holds_only_numbers(array):
            floats = array.astype(np.float64, copy=False)
            if isinstance(readings, np.ma.MaskedArray):
                return np.where(np.ma.getmaskarray(readings), np.nan, floats)
            return floats
    raise InvalidInput(
        "readings", "must be real numbers in rows of equal length, with None or NaN where missing"
    )


def _holds_only_numbers(array: NDArray[np.generic]) -> bool:
    return array.dtype.kind == "O" and not any(isinstance(each, str | bytes) for each in array.flat)
