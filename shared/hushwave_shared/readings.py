"""Turn whatever holds readings into floats, without ever quoting one in an error."""

import math
import sys
from contextlib import suppress
from types import NoneType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hushwave_shared.errors import InvalidInput

_PLAIN = (float, int, np.number, NoneType)
# `float` would convert these, but they are not real numbers.
_NOT_REAL = (str, bytes, np.complexfloating)


def as_readings(readings: object) -> NDArray[np.float64]:
    """Keep the shape. None, pandas' NA and masked values become NaN, which means missing."""
    # numpy's own errors quote the value, so they must not even become the context of ours.
    with suppress(TypeError, ValueError, OverflowError), np.errstate(all="ignore"):
        return _floats(readings)
    raise InvalidInput(
        "readings", "must be real numbers in rows of equal length, with None or NaN where missing"
    )


def _floats(readings: object) -> NDArray[np.float64]:
    if isinstance(readings, list | tuple) and not _are_all_plain(readings):
        # numpy would drop the masks of a list's rows, and so take what they hide for readings.
        readings = [each if isinstance(each, _PLAIN) else _floats(each) for each in readings]
    array = np.asarray(readings)
    if array.dtype.kind == "O":
        array = _floats_of_objects(array)
    if array.dtype.kind not in "fiub":
        raise TypeError
    floats = array.astype(np.float64, copy=False)
    if isinstance(readings, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(readings), np.nan, floats)
    return floats


def _are_all_plain(readings: list[object] | tuple[object, ...]) -> bool:
    return all(issubclass(kind, _PLAIN) for kind in set(map(type, readings)))


def _floats_of_objects(array: NDArray[Any]) -> NDArray[np.float64]:
    objects = array.ravel().tolist()
    if any(issubclass(kind, _NOT_REAL) for kind in set(map(type, objects))):
        raise TypeError
    # Look pandas up rather than import it: it is optional, and loaded already if an NA is here.
    pandas_na = getattr(sys.modules.get("pandas"), "NA", None)
    missing = {NoneType, type(pandas_na), type(np.ma.masked)}
    floats = [math.nan if type(each) in missing else float(each) for each in objects]
    return np.array(floats).reshape(array.shape)
