"""The spectral density and its pointwise confidence band. docs/spectrum.md gives the method.

The work is done on the density of the autocorrelation, which the paper calls the reduced density
(equation 8). Only the last step multiplies it by the readings' variance.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.fft import irfft, next_fast_len

from hushwave_server.estimation.spectrum.fourier import MAIN_LOBE_HALF_WIDTH, density, taper
from hushwave_server.estimation.spectrum.lines import shrink_to_background
from hushwave_server.estimation.spectrum.noise import (
    MIN_STANDARD_ERROR,
    Jackknifed,
    LagNoise,
    jackknife_variances,
)
from hushwave_server.estimation.spectrum.peaks import PeakSearch, find_peaks
from hushwave_server.estimation.spectrum.shrinkage import denoise
from hushwave_server.estimation.uncertainty.jackknife import critical_value
from hushwave_shared.arrays import Floats, Integers
from hushwave_shared.results import Spectrum

# A lag is kept if its shrunk estimate exceeds this many standard errors. Tuned.
_KEEP_THRESHOLD = 0.25
# The cutoff is this multiple of the last lag kept, plus a few lags, because lags that are each too
# small to keep still add up at a peak. Tuned.
_CUTOFF_MULTIPLE = 4
_CUTOFF_EXTRA_LAGS = 2
# Dependence persists if the mean of ρ² in each of the last three quarters of the lags is over this
# share of its mean over all lags. Tuned.
_PERSISTENT_SHARE = 0.05
# The same for the part that the ARMA model missed. It is lower because that part cannot be
# extrapolated past the last lag, and cutting it off there makes false peaks beside a weak cycle.
_PERSISTENT_UNMODELLED_SHARE = 0.005
# To allow for bias, the band raises a fit's variance v to at most the first of these times v, plus
# the second times the mean of v over frequencies, which matters in the troughs. Larger values cover
# more of what an ARMA model misses, and widen the band where it is right. Tuned.
_BIAS_LOCAL_MULTIPLE = 2.6
_BIAS_MEAN_MULTIPLE = 0.4
# The chance that noise alone makes a peak, at any of about `cutoff` independent frequencies.
_FALSE_PEAK_RATE = 0.01
# The internal grid of frequencies is fine enough to place a peak, whatever points were asked for.
_GRID_STEPS_PER_LAG = 3
_MIN_GRID_STEPS = 256


@dataclass(frozen=True)
class Dependence:
    """What a spectrum is made from: the autocorrelation and variance, with jackknife errors.

    Errors have a row for each jackknife group, scaled so that `errors.T @ errors` is the covariance
    of the estimates.
    """

    correlation: Floats  # by lag from 0; NaN where the reports cannot tell
    correlation_errors: Floats  # groups by lags
    variance: float  # in the readings' unit, squared
    variance_errors: Floats  # by group
    pairs: Integers  # how many pairs of reports each lag was measured on
    degrees_of_freedom: float  # of the jackknife


class _ReducedDensity(NamedTuple):
    """An estimate of the density divided by the readings' variance, and its uncertainty."""

    correlation: Floats  # its Fourier coefficients, from lag 0
    cutoff: int
    smoothed: bool  # whether it estimates the tapered density, and not the true one
    # The rest are on the internal grid of frequencies, from 0 to π.
    band_variance: Floats  # of its error, including the error in the readings' variance
    heights: Floats  # the density in which to look for peaks
    peak_variance: Floats  # of the noise that a peak must stand out from


