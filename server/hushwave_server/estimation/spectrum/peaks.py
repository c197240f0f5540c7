"""The prominent maxima of a density, and their periods in words."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushwave_shared.arrays import Floats
from hushwave_shared.durations import DAY, HOUR, MINUTE, SECONDS_IN, WEEK
from hushwave_shared.results import Peak

# A seasonal lag of 48 slots alone has 24 harmonics, more than anyone reads.
MAX_PEAKS = 12
# Only this many of the highest maxima are examined, which bounds the time.
_MAX_CANDIDATES = 4 * MAX_PEAKS
# A peak's prominence is its rise above the saddle that leads to higher ground. One with less than
# this share of its height is a ripple, not worth naming however certain it is.
MIN_RELATIVE_PROMINENCE = 0.2
# A prominence below this share of the highest point nearby may be a side lobe of the taper.
_LEAKAGE_SHARE = 0.01
# How far "nearby" reaches, in half-widths of the taper's main lobe.
_LEAKAGE_LOBES = 4
# A label may name any period at which the spectrum is within this share of the prominence from the
# top. A larger share gives rounder labels, which are less exact.
_LABEL_TOLERANCE = 0.15

# The periods that a label prefers, in seconds: a year, a week, half a week, a day's harmonics.
CALENDAR_PERIODS = (365 * DAY, WEEK, WEEK / 2, *(DAY / cycles for cycles in range(1, 13)))
# The shortest period to be written in each unit. Days start at two, so that one reads "24 h".
_UNIT_STARTS = {"d": 2 * DAY, "h": HOUR, "min": MINUTE, "s": 0}


class PeakSearch(NamedTuple):
    """A density on a fine, even grid from 0 to π, and what makes a maximum of it a peak."""

    heights: Floats
    min_prominences: Floats  # the prominence that a peak needs at each point to be more than noise
    min_relative_prominence: float  # the same, as a share of its own height
    lobe_points: int  # a line spreads over this many points to each side


def find_peaks(search: PeakSearch, covariances: Floats, interval_seconds: int | None) -> list[Peak]:
    """The significant peaks, highest first. Without `interval_seconds`, labels are in slots."""
    heights = search.heights
    # Position k of the grid has a period of `full_circle / k` slots.
    full_circle = 2 * (heights.size - 1)
    peaks = []
    for top, prominence in islice(_prominent_maxima(*search), MAX_PEAKS):
        period = full_circle / interpolated_top(heights, top)
        left, right = _nearest_true(heights < heights[top] - _LABEL_TOLERANCE * prominence, top)
        shortest = full_circle / (right - 0.5)
        longest = full_circle / (left + 0.5)
        label = period_label(period, shortest, longest, interval_seconds)
        peaks.append(peak_at(period, label, covariances, interval_seconds))
    return peaks


def peak_at(period: float, label: str, covariances: Floats, interval_seconds: int | None) -> Peak:
    """The peak with a period in slots. Its value is the density of `covariances` there."""
    frequency = 2 * np.pi / period
    cosines = np.cos(frequency * np.arange(covariances.size))
    return Peak(
        frequency=frequency,
        period_slots=period,
        period_seconds=interval_seconds and period * interval_seconds,
        label=label,
        value=(covariances @ cosines - covariances[0] / 2) / np.pi,
    )


def _prominent_maxima(
    heights: Floats, min_prominences: Floats, min_relative_prominence: float, lobe_points: int
) -> Iterator[tuple[int, float]]:
    """Yield the position and prominence of each peak above frequency 0, highest first."""
    # The spectrum is mirrored about π, so a maximum can lie there.
    rising = np.append(np.diff(heights) > 0, False)
    tops = np.flatnonzero(rising[:-1] & ~rising[1:]) + 1
    tops = tops[heights[tops] > min_prominences[tops]]
    for top in tops[np.argsort(-heights[tops], kind="stable")][:_MAX_CANDIDATES].tolist():
        left, right = _nearest_true(heights > heights[top], top)
        left_saddle = heights[left + 1 : top].min()
        right_saddle = heights[top:right].min() if right < heights.size else 0
        prominence = heights[top] - max(left_saddle, right_saddle, 0)
        reach = _LEAKAGE_LOBES * lobe_points
        highest_nearby = heights[max(top - reach, 0) : top + reach].max()
        if prominence > max(
            min_prominences[top],
            min_relative_prominence * heights[top],
            _LEAKAGE_SHARE * highest_nearby,
        ):
            yield top, prominence


def _nearest_true(mask: NDArray[np.bool_], position: int) -> tuple[int, int]:
    """The nearest true position on each side. Where there is none, -1 or the mask's size."""
    positions = np.concatenate([[-1], np.flatnonzero(mask), [mask.size]])
    after = np.searchsorted(positions, position)
    return int(positions[after - 1]), int(positions[after])


def interpolated_top(heights: Floats, top: int) -> float:
    """Where the parabola through a maximum and its two neighbours is highest."""
    if top in (0, heights.size - 1):
        return top
    left_drop = heights[top] - heights[top - 1]
    right_drop = heights[top] - heights[top + 1]
    return float(top + (left_drop - right_drop) / (left_drop + right_drop) / 2)


def period_label(
    period: float, shortest: float, longest: float, interval_seconds: int | None
) -> str:
    """The roundest name for a period that lies between `shortest` and `longest`, all in slots.

    `period_label(47.8, 47, 49, 1800)` is "24 h", and with no interval it is "48 slots".
    """
    if interval_seconds is None:
        return f"{_roundest(period, shortest, longest):g} slots"
    period, shortest, longest = (slots * interval_seconds for slots in (period, shortest, longest))
    calendar_period = min(CALENDAR_PERIODS, key=lambda seconds: abs(1 / seconds - 1 / period))
    if shortest <= calendar_period <= longest:
        period = shortest = longest = calendar_period
    unit = next(unit for unit, start in _UNIT_STARTS.items() if longest >= start)
    size = SECONDS_IN[unit]
    return f"{_roundest(period / size, shortest / size, longest / size):g} {unit}"


def _roundest(value: float, low: float, high: float) -> float:
    """`value` with the fewest decimals, at most two, that keep it between `low` and `high`."""
    roundings = [round(value, digits) for digits in (0, 1, 2)]
    return next((each for each in roundings if low <= each <= high), roundings[-1])
