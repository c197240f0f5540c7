"""The spectral density and its pointwise band. docs/spectrum.md gives the method."""

from dataclasses import dataclass

import numpy as np

from hushwave_server.estimation.jackknife import critical_value
from hushwave_server.estimation.lagged import Floats
from hushwave_server.estimation.sheets import Integers
from hushwave_server.estimation.spectrum.fourier import density, taper
from hushwave_server.estimation.spectrum.noise import Noise, Noisy, variances
from hushwave_server.estimation.spectrum.peaks import find_peaks
from hushwave_server.estimation.spectrum.shrinkage import denoise
from hushwave_shared.results import Spectrum

# A lag is kept if its estimate, once shrunk, still reaches this share of its noise.
_KEPT = 0.25
_LEAST_CUTOFF = 2
# Dependence persists if each later quarter of the lags holds this share of the mean square.
_PERSISTENT = 0.05


@dataclass(frozen=True)
class Dependence:
    """Estimates with their jackknife errors: a row a group, `errors.T @ errors` the covariance."""

    correlation: Floats  # by lag from 0; NaN where the reports cannot tell
    correlation_errors: Floats
    variance: float
    variance_errors: Floats
    pairs: Integers
    freedom: float  # the degrees of freedom of that covariance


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
    measured, fitted, beyond, deviations = _measured_and_fitted(dependence)
    last_lag = deviations.size - 1
    automatic = cutoff is None
    if cutoff is None:
        last_kept = np.flatnonzero(np.abs(fitted.value) > _KEPT * deviations)[-1]
        cutoff = 2 * int(last_kept) + _LEAST_CUTOFF
    cutoff = min(cutoff, last_lag)
    measured, fitted = measured[: cutoff + 1], fitted[: cutoff + 1]
    doubt = _doubt(fitted.value, np.isinf(deviations[: cutoff + 1]))

    # A sharp cut through dependence that goes on would ring, and show peaks that are not there.
    smoothed = _persists(fitted.value)
    for_peaks = fitted * taper(cutoff)
    if smoothed:
        measured, fitted = measured * taper(cutoff), for_peaks
    elif automatic:
        if cutoff == last_lag:
            fitted = Noisy(np.append(fitted.value, beyond), fitted.errors)
        for_peaks = fitted

    points = frequencies.size
    spread = _spread(measured, dependence, points)
    if automatic:
        spread = _narrowed(spread, _spread(fitted, dependence, points))
    value = density((fitted if automatic else measured).value, points).clip(0)
    margin = critical_value(dependence.freedom, level) * np.sqrt(spread + doubt)
    return Spectrum(
        frequency=frequencies,
        value=value * dependence.variance,
        low=(value - margin).clip(0) * dependence.variance,
        high=(value + margin) * dependence.variance,
        cutoff=cutoff,
        peaks=find_peaks(
            for_peaks, doubt, dependence.variance, dependence.freedom, interval_seconds
        ),
    )


def _measured_and_fitted(dependence: Dependence) -> tuple[Noisy, Noisy, Floats, Floats]:
    """From lag 0 to the last one known. The fit stands in for the unknown lags between."""
    known = np.isfinite(dependence.correlation + dependence.correlation_errors.sum(axis=0))
    known &= dependence.pairs > 0
    known[0] = True
    lags = slice(1, np.flatnonzero(known)[-1] + 1)
    known = known[lags]
    correlation = np.where(known, dependence.correlation[lags], 0)
    errors = np.where(known, dependence.correlation_errors[:, lags], 0)
    fitted, beyond, deviations = Noisy(correlation, errors), np.zeros(0), np.zeros(0)
    if known.size:
        noise = Noise.measure(errors, dependence.pairs[lags] * known, dependence.freedom)
        (fitted, beyond), deviations = denoise(correlation, noise), noise.deviations
    measured = Noisy(np.where(known, correlation, fitted.value), errors)
    return _from_lag_zero(measured), _from_lag_zero(fitted), beyond, np.append(0, deviations)


def _from_lag_zero(correlation: Noisy) -> Noisy:
    return Noisy(np.append(1, correlation.value), np.insert(correlation.errors, 0, 0, axis=1))


def _persists(correlation: Floats) -> bool:
    squares = correlation**2
    later = [part.mean() for part in np.array_split(squares, 4)[1:] if part.size]
    return bool(min(later, default=0) > _PERSISTENT * squares.mean())


def _doubt(correlation: Floats, unknown: np.typing.NDArray[np.bool_]) -> float:
    """The variance that unknown lags add: each may be about as large as its known neighbours."""
    lags = np.arange(correlation.size)
    sizes = np.interp(lags[unknown], lags[~unknown], np.abs(correlation[~unknown]))
    return float(sizes @ sizes / np.pi**2)


def _spread(correlation: Noisy, dependence: Dependence, points: int) -> Floats:
    """The variance of the spectrum, in units of the readings' variance."""
    lags = correlation.errors.shape[1]
    of_scale = np.outer(dependence.variance_errors / dependence.variance, correlation.value[:lags])
    return variances(density(correlation.errors + of_scale, points))


def _narrowed(unshrunk: Floats, shrunk: Floats) -> Floats:
    return np.clip(unshrunk, shrunk, 3 * shrunk + 0.6 * shrunk.mean())
