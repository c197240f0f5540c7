"""Which cycles to name: those that neither privacy noise nor the chance of one history explains."""

import math

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.special import fdtri, ndtri

from hushwave_server.estimation.spectrum.fourier import TAPER_ENERGY
from hushwave_server.estimation.spectrum.long_periods import AVERAGED_SHARE, other_period
from hushwave_server.estimation.spectrum.measured import MeasuredCorrelation
from hushwave_server.estimation.spectrum.peaks import (
    CALENDAR_PERIODS,
    MAX_PEAKS,
    MIN_RELATIVE_PROMINENCE,
    PeakSearch,
    find_peaks,
    peak_at,
    period_label,
)
from hushwave_server.estimation.spectrum.reduced import ReducedDensity, lobe_points
from hushwave_server.estimation.uncertainty.jackknife import critical_value
from hushwave_shared.arrays import Floats
from hushwave_shared.durations import DAY, WEEK
from hushwave_shared.results import Peak

# The chance that noise alone makes a peak, at any of about `cutoff` independent frequencies.
_FALSE_PEAK_RATE = 0.005
# The calendar's periods are known in advance, so they need no correction for a search. This is the
# chance of a false peak at a day, at a week, and at all of the other such periods together.
_FALSE_CALENDAR_RATE = 0.002
# A maximum counts as at such a period within this share of the taper's main lobe.
_CALENDAR_TOLERANCE = 0.2

# The cycles that are also sought among the lags, where the cutoff spans too few of their periods
# for the taper to part them from frequency 0.
_LONG_PERIODS = (DAY, WEEK, 365 * DAY)
_RESOLVED_PERIODS = 4
# Up to this many of those periods in the lags, a peak is too broad to vouch for its label.
_BROAD_PERIODS = 8
# A period measured among the lags is good to about this share.
_PERIOD_PRECISION = 0.015
# A history must hold this many periods to show that one repeats.
_LEAST_PERIODS_SEEN = 3
# A smaller rise in the correlation is not worth naming, however certain it is.
_LEAST_RISE = 0.005
# The correlation at the period may fall short of the highest nearby by this share of the rise.
# More means that the cycle has another period.
_OFF_PERIOD_SHARE = 0.05

# Gaps too short for an epoch to report as regular give a cycle harmonics of up to this share of it.
# A sine that misses an eighth of each period gave 0.08 at its worst phase.
_UNSEEN_GAP_SHARE = 0.1
# What centring leaves of a slow drift makes a maximum at a period longer than the lags reach.
_LEAST_PERIODS_IN_LAGS = 0.9


def name_cycles(
    measured: MeasuredCorrelation,
    reduced: ReducedDensity,
    interval_seconds: int | None,
    seek_long: bool,
) -> list[Peak]:
    """The significant peaks, highest first. `seek_long` adds cycles too long to make a maximum."""
    covariances = measured.dependence.variance * reduced.correlation
    search = _peak_search(measured, reduced, interval_seconds)
    peaks = find_peaks(search, covariances, interval_seconds)
    if measured.dependence.epoch_slots:
        strict = search._replace(min_relative_prominence=_beyond_shared_chance(measured, reduced))
        sure = find_peaks(strict, covariances, interval_seconds)
        # One week of homes fails that test, so a day and its harmonics are spared it.
        daily = _daily_cycle(peaks, search, interval_seconds)
        peaks = [peak for peak in peaks if peak in sure or peak in daily]
    if not measured.dependence.grouped_by_time:
        # No error bar tells a cycle from one or two swings of what the devices share.
        longest = measured.dependence.history_slots / _LEAST_PERIODS_SEEN
        peaks = [peak for peak in peaks if peak.period_slots <= longest]
    if seek_long and interval_seconds:
        for period in (seconds / interval_seconds for seconds in _LONG_PERIODS):
            if _recurs_at(measured, period):
                label = period_label(period, period, period, interval_seconds)
                # A maximum this near is the same cycle, displaced by the slope that it sits on.
                peaks = [peak for peak in peaks if not 2 / 3 < peak.period_slots / period < 3 / 2]
                peaks.append(peak_at(period, label, covariances, interval_seconds))
    if interval_seconds:
        peaks = [_relabelled(peak, measured, covariances, interval_seconds) for peak in peaks]
    peaks = [peak for peak in peaks if peak.value > 0]
    return sorted(peaks, key=lambda peak: -peak.value)[:MAX_PEAKS]