def estimate_spectrum(
    dependence: Dependence,
    frequencies: Floats,
    level: float,
    cutoff: int | None = None,
    interval_seconds: int | None = None,
) -> Spectrum:
    """Estimate the spectral density, its pointwise band at confidence `level`, and its peaks.

    The density is two-sided, in the readings' unit squared per radian: white noise of variance 1
    gives 1 / (2π). `frequencies` are in radians a slot, and must run evenly from 0 to π. With a
    `cutoff`, the lags up to it are used as measured, without shrinkage. `interval_seconds`, the
    length of a slot, lets peaks be labelled in time. For half-hourly household load:

        spectrum = estimate_spectrum(dependence, np.linspace(0, np.pi, 1025), 0.95, None, 1800)
        spectrum.peaks[0].label  # "24 h"
    """
    measured = _MeasuredCorrelation(dependence)
    if cutoff is None and measured.last_lag:
        reduced = measured.with_shrinkage()
    else:
        reduced = measured.with_cutoff(min(cutoff or 0, measured.last_lag))
    gap_variance = measured.gap_variance(reduced.cutoff)
    degrees_of_freedom = dependence.degrees_of_freedom

    covariances = dependence.variance * reduced.correlation
    value = density(covariances, frequencies.size).clip(0)
    grid = np.linspace(0, np.pi, reduced.band_variance.size)
    standard_error = np.sqrt(np.interp(frequencies, grid, reduced.band_variance) + gap_variance)
    margin = dependence.variance * critical_value(degrees_of_freedom, level) * standard_error

    # Bonferroni's correction, for seeking peaks at every frequency.
    peak_level = 1 - _FALSE_PEAK_RATE / (reduced.cutoff + 1)
    peak_error = np.sqrt(reduced.peak_variance + gap_variance)
    min_prominences = critical_value(degrees_of_freedom, peak_level) * peak_error
    search = PeakSearch(reduced.heights, min_prominences, _lobe_points(reduced.cutoff))
    return Spectrum(
        frequency=frequencies,
        value=value,
        low=(value - margin).clip(0),
        high=value + margin,
        cutoff=reduced.cutoff,
        smoothed=reduced.smoothed,
        peaks=find_peaks(search, covariances, interval_seconds),
    )


class _MeasuredCorrelation:
    """The autocorrelation from lag 0 to the last one known, and the ways to make it a density."""

    def __init__(self, dependence: Dependence) -> None:
        known = np.isfinite(dependence.correlation + dependence.correlation_errors.sum(axis=0))
        known &= dependence.pairs > 0
        known[0] = True
        (known_lags,) = known.nonzero()
        self.last_lag = int(known_lags[-1])
        lags = np.arange(self.last_lag + 1)
        self._known = known[lags]
        # Zeros at unknown lags would show as cycles, so they are interpolated.
        values = np.interp(lags, known_lags, np.append(1, dependence.correlation[known_lags[1:]]))
        errors = np.where(self._known & (lags > 0), dependence.correlation_errors[:, lags], 0)
        self._pairs = dependence.pairs[lags] * self._known
        self._degrees_of_freedom = dependence.degrees_of_freedom
        # At a lag that is not small beside the series' length, the noise has a longer tail than the
        # normal law, as a periodogram's has. Widening the errors keeps it from making false peaks.
        widening = 1 + np.sqrt(lags / self._pairs.clip(1))
        self._correlation = Jackknifed(values, errors * widening)
        self._relative_variance_errors = dependence.variance_errors / dependence.variance

    def with_shrinkage(self) -> _ReducedDensity:
        """The default: lines on a background if dependence persists, an ARMA fit if it decays."""
        if self._clearly_persists(self.last_lag):
            return self._persistent_density()
        measured = self._correlation[1:]
        noise = LagNoise.measure(measured.errors, self._pairs[1:], self._degrees_of_freedom)
        fitted, unmodelled, extrapolated = denoise(measured.value, noise)
        (kept,) = (np.abs(fitted.value) > _KEEP_THRESHOLD * noise.standard_errors).nonzero()
        # Put lag 0 back: it is 1, with no error.
        fitted = Jackknifed(np.append(1, fitted.value), np.insert(fitted.errors, 0, 0, axis=1))
        mean_square = np.mean(fitted.value**2)
        if (
            _late_mean(fitted.value**2) > _PERSISTENT_SHARE * mean_square
            or _late_mean(unmodelled**2) > _PERSISTENT_UNMODELLED_SHARE * mean_square
        ):
            return self._persistent_density()
        last_kept = int(kept.max(initial=-1)) + 1
        cutoff = min(_CUTOFF_MULTIPLE * last_kept + _CUTOFF_EXTRA_LAGS, self.last_lag)
        if cutoff == self.last_lag:
            # Let the model continue the lags, since stopping short would make ripples.
            return self._decaying_density(
                Jackknifed(np.append(fitted.value, extrapolated), fitted.errors), cutoff
            )
        return self._decaying_density(fitted[: cutoff + 1], cutoff)

    def with_cutoff(self, cutoff: int) -> _ReducedDensity:
        """Sum the lags up to `cutoff` as measured, with the taper if dependence persists there."""
        plain = self._correlation[: cutoff + 1]
        tapered = plain * taper(cutoff)
        smoothed = self._clearly_persists(cutoff)
        shown = tapered if smoothed else plain
        band_variance = self._band_variance(_density_on_grid(shown))
        # A sharp cut makes ripples that look like peaks, so peaks are always sought with the taper.
        for_peaks = _density_on_grid(tapered)
        # Without shrinkage, the saddle that a peak rises from is as noisy as its top.
        peak_variance = 2 * jackknife_variances(for_peaks.errors)
        return _ReducedDensity(
            shown.value, cutoff, smoothed, band_variance, for_peaks.value, peak_variance
        )

    def gap_variance(self, cutoff: int) -> float:
        """The variance that lags with no estimate add to the density, at every frequency.

        Each is taken to be wrong by about its interpolated value, in either direction.
        """
        interpolated = self._correlation.value[: cutoff + 1][~self._known[: cutoff + 1]]
        return float(2 * interpolated @ interpolated / np.pi**2)

    def _decaying_density(self, fitted: Jackknifed, cutoff: int) -> _ReducedDensity:
        """The density of a denoised autocorrelation, with variances that allow for its bias."""
        shrunk = _density_on_grid(fitted)
        unshrunk = _density_on_grid(self._correlation[: cutoff + 1])
        band_variance = _allowing_for_bias(
            self._band_variance(shrunk), self._band_variance(unshrunk)
        )
        peak_variance = _allowing_for_bias(
            jackknife_variances(shrunk.errors), jackknife_variances(unshrunk.errors)
        )
        return _ReducedDensity(
            fitted.value, cutoff, False, band_variance, shrunk.value, peak_variance
        )

    def _persistent_density(self) -> _ReducedDensity:
        """The tapered density of all lags, shrunk towards its smooth background."""
        cutoff = self.last_lag
        tapered = _density_on_grid(self._correlation * taper(cutoff))
        variance = jackknife_variances(tapered.errors) + MIN_STANDARD_ERROR**2
        heights, peak_variance = shrink_to_background(tapered.value, variance, _lobe_points(cutoff))
        correlation = 2 * np.pi * irfft(heights)[: heights.size - 1]
        # The band is that of the unshrunk density, since shrinkage may have removed a weak line.
        return _ReducedDensity(
            correlation, cutoff, True, self._band_variance(tapered), heights, peak_variance
        )

    def _clearly_persists(self, cutoff: int) -> bool:
        """Whether dependence persists up to `cutoff`, even with twice the noise taken off ρ²."""
        correlation = self._correlation[: cutoff + 1]
        squares = correlation.value**2
        beyond_noise = squares - 2 * jackknife_variances(correlation.errors)
        return _late_mean(beyond_noise) > _PERSISTENT_SHARE * float(squares.mean())

    def _band_variance(self, curve: Jackknifed) -> Floats:
        """The variance of a reduced density, once the error in the readings' variance is added."""
        return jackknife_variances(
            curve.errors + np.outer(self._relative_variance_errors, curve.value)
        )


