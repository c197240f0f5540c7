"""Checks on the numbers that configure a reporter.

Each refuses NaN, which fails every comparison and so would switch a limit off.
"""

import math
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction
from numbers import Integral, Real

import numpy as np

from hushwave_client.reporter.budget import as_written
from hushwave_shared.durations import parse_duration
from hushwave_shared.errors import InvalidInput


def positive(field: str, value: object) -> float:
    is_flag = isinstance(value, bool)
    if isinstance(value, Real | Decimal) and not is_flag and 0 < float(value) < math.inf:
        return float(value)
    raise InvalidInput(field, "must be a positive, finite number")


def count(field: str, value: object) -> int:
    is_flag = isinstance(value, bool)
    if isinstance(value, Integral) and not is_flag and int(value) > 0:
        return int(value)
    raise InvalidInput(field, "must be a positive whole number")


def seconds(field: str, value: object) -> float:
    if isinstance(value, Real) and float(value) >= 0:
        return float(value)
    raise InvalidInput(field, "must be a number of seconds, from 0")


def budget(total: object, window: object) -> Fraction | None:
    return None if total is None and window is None else as_written(positive("budget", total))


def length(field: str, value: object) -> timedelta | int | None:
    """A duration, or a number of slots. Which of them is right depends on the stream."""
    if value is None:
        return None
    with suppress(ValueError, OverflowError):
        if isinstance(value, np.timedelta64):
            value = value.astype("m8[us]").item() or timedelta()
        elif isinstance(value, str):
            is_count = value.strip().isdecimal()
            value = int(value) if is_count else timedelta(seconds=parse_duration(value))
        if not isinstance(value, timedelta):
            return count(field, value)
        if value > timedelta():
            return value
    raise InvalidInput(
        field,
        'must be a duration, such as "24h", or for a stream without a clock a number of slots',
    )
