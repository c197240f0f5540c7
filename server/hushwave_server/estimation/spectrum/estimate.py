"""The spectral density and its pointwise band. docs/spectrum.md gives the method.

Until the last step, all is in units of the variance: the paper's reduced density, equation (8).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.fft import irfft, next_fast_len

from hushwave_server.estimation.spectrum.fourier import TAPER_LOBE, density, taper
from hushwave_server.estimation.spectrum.lines import shrink_to_background
from hushwave_server.estimation.spectrum.noise import LEAST_DEVIATION, Noise, Noisy, variances
from hushwave_server.estimation.spectrum.peaks import Relief, find_peaks
from hushwave_server.estimation.spectrum.shrinkage import denoise
from hushwave_server.estimation.uncertainty.jackknife import critical_value
from hushwave_shared.arrays import Floats, Integers
from hushwave_shared.results import Spectrum

# A lag is kept if its estimate, once shrunk, still reaches this share of its noise.
_KEPT = 0.25
# Lags too small to keep still add up at a peak, so the cutoff is this many times further out.
_REACH = 4
# Dependence persists if each later quarter of the lags holds this share of the mean square.
_PERSISTENT = 0.05
# Less will do for what the model missed, since the model cannot carry that past the last lag.
_PERSISTENT_UNMODELLED = 0.005
# The chance that noise alone makes a peak, at any of about `cutoff` independent frequencies.
_FALSE_PEAKS = 0.01


@dataclass(frozen=True)
class Dependence:
    """Estimates with their jackknife errors: a row a group, `errors.T @ errors` the covariance."""

    correlation: Floats  # by lag from 0; NaN where the reports cannot tell
    correlation_errors: Floats
    variance: float
    variance_errors: Floats
    pairs: Integers
    degrees_of_freedom: float  # the degrees of freedom of that covariance


class _Shape(NamedTuple):
    """A reduced density. The last three are on a fine grid of frequencies from 0 to π."""

    correlation: Floats  # its Fourier coefficients, from lag 0
    cutoff: int
    smoothed: bool
    spread: Floats  # the variance of its error, with that of the readings' variance
    heights: Floats  # where to look for peaks
    noise: Floats  # the variance that a peak must stand out from


def estimate_spectrum(
    dependence: Dependence,
    frequencies: Floats,
    level: float,
    cutoff: int | None = None,
    interval_seconds: int | None = None,
) -> Spectrum:
    """Two-sided and per radian, at `frequencies`, which must run evenly from 0 to π.

    With a `cutoff`, the lags up to it are used as measured, without shrinkage.
    """
    measured = _Measured(dependence)
    if cutoff is None and measured.last_lag:
        shape = measured.shrunk()
    else:
        shape = measured.cut(min(cutoff or 0, measured.last_lag))
    model_error, degrees_of_freedom = (
        measured.model_error(shape.cutoff),
        dependence.degrees_of_freedom,
    )

    covariances = dependence.variance * shape.correlation
    value = density(covariances, frequencies.size).clip(0)
    spread = np.interp(frequencies, np.linspace(0, np.pi, shape.spread.size), shape.spread)
    margin = (
        dependence.variance
        * critical_value(degrees_of_freedom, level)
        * np.sqrt(spread + model_error)
    )
    strict = critical_value(degrees_of_freedom, 1 - _FALSE_PEAKS / (shape.cutoff + 1))
    relief = Relief(shape.heights, strict * np.sqrt(shape.noise + model_error), _lobe(shape.cutoff))
    return Spectrum(
        frequency=frequencies,
        value=value,
        low=(value - margin).clip(0),
        high=value + margin,
        cutoff=shape.cutoff,
        smoothed=shape.smoothed,
        peaks=find_peaks(relief, covariances, interval_seconds),
    )


class _Measured:
    """The autocorrelation from lag 0 to the last one known, and ways to make a density of it."""

    def __init__(self, dependence: Dependence) -> None:
        known = np.isfinite(dependence.correlation + dependence.correlation_errors.sum(axis=0))
        known &= dependence.pairs > 0
        known[0] = True
        (known_lags,) = known.nonzero()
        self.last_lag = int(known_lags[-1])
        lags = np.arange(self.last_lag + 1)
        self._known = known[lags]
        # Zeros at unknown lags would show as cycles, so their neighbours stand in for them.
        values = np.interp(lags, known_lags, np.append(1, dependence.correlation[known_lags[1:]]))
        errors = np.where(self._known & (lags > 0), dependence.correlation_errors[:, lags], 0)
        self._pairs, self._freedom = (
            dependence.pairs[lags] * self._known,
            dependence.degrees_of_freedom,
        )
        # Where the lag is not small beside the series, the noise has a periodogram's long tail.
        self._correlation = Noisy(values, errors * (1 + np.sqrt(lags / self._pairs.clip(1))))
        self._scale_errors = dependence.variance_errors / dependence.variance

    def shrunk(self) -> _Shape:
        """As lines on a background if the dependence persists, and by an ARMA fit if it decays."""
        if self._clearly_persists(self.last_lag):
            return self._lines()
        measured = self._correlation[1:]
        noise = Noise.measure(measured.errors, self._pairs[1:], self._freedom)
        fitted, unmodelled, beyond = denoise(measured.value, noise)
        (kept,) = (np.abs(fitted.value) > _KEPT * noise.deviations).nonzero()
        fitted = Noisy(np.append(1, fitted.value), np.insert(fitted.errors, 0, 0, axis=1))
        mean_square = np.mean(fitted.value**2)
        if (
            _lasting(fitted.value**2) > _PERSISTENT * mean_square
            or _lasting(unmodelled**2) > _PERSISTENT_UNMODELLED * mean_square
        ):
            return self._lines()
        last_kept = int(kept.max(initial=-1)) + 1
        cutoff = min(_REACH * last_kept + 2, self.last_lag)
        if cutoff == self.last_lag:
            return self._decaying(Noisy(np.append(fitted.value, beyond), fitted.errors), cutoff)
        return self._decaying(fitted[: cutoff + 1], cutoff)

    def cut(self, cutoff: int) -> _Shape:
        """A sharp cut rings, so peaks are always sought under the taper."""
        plain = self._correlation[: cutoff + 1]
        tapered, smoothed = plain * taper(cutoff), self._clearly_persists(cutoff)
        shown, sought = tapered if smoothed else plain, _on_grid(tapered)
        spread = self._spread(_on_grid(shown))
        # Without shrinkage, the saddle that a peak rises from is as noisy as its top.
        noise = 2 * variances(sought.errors)
        return _Shape(shown.value, cutoff, smoothed, spread, sought.value, noise)

    def model_error(self, cutoff: int) -> float:
        """The variance that unknown lags add: each is about its stand-in, of either sign."""
        stand_ins = self._correlation.value[: cutoff + 1][~self._known[: cutoff + 1]]
        return float(2 * stand_ins @ stand_ins / np.pi**2)

    def _decaying(self, fitted: Noisy, cutoff: int) -> _Shape:
        shrunk, unshrunk = _on_grid(fitted), _on_grid(self._correlation[: cutoff + 1])
        spread = _allowing_for_bias(self._spread(shrunk), self._spread(unshrunk))
        noise = _allowing_for_bias(variances(shrunk.errors), variances(unshrunk.errors))
        return _Shape(fitted.value, cutoff, False, spread, shrunk.value, noise)

    def _lines(self) -> _Shape:
        cutoff = self.last_lag
        tapered = _on_grid(self._correlation * taper(cutoff))
        noise = variances(tapered.errors) + LEAST_DEVIATION**2
        heights, noise = shrink_to_background(tapered.value, noise, _lobe(cutoff))
        correlation = 2 * np.pi * irfft(heights)[: heights.size - 1]
        return _Shape(correlation, cutoff, True, self._spread(tapered), heights, noise)

    def _clearly_persists(self, cutoff: int) -> bool:
        correlation = self._correlation[: cutoff + 1]
        squares = correlation.value**2
        beyond_noise = squares - 2 * variances(correlation.errors)
        return _lasting(beyond_noise) > _PERSISTENT * float(squares.mean())

    def _spread(self, curve: Noisy) -> Floats:
        return variances(curve.errors + np.outer(self._scale_errors, curve.value))


def _lasting(squares: Floats) -> float:
    """The least mean of the last three quarters, which one isolated lag cannot raise."""
    later = [part.mean() for part in np.array_split(squares, 4)[1:] if part.size]
    return float(min(later, default=0))


def _allowing_for_bias(shrunk: Floats, unshrunk: Floats) -> Floats:
    """The variance of a fit says nothing of what the fit has missed, so it is raised.

    The unshrunk spectrum misses next to nothing, so its variance is as far as that need go.
    """
    return np.clip(unshrunk, shrunk, 2.6 * shrunk + 0.4 * shrunk.mean())


def _grid_points(cutoff: int) -> int:
    return int(next_fast_len(max(3 * cutoff, 256), real=True)) + 1


def _lobe(cutoff: int) -> int:
    """How many points of the grid a line spreads over, to each side."""
    points = _grid_points(cutoff)
    return min(round(TAPER_LOBE * points / (cutoff + 1)), points - 1)


def _on_grid(correlation: Noisy) -> Noisy:
    points = _grid_points(correlation.errors.shape[1] - 1)
    return Noisy(density(correlation.value, points), density(correlation.errors, points))
