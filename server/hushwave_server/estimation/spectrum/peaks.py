"""The peaks of the spectrum that noise does not explain, and their periods in words."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushwave_shared.arrays import Floats
from hushwave_shared.results import Peak

# A seasonal lag has a harmonic for every two slots of its period; nobody reads them all.
MOST_PEAKS = 12
# A ripple that rises less than this share of its height is not worth a name, however certain.
_LEAST_RISE = 0.2
# Nor is one below this share of the highest point nearby: it may be the taper's side lobe.
_LEAKAGE = 0.01
_SIDE_LOBES = 4
# A label may round the period as far as the spectrum stays within this share of the peak's rise.
_SUMMIT = 0.15

_MINUTE, _HOUR, _DAY = 60, 3600, 86400
_CALENDAR = (365 * _DAY, 7 * _DAY, 3.5 * _DAY, *(_DAY / cycles for cycles in range(1, 13)))
# (the shortest period that takes the unit, its name, its seconds)
_UNITS = ((2 * _DAY, "d", _DAY), (_HOUR, "h", _HOUR), (_MINUTE, "min", _MINUTE), (0, "s", 1))


class Relief(NamedTuple):
    """A spectrum on a fine grid from 0 to π."""

    heights: Floats
    least_rises: Floats  # what a peak must rise by to be more than noise
    lobe: int  # a line spreads over this many points to each side


def find_peaks(relief: Relief, covariances: Floats, interval_seconds: int | None) -> list[Peak]:
    """The highest first, each with the value there of the density that `covariances` give."""
    heights, lags = relief.heights, np.arange(covariances.size)
    cycle = 2 * (heights.size - 1)  # divided by a place, it gives a period in slots
    peaks = []
    for top, rise in islice(_summits(*relief), MOST_PEAKS):
        period = cycle / _vertex(heights, top)
        left, right = _nearest(heights < heights[top] - _SUMMIT * rise, top)
        shortest, longest = cycle / (right - 0.5), cycle / (left + 0.5)
        peaks.append(
            Peak(
                frequency=2 * np.pi / period,
                period_slots=period,
                period_seconds=interval_seconds and period * interval_seconds,
                label=period_label(period, shortest, longest, interval_seconds),
                value=(covariances @ np.cos(2 * np.pi / period * lags) - covariances[0] / 2)
                / np.pi,
            )
        )
    return sorted(peaks, key=lambda peak: -peak.value)


def _summits(heights: Floats, least_rises: Floats, lobe: int) -> Iterator[tuple[int, float]]:
    """Each clear maximum above frequency 0, with its rise over the saddle to higher ground."""
    # The spectrum is mirrored about π, so a maximum can lie there.
    rising = np.append(np.diff(heights) > 0, False)
    tops = np.flatnonzero(rising[:-1] & ~rising[1:]) + 1
    tops = tops[heights[tops] > least_rises[tops]]
    for top in tops[np.argsort(-heights[tops], kind="stable")][: 4 * MOST_PEAKS].tolist():
        left, right = _nearest(heights > heights[top], top)
        to_right = heights[top:right].min() if right < heights.size else 0
        rise = heights[top] - max(heights[left + 1 : top].min(), to_right, 0)
        nearby = heights[max(top - _SIDE_LOBES * lobe, 0) : top + _SIDE_LOBES * lobe].max()
        if rise > max(least_rises[top], _LEAST_RISE * heights[top], _LEAKAGE * nearby):
            yield top, rise


def _nearest(stops: NDArray[np.bool_], place: int) -> tuple[int, int]:
    """The nearest stop on each side of `place`, or the place just past that end."""
    places = np.concatenate([[-1], np.flatnonzero(stops), [stops.size]])
    after = np.searchsorted(places, place)
    return int(places[after - 1]), int(places[after])


def _vertex(heights: Floats, top: int) -> float:
    """Where the parabola through a maximum and its two neighbours is highest."""
    if top == heights.size - 1:
        return top
    before, after = heights[top] - heights[[top - 1, top + 1]]
    return float(top + (before - after) / (before + after) / 2)


def period_label(
    period: float, shortest: float, longest: float, interval_seconds: int | None
) -> str:
    """The roundest name for a period, in slots, that is only known to lie between two others."""
    if interval_seconds is None:
        return f"{_roundest(period, shortest, longest):g} slots"
    period, shortest, longest = (slots * interval_seconds for slots in (period, shortest, longest))
    natural = min(_CALENDAR, key=lambda seconds: abs(1 / seconds - 1 / period))
    if shortest <= natural <= longest:
        period = shortest = longest = natural
    unit, size = next((unit, size) for least, unit, size in _UNITS if longest >= least)
    return f"{_roundest(period / size, shortest / size, longest / size):g} {unit}"


def _roundest(value: float, low: float, high: float) -> float:
    roundings = [round(value, digits) for digits in (0, 1, 2)]
    return next((each for each in roundings if low <= each <= high), roundings[-1])
