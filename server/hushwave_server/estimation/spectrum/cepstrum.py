"""A smooth log spectrum, fitted to the autocorrelation, for shapes that no small ARMA model has.

The log spectrum is a sum of cosines, whose coefficients are its cepstrum. They get a normal prior
whose variance falls as a power of their order. The prior allows most roughness at the frequencies
where a pilot estimate is rough, so an edge or a cusp does not make the rest of the curve noisy.
"""

from typing import Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import irfft, rfft
from scipy.linalg import lapack
from scipy.ndimage import uniform_filter1d

from hushwave_server.estimation.spectrum.arma import FitTarget
from hushwave_server.estimation.spectrum.fourier import density
from hushwave_shared.arrays import Floats

# How many cosines are fitted. The time grows as the cube of this.
_ORDER = 96
# The prior variance of coefficient k falls as k to the minus each of these: a rough and a smooth
# curve. Tuned.
_DECAY_EXPONENTS = (3, 5)
# The prior's overall variance is unknown, so the fit is averaged over these, by their evidence.
_PRIOR_VARIANCES = np.exp(np.arange(-14, 6, 0.7))[:, None]
# Each round takes the fit of the round before as its pilot. Tuned.
_ROUNDS = 2
# The pilot is raised to this share of its mean, so that noise in a trough does not dominate its
# logarithm. Tuned.
_PILOT_FLOOR = 0.2
# The pilot's roughness is averaged over this share of the frequencies, and this share of its mean
# is added everywhere. Tuned.
_ROUGHNESS_WIDTH = 0.05
_ROUGHNESS_FLOOR = 0.1


class CepstralFit(NamedTuple):
    extended_correlation: Floats  # from lag 1, as long as the pilot's
    cost: float  # -2 log evidence, on the scale of `ArmaModel.cost`


def cepstral_fits(target: FitTarget, pilot: Floats) -> list[CepstralFit]:
    """One fit for each smoothness. `pilot` is an autocorrelation from lag 1 past the target's."""
    near_pilot = _LinearModel(target, pilot)
    fits = [near_pilot.fit(exponent) for exponent in _DECAY_EXPONENTS]
    for _ in range(_ROUNDS - 1):
        fits = [
            _LinearModel(target, fit.extended_correlation).fit(exponent)
            for fit, exponent in zip(fits, _DECAY_EXPONENTS, strict=True)
        ]
    return fits


class _LinearModel:
    """The autocorrelation, taken as linear in the cepstrum near `pilot`."""

    def __init__(self, target: FitTarget, pilot: Floats) -> None:
        spectrum = (2 * np.pi * density(np.append(1, pilot), pilot.size + 2)).clip(_PILOT_FLOOR)
        correlation = irfft(spectrum)
        self._spectrum = spectrum = spectrum / correlation[0]
        correlation /= correlation[0]
        self._cepstrum = irfft(np.log(spectrum))
        lags = target.correlation.size
        # What the linear model gives for a cepstrum of zeros, which is the prior's mean.
        self._intercept = spectrum - self._change_in_spectrum(np.log(spectrum))
        observed = target.whitener.whiten(target.correlation - irfft(self._intercept)[1 : lags + 1])
        derivatives = _by_difference_and_sum(correlation, lags)
        derivatives -= np.outer(2 * correlation[1 : _ORDER + 1], correlation[1 : lags + 1])
        design = target.whitener.whiten(derivatives)
        self._normal, self._scores = design @ design.T, design @ observed
        self._chi_square = float(observed @ observed)

    def fit(self, exponent: float) -> CepstralFit:
        """The posterior mean."""
        root = _prior_root(self._cepstrum, exponent)
        mean, log_evidence = _posterior(root.T @ self._normal @ root, self._scores @ root)
        log_spectrum = 2 * np.pi * density(np.append(0, root @ mean), self._spectrum.size)
        fitted = irfft(self._intercept + self._change_in_spectrum(log_spectrum))
        return CepstralFit(fitted[1 : log_spectrum.size - 1], self._chi_square - 2 * log_evidence)

    def _change_in_spectrum(self, change_in_log: Floats) -> Floats:
        """To first order, and with the variance held at 1."""
        spectrum = self._spectrum
        return np.asarray(spectrum * (change_in_log - irfft(spectrum * change_in_log)[0]))


def _posterior(normal: Floats, scores: Floats) -> tuple[Floats, float]:
    """The mean and the log evidence, for independent coefficients with one of `_PRIOR_VARIANCES`.

    With variance v, the mean solves (I + v·normal) x = v·scores. One rotation makes all of these
    systems tridiagonal, in a fifth of the time that eigenvectors take.
    """
    reflectors, diagonal, beside, factors, _ = lapack.dsytrd(normal, lower=True)

    def rotated(vector: Floats, how: Literal["T", "N"]) -> Floats:
        rest, *_ = lapack.dormqr("L", how, reflectors[1:, :-1], factors, vector[1:, None], 1)
        return np.append(vector[0], rest)

    scores = rotated(scores, "T")
    # Otherwise rounding could leave an eigenvalue below zero.
    diagonal += np.finfo(float).eps * diagonal.sum()
    # The systems are laid end to end, and solved as one.
    pivots, _, solutions, _ = lapack.dptsv(
        (1 + _PRIOR_VARIANCES * diagonal).ravel(),
        (_PRIOR_VARIANCES * np.append(beside, 0)).ravel()[:-1],
        (_PRIOR_VARIANCES * scores).reshape(-1, 1),
    )
    means = solutions.reshape(-1, _ORDER)
    log_evidence = (means @ scores - np.log(pivots).reshape(-1, _ORDER).sum(axis=1)) / 2
    total = np.logaddexp.reduce(log_evidence)
    return rotated(np.exp(log_evidence - total) @ means, "N"), total - np.log(log_evidence.size)


def _prior_root(pilot_cepstrum: Floats, exponent: float) -> Floats:
    """A square root of the prior covariance of the cepstrum, up to its overall variance."""
    orders = np.arange(_ORDER + 1)
    # The prior makes this derivative of the log spectrum white noise, of varying strength.
    derivative = rfft(pilot_cepstrum[orders] * orders ** (exponent / 2), pilot_cepstrum.size)
    width = int(_ROUGHNESS_WIDTH * derivative.size) | 1
    roughness = uniform_filter1d(np.abs(derivative) ** 2, width, mode="mirror")
    relative = roughness / roughness.mean() if roughness.any() else roughness
    covariance = _by_difference_and_sum(irfft(relative + _ROUGHNESS_FLOOR), _ORDER)
    return np.asarray(np.linalg.cholesky(covariance) * (orders[1:, None] + 1.0) ** (-exponent / 2))


def _by_difference_and_sum(periodic: Floats, columns: int) -> Floats:
    """`periodic[h - k] + periodic[h + k]`, with a row for each order k and a column for each h.

    Both count from 1.
    """
    shifted = sliding_window_view(periodic[np.arange(1 - _ORDER, columns + _ORDER + 1)], columns)
    return np.asarray(shifted[_ORDER - 1 :: -1] + shifted[_ORDER + 1 :])