def _relabelled(
    peak: Peak, measured: MeasuredCorrelation, covariances: Floats, interval_seconds: int
) -> Peak:
    """The peak at its own period, if it is called a day, a week or a year and surely is not."""
    for expected in (seconds / interval_seconds for seconds in _LONG_PERIODS):
        if (
            measured.last_lag < _BROAD_PERIODS * expected
            and peak.label == period_label(expected, expected, expected, interval_seconds)
            and (period := other_period(measured, expected))
        ):
            shortest, longest = period * (1 - _PERIOD_PRECISION), period * (1 + _PERIOD_PRECISION)
            label = period_label(period, shortest, longest, interval_seconds)
            return peak_at(period, label, covariances, interval_seconds)
    return peak


def _peak_search(
    measured: MeasuredCorrelation, reduced: ReducedDensity, interval_seconds: int | None
) -> PeakSearch:
    """The prominence that a peak needs at each frequency."""
    dependence, points, lobe = (
        measured.dependence,
        reduced.heights.size,
        lobe_points(reduced.cutoff),
    )
    # Bonferroni's correction, for seeking peaks at every frequency.
    searched_chance = _FALSE_PEAK_RATE / (reduced.cutoff + 1)
    chances = np.full(points, searched_chance)
    if interval_seconds:
        for seconds in CALENDAR_PERIODS:
            position = 2 * (points - 1) * interval_seconds / seconds
            near = np.abs(np.arange(points) - position) <= _CALENDAR_TOLERANCE * lobe
            chance = _FALSE_CALENDAR_RATE / (1 if seconds in (DAY, WEEK) else len(CALENDAR_PERIODS))
            chances[near] = np.maximum(chances[near], chance)

    # Whole degrees of freedom are near enough, and leave few quantiles to compute.
    degrees = np.broadcast_to(np.maximum(np.floor(reduced.peak_degrees_of_freedom), 1), points)
    quantiles = np.empty(points)
    for chance in np.unique(chances):
        quantiles[chances == chance] = critical_value(degrees[chances == chance], 1 - 2 * chance)
    # The tapered density of one history is its mean times a χ² with these degrees of freedom, over
    # them. However many devices share a signal, they still show only one history of it.
    history_degrees = 2 * dependence.history_slots / (TAPER_ENERGY * (reduced.cutoff + 1))
    spread = math.sqrt(2 / max(history_degrees, 1))
    standard_errors = np.sqrt(reduced.peak_variance + measured.gap_variance(reduced.cutoff))

    relative = MIN_RELATIVE_PROMINENCE
    if not dependence.grouped_by_time or dependence.epoch_slots:
        # The errors miss what devices share, so assume that they share everything.
        excess = spread * float(_skewed(np.asarray(-ndtri(searched_chance)), spread))
        relative = max(excess / (1 + excess), relative)
    prominences = _skewed(quantiles, spread) * standard_errors
    if dependence.epoch_slots:
        prominences = np.maximum(prominences, _epoch_artefacts(reduced.heights, measured.last_lag))
    return PeakSearch(reduced.heights, prominences, relative, lobe)


def _beyond_shared_chance(measured: MeasuredCorrelation, reduced: ReducedDensity) -> float:
    """The relative prominence that a random signal shared by all devices hardly ever reaches.

    A saddle is as much chance as its peak, so the ratio of their heights is Fisher's F.
    """
    dependence, lags = measured.dependence, reduced.cutoff + 1
    assert dependence.epoch_slots
    # No pair of readings spans two epochs, so the last lag has only this share of the history.
    paired_share = 1 - reduced.cutoff / dependence.epoch_slots
    degrees = np.clip(2 * dependence.history_slots * paired_share / (TAPER_ENERGY * lags), 1, 1e6)
    return float(1 - fdtri(degrees, degrees, _FALSE_PEAK_RATE / lags))


