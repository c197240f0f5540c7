"""Checks on the numbers that configure a reporter.

Each refuses NaN, which fails every comparison and so would switch a limit off.
"""

import math
from decimal import Decimal
from numbers import Integral, Real

from hushwave_client.reporter.budget import Budget, as_written
from hushwave_shared import limits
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


def budget(total: object, window: object) -> Budget | None:
    if total is None and window is None:
        return None
    slots = None if window is None else min(count("budget_window", window), limits.MAX_INDEX + 1)
    return Budget(as_written(positive("budget", total)), slots)