def _late_mean(squares: Floats) -> float:
    """The smallest of the means of the last three quarters, so that no one lag can raise it."""
    later = [part.mean() for part in np.array_split(squares, 4)[1:] if part.size]
    return float(min(later, default=0))


def _allowing_for_bias(shrunk: Floats, unshrunk: Floats) -> Floats:
    """Raise the variance of the shrunk density towards that of the unshrunk one.

    A fit's variance leaves out its bias. The unshrunk density has almost no bias, so its variance
    is the most that is needed.
    """
    ceiling = _BIAS_LOCAL_MULTIPLE * shrunk + _BIAS_MEAN_MULTIPLE * shrunk.mean()
    return np.clip(unshrunk, shrunk, ceiling)


def _grid_points(cutoff: int) -> int:
    return int(next_fast_len(max(_GRID_STEPS_PER_LAG * cutoff, _MIN_GRID_STEPS), real=True)) + 1


def _lobe_points(cutoff: int) -> int:
    """Over how many points of the grid the taper spreads a spectral line, to each side."""
    points = _grid_points(cutoff)
    return min(round(MAIN_LOBE_HALF_WIDTH * points / (cutoff + 1)), points - 1)


def _density_on_grid(correlation: Jackknifed) -> Jackknifed:
    points = _grid_points(correlation.errors.shape[1] - 1)
    return Jackknifed(density(correlation.value, points), density(correlation.errors, points))