def _daily_cycle(peaks: list[Peak], search: PeakSearch, interval_seconds: int | None) -> list[Peak]:
    """The peaks at a day and at its harmonics, or none unless there is one at a day."""
    if not interval_seconds:
        return []
    day_points = 2 * (search.heights.size - 1) * interval_seconds / DAY
    tolerance = _CALENDAR_TOLERANCE * search.lobe_points / day_points
    per_day = [DAY / interval_seconds / peak.period_slots for peak in peaks]
    if not any(abs(cycles - 1) <= tolerance for cycles in per_day):
        return []
    return [p for p, n in zip(peaks, per_day, strict=True) if abs(n - round(n)) <= tolerance]


def _epoch_artefacts(heights: Floats, last_lag: int) -> Floats:
    """The prominence that the statistic of epochs can have at each frequency without a cycle."""
    is_top = (heights[1:-1] > heights[:-2]) & (heights[1:-1] >= heights[2:])
    harmonics = _UNSEEN_GAP_SHARE * heights[1:-1][is_top].max(initial=0)
    periods_in_lags = np.linspace(0, last_lag / 2, heights.size)
    return np.where(periods_in_lags < _LEAST_PERIODS_IN_LAGS, np.inf, harmonics)


def _skewed(quantile: Floats, spread: float) -> Floats:
    """A normal quantile, moved to that of a χ² whose deviation is `spread` times its mean.

    Both are in standard deviations from the mean. This is Wilson and Hilferty's cube, expanded.
    """
    root = quantile - spread / 3
    return np.asarray(root + spread * root**2 / 3 + spread**2 * root**3 / 27)


def _recurs_at(measured: MeasuredCorrelation, period: float) -> bool:
    """Whether the correlation rises again to a top at the lag `period`, which is in slots.

    Drift, weather and devices' levels give a correlation that only falls, with no such top.
    """
    dependence = measured.dependence
    width = round(AVERAGED_SHARE * period)
    last_lag = measured.last_lag - width // 2
    if not (
        width
        and period <= last_lag < _RESOLVED_PERIODS * period
        and dependence.grouped_by_time
        and dependence.history_slots >= _LEAST_PERIODS_SEEN * period
    ):
        return False
    rows = np.vstack([measured.correlation.value, measured.correlation.errors])
    averaged = uniform_filter1d(rows, width)[:, : last_lag + 1]

    def between(start: float, stop: float) -> slice:
        return slice(round(start * period), min(round(stop * period), last_lag) + 1)

    lags, trough, next_trough = np.arange(last_lag + 1), between(0.5, 0.75), between(1.25, 1.5)
    if lags[next_trough].size > width // 2:
        # Weather that lasts for days can hide the rise, so level the troughs on either side of it.
        falls = averaged[:, trough].mean(axis=1) - averaged[:, next_trough].mean(axis=1)
        if falls[0] > 0:
            averaged += np.outer(falls, lags) / (lags[next_trough].mean() - lags[trough].mean())
    averaged -= averaged[:, trough].mean(axis=1, keepdims=True)
    top, nearby = averaged[:, round(period)], averaged[:, between(0.7, 1.3)]
    rise, *rise_errors = top
    shortfall, *shortfall_errors = nearby[:, nearby[0].argmax()] - top
    # An error in the readings' variance scales the rise, and cannot make one. Depending on the
    # kernel, it is in the errors of the correlation or of the covariance, so the smaller counts.
    of_covariance = rise_errors + rise * dependence.variance_errors / dependence.variance
    standard_error = min(math.hypot(*rise_errors), math.hypot(*of_covariance))
    critical = critical_value(dependence.degrees_of_freedom, 1 - 2 * _FALSE_CALENDAR_RATE)
    return bool(
        rise > max(critical * standard_error, _LEAST_RISE)
        # A shorter cycle that fits into the period has a top in the middle too.
        and averaged[0, between(0.45, 0.7)].max() < rise / 2
        # A cycle's correlation is high near lag 0 too. Without that, the rise is a slower cycle's.
        and averaged[0, width] > 0
        and shortfall <= _OFF_PERIOD_SHARE * rise + 2 * math.hypot(*shortfall_errors)
    )
