"""The peaks of the spectrum that noise does not explain, and their periods in words."""

from collections.abc import Iterator

import numpy as np
from scipy.fft import next_fast_len

from hushwave_server.estimation.jackknife import USUAL_LEVEL, critical_value
from hushwave_server.estimation.lagged import Floats
from hushwave_server.estimation.spectrum.fourier import density
from hushwave_server.estimation.spectrum.noise import Noisy
from hushwave_shared.results import Peak

MOST_PEAKS = 24
# Ripples that rise less than this share of their height are not worth a name, however certain.
_LEAST_RISE = 0.2
# Nor are those below this share of the highest point nearby: they may be the taper's side lobes.
_LEAKAGE = 0.01
# A label may round the period as far as the spectrum stays within this share of the peak's rise.
_SUMMIT = 0.08

_MINUTE, _HOUR, _DAY = 60, 3600, 86400
_CALENDAR = [365 * _DAY, 7 * _DAY, 3.5 * _DAY, *(_DAY / cycles for cycles in range(1, 13))]
# (least period, unit, its seconds)
_UNITS = ((2 * _DAY, "d", _DAY), (_HOUR, "h", _HOUR), (_MINUTE, "min", _MINUTE), (0, "s", 1))


def find_peaks(
    correlation: Noisy, doubt: float, variance: float, freedom: float, interval_seconds: int | None
) -> list[Peak]:
    """The highest first. `doubt` is a variance of the reduced spectrum that the errors leave out."""
    lags = correlation.errors.shape[1]
    points = next_fast_len(max(3 * lags, 256), real=True) + 1
    frequencies = np.linspace(0, np.pi, points)
    heights = density(correlation.value, points)
    summits = list(_summits(heights, side_lobes=12 * points // lags))
    if not summits:
        return []
    errors = density(correlation.errors, points)
    # A peak could have arisen at any of about `lags` independent frequencies.
    critical = critical_value(freedom, 1 - (1 - USUAL_LEVEL) / lags)
    peaks: list[Peak] = []
    for top, saddle in summits:
        rise, rise_errors = heights[top] - heights[saddle], errors[:, top] - errors[:, saddle]
        if rise > critical * np.sqrt(rise_errors @ rise_errors + doubt) and len(peaks) < MOST_PEAKS:
            period = 2 * np.pi / (frequencies[1] * _vertex(heights, top))
            left, right = _extent(heights, top, heights < heights[top] - _SUMMIT * rise)
            shortest, longest = 2 * np.pi / (frequencies[1] * np.array([right - 0.5, left + 0.5]))
            peaks.append(
                Peak(
                    frequency=2 * np.pi / period,
                    period_slots=period,
                    period_seconds=interval_seconds and period * interval_seconds,
                    label=period_label(period, shortest, longest, interval_seconds),
                    value=heights[top] * variance,
                )
            )
    return peaks


def _summits(heights: Floats, side_lobes: int) -> Iterator[tuple[int, int]]:
    """Each clear maximum above frequency 0, highest first, with the saddle that it rises from."""
    # The spectrum is mirrored about π, so a maximum can lie there.
    rising = np.append(np.diff(heights) > 0, False)
    tops = np.flatnonzero(rising[:-1] & ~rising[1:]) + 1
    for top in tops[np.argsort(-heights[tops], kind="stable")][: 3 * MOST_PEAKS].tolist():
        left, right = _extent(heights, top, heights > heights[top])
        saddle = left + 1 + int(heights[left + 1 : top].argmin())
        if right < heights.size:
            saddle = max(saddle, top + int(heights[top:right].argmin()), key=heights.item)
        nearby = heights[max(top - side_lobes, 0) : top + side_lobes].max()
        rise = heights[top] - max(heights[saddle], 0)
        if rise > max(_LEAST_RISE * heights[top], _LEAKAGE * nearby):
            yield top, saddle


def _extent(heights: Floats, top: int, stops: np.typing.NDArray[np.bool_]) -> tuple[int, int]:
    """The nearest stop on each side of `top`, or the place just past that end."""
    places = np.concatenate([[-1], np.flatnonzero(stops), [heights.size]])
    after = np.searchsorted(places, top)
    return int(places[after - 1]), int(places[after])


def _vertex(heights: Floats, top: int) -> float:
    """Where the parabola through a maximum and its two neighbours is highest."""
    if top == heights.size - 1:
        return top
    before, middle, after = heights[top - 1 : top + 2]
    return float(top + (before - after) / (2 * (before - 2 * middle + after)))


def period_label(
    period: float, shortest: float, longest: float, interval_seconds: int | None
) -> str:
    """The roundest name for a period, in slots, that is only known to lie between two others."""
    unit, size = "slots", 1.0
    roundest: list[float] = []
    if interval_seconds:
        seconds = period * interval_seconds
        natural = min(_CALENDAR, key=lambda cycle: abs(1 / cycle - 1 / seconds))
        if shortest <= natural / interval_seconds <= longest:
            seconds, period = natural, natural / interval_seconds
        _, unit, unit_seconds = next(each for each in _UNITS if seconds >= 0.98 * each[0])
        size = unit_seconds / interval_seconds
    roundest = [round(period / size, digits) for digits in (0, 1, 2)]
    count = next((each for each in roundest if shortest <= each * size <= longest), roundest[-1])
    return f"{count:g} {unit}"
