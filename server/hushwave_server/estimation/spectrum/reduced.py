"""The density of the autocorrelation, which the paper calls the reduced density (equation 8)."""

from typing import NamedTuple

import numpy as np
from scipy.fft import irfft, next_fast_len

from hushwave_server.estimation.spectrum.fourier import MAIN_LOBE_HALF_WIDTH, density, taper
from hushwave_server.estimation.spectrum.lines import shrink_to_background
from hushwave_server.estimation.spectrum.measured import MeasuredCorrelation
from hushwave_server.estimation.spectrum.noise import (
    MIN_STANDARD_ERROR,
    Jackknifed,
    jackknife_variances,
)
from hushwave_server.estimation.spectrum.shrinkage import denoise
from hushwave_shared.arrays import Floats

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
# A fit's variance leaves out its bias, so the band is widened. Its variance may reach a multiple of
# the fit's at the same frequency, plus a multiple of the fit's mean over all frequencies, which
# matters in the troughs. Larger values cover more of what a fit misses, and widen the band where it
# is right. Tuned.
_BIAS_LOCAL_MULTIPLE = 2.6
_BIAS_MEAN_MULTIPLE = 0.4
# The internal grid of frequencies is fine enough to place a peak, whatever points were asked for.
_GRID_STEPS_PER_LAG = 3
_MIN_GRID_STEPS = 256


class ReducedDensity(NamedTuple):
    """An estimate of the density divided by the readings' variance, and its uncertainty."""

    correlation: Floats  # its Fourier coefficients, from lag 0
    cutoff: int
    tapered: bool  # whether it estimates the tapered density, and not the true one
    # The rest are on the internal grid of frequencies, from 0 to π.
    band_variance: Floats  # of its error, including the error in the readings' variance
    heights: Floats  # the density in which to look for peaks
    peak_variance: Floats  # of the noise that a peak must stand out from
    peak_degrees_of_freedom: Floats | float  # of that variance


def with_shrinkage(measured: MeasuredCorrelation) -> ReducedDensity:
    """The default: lines on a background if dependence persists, a fit if it decays."""
    if _clearly_persists(measured.correlation):
        return _persistent_density(measured)
    noise = measured.noise()
    fitted, unmodelled, extrapolated = denoise(measured.correlation.value[1:], noise)
    (kept,) = (np.abs(fitted.value) > _KEEP_THRESHOLD * noise.standard_errors).nonzero()
    # Put lag 0 back: it is 1, with no error.
    fitted = Jackknifed(np.append(1, fitted.value), np.insert(fitted.errors, 0, 0, axis=1))
    mean_square = np.mean(fitted.value**2)
    if (
        _late_mean(fitted.value**2) > _PERSISTENT_SHARE * mean_square
        or _late_mean(unmodelled**2) > _PERSISTENT_UNMODELLED_SHARE * mean_square
    ):
        return _persistent_density(measured)
    last_kept = int(kept.max(initial=-1)) + 1
    cutoff = min(_CUTOFF_MULTIPLE * last_kept + _CUTOFF_EXTRA_LAGS, measured.last_lag)
    if cutoff == measured.last_lag:
        # Let the model continue the lags, since stopping short would make ripples.
        continued = Jackknifed(np.append(fitted.value, extrapolated), fitted.errors)
        return _decaying_density(measured, continued, cutoff)
    return _decaying_density(measured, fitted[: cutoff + 1], cutoff)


def with_cutoff(measured: MeasuredCorrelation, cutoff: int) -> ReducedDensity:
    """Sum the lags up to `cutoff` as measured, with the taper if dependence persists there."""
    plain = measured.correlation[: cutoff + 1]
    tapered = plain * taper(cutoff)
    persists = _clearly_persists(plain)
    shown = tapered if persists else plain
    # A sharp cut makes ripples that look like peaks, so peaks are always sought with the taper.
    for_peaks = _density_on_grid(tapered)
    return ReducedDensity(
        shown.value,
        cutoff,
        persists,
        _band_variance(measured, _density_on_grid(shown)),
        for_peaks.value,
        # Without shrinkage, the saddle that a peak rises from is as noisy as its top.
        2 * jackknife_variances(for_peaks.errors),
        measured.dependence.degrees_of_freedom,
    )


def lobe_points(cutoff: int) -> int:
    """Over how many points of the grid the taper spreads a spectral line, to each side."""
    points = _grid_points(cutoff)
    return min(round(MAIN_LOBE_HALF_WIDTH * points / (cutoff + 1)), points - 1)


def _decaying_density(
    measured: MeasuredCorrelation, fitted: Jackknifed, cutoff: int
) -> ReducedDensity:
    """The density of a denoised autocorrelation, with variances that allow for its bias."""
    shrunk = _density_on_grid(fitted)
    unshrunk = _density_on_grid(measured.correlation[: cutoff + 1])
    return ReducedDensity(
        fitted.value,
        cutoff,
        False,
        _allowing_for_bias(_band_variance(measured, shrunk), _band_variance(measured, unshrunk)),
        shrunk.value,
        _allowing_for_bias(
            jackknife_variances(shrunk.errors), jackknife_variances(unshrunk.errors)
        ),
        measured.dependence.degrees_of_freedom,
    )


def _persistent_density(measured: MeasuredCorrelation) -> ReducedDensity:
    """The tapered density of all lags, shrunk towards its smooth background."""
    cutoff = measured.last_lag
    tapered = _density_on_grid(measured.correlation * taper(cutoff))
    variance = jackknife_variances(tapered.errors) + MIN_STANDARD_ERROR**2
    shrunk = shrink_to_background(
        tapered.value, variance, measured.dependence.degrees_of_freedom, lobe_points(cutoff)
    )
    return ReducedDensity(
        2 * np.pi * irfft(shrunk.heights)[: shrunk.heights.size - 1],
        cutoff,
        True,
        # The band is that of the unshrunk density, since shrinkage may have removed a weak line.
        _band_variance(measured, tapered),
        *shrunk,
    )


def _clearly_persists(correlation: Jackknifed) -> bool:
    """Whether dependence persists to the last lag, even with twice the noise taken off ρ²."""
    squares = correlation.value**2
    beyond_noise = squares - 2 * jackknife_variances(correlation.errors)
    return _late_mean(beyond_noise) > _PERSISTENT_SHARE * float(squares.mean())


def _band_variance(measured: MeasuredCorrelation, curve: Jackknifed) -> Floats:
    """The variance of a reduced density, once the error in the readings' variance is added."""
    relative_errors = measured.dependence.variance_errors / measured.dependence.variance
    return jackknife_variances(curve.errors + np.outer(relative_errors, curve.value))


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


def _density_on_grid(correlation: Jackknifed) -> Jackknifed:
    points = _grid_points(correlation.errors.shape[1] - 1)
    return Jackknifed(density(correlation.value, points), density(correlation.errors, points))
