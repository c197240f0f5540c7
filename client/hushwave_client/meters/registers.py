"""Cumulative registers: each interval's use is the rise from its start to its end."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushwave_client.meters.rounding import round_off_float_error
from hushwave_client.meters.spacing import is_about
from hushwave_shared.arrays import Floats

# The thresholds of `looks_like_register`. Looser ones would suspect more ordinary signals, and
# stricter ones would let more registers pass for use.
_SAMPLES_EXAMINED = 100_000
_FEWEST_RISES = 10
_RISES_PER_FALL = 100
# A register soon stands many times higher than its usual rise. A signal that trends does not.
_LEVEL_IN_RISES = 20
# With this share of equal rises, the values are taken for a plain ramp.
_EQUAL_RISES_OF_RAMP = 0.6


class RegisterRises(NamedTuple):
    """One entry for each sample but the last, about the interval from it to the next."""

    rises: Floats  # a column for each register; NaN where the use is unknown
    falls: NDArray[np.bool_]  # a register went down
    gaps: NDArray[np.bool_]  # the next sample is not one step later


def register_rises(
    when: NDArray[Any], values: Floats, same_device: NDArray[np.bool_], step: np.timedelta64 | None
) -> RegisterRises:
    """The use in each interval, in the registers' own unit.

    `values` has a row for each sample, a column for each register, and no NaN. `when` holds times
    about `step` apart or, if `step` is None, indices of slots. Use across a gap, a reset or a
    dropout belongs to no one slot, so it is NaN: 10, 12, 0, 1 gives 2, NaN, 1. Entries where
    `same_device` is false mean nothing.
    """
    rises = round_off_float_error(np.diff(values, axis=0), values[1:])
    falls = same_device & (rises < 0).any(axis=1)
    spans = np.diff(when)
    gaps = same_device & (spans != 1 if step is None else ~is_about(spans, step))
    is_unknown = gaps | falls
    if falls.any():
        for column in rises.T:
            is_unknown |= _dropouts(np.where(same_device, column, np.nan))
    rises[is_unknown] = np.nan
    return RegisterRises(rises, falls, gaps)


def looks_like_register(values: Floats, same_device: NDArray[np.bool_]) -> bool:
    """Whether the values hardly ever fall, rise unevenly, and stand far above their rises."""
    values = values[:_SAMPLES_EXAMINED]
    changes = np.diff(values)[same_device[: values.size - 1]]
    rises = changes[changes > 0]
    fall_count = int(np.count_nonzero(changes < 0))
    return bool(
        rises.size >= max(_FEWEST_RISES, _RISES_PER_FALL * fall_count)
        and np.isclose(changes, np.median(rises)).mean() < _EQUAL_RISES_OF_RAMP
        and np.nanmax(values) > _LEVEL_IN_RISES * np.median(rises)
    )


def _dropouts(rises: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Mark the intervals from a fall to the leap that undoes it.

    In 500, 0, 0, 503 the register was not reset. It failed to be read, and the leap is not use.
    """
    (moves,) = rises.nonzero()
    fall, leap = moves[:-1], moves[1:]
    is_undone = (rises[fall] < 0) & (rises[leap] >= -rises[fall])
    edges = np.zeros(rises.size + 1, np.int8)
    edges[fall[is_undone]] += 1
    edges[leap[is_undone] + 1] -= 1
    return edges.cumsum()[:-1] > 0
