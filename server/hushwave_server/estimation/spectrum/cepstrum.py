"""A smooth log spectrum, fitted to the autocorrelation, for shapes that no small ARMA model has.

The log spectrum is a sum of cosines, whose coefficients are its cepstrum. They get a normal prior
whose variance falls as a power of their order. The prior allows most roughness at the frequencies
where a pilot estimate is rough, so an edge or a cusp does not make the rest of the curve noisy.
"""

from typing import NamedTuple

import numpy as np
from scipy.fft import irfft, rfft
from scipy.ndimage import uniform_filter1d
from scipy.special import logsumexp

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
    fits = []
    for exponent in _DECAY_EXPONENTS:
        fit = CepstralFit(pilot, np.inf)
        for _ in range(_ROUNDS):
            fit = _fit_near(target, fit.extended_correlation, exponent)
        fits.append(fit)
    return fits


def _fit_near(target: FitTarget, pilot: Floats, exponent: float) -> CepstralFit:
    """The posterior mean, with the autocorrelation taken as linear in the cepstrum near `pilot`."""
    spectrum = (2 * np.pi * density(np.append(1, pilot), pilot.size + 2)).clip(_PILOT_FLOOR)
    spectrum /= irfft(spectrum)[0]
    correlation, cepstrum = irfft(spectrum), irfft(np.log(spectrum))
    lags = np.arange(1, target.correlation.size + 1)
    orders = np.arange(1, _ORDER + 1)[:, None]

    def change_in_spectrum(change_in_log: Floats) -> Floats:
        """To first order, and with the variance held at 1."""
        return np.asarray(spectrum * (change_in_log - irfft(spectrum * change_in_log)[0]))

    # What the linear model gives for a cepstrum of zeros, which is the prior's mean.
    intercept = spectrum - change_in_spectrum(np.log(spectrum))
    observed = target.whitener.whiten(target.correlation - irfft(intercept)[lags])
    derivatives = correlation[lags - orders] + correlation[lags + orders]
    derivatives -= 2 * correlation[orders] * correlation[lags]
    prior_root = _prior_root(cepstrum, exponent)
    design = prior_root.T @ target.whitener.whiten(derivatives)

    # In the eigenvectors' coordinates, every prior variance has its posterior in closed form.
    eigenvalues, eigenvectors = np.linalg.eigh(design @ design.T)
    scores = eigenvectors.T @ (design @ observed)
    signal_to_noise = _PRIOR_VARIANCES * eigenvalues.clip(0)
    means = scores * _PRIOR_VARIANCES / (1 + signal_to_noise)
    log_evidence = (scores * means - np.log1p(signal_to_noise)).sum(axis=1) / 2
    total = logsumexp(log_evidence)
    coefficients = prior_root @ eigenvectors @ (np.exp(log_evidence - total) @ means)

    log_spectrum = 2 * np.pi * density(np.append(0, coefficients), spectrum.size)
    fitted = irfft(intercept + change_in_spectrum(log_spectrum))[1 : pilot.size + 1]
    return CepstralFit(fitted, observed @ observed - 2 * (total - np.log(log_evidence.size)))


def _prior_root(pilot_cepstrum: Floats, exponent: float) -> Floats:
    """A square root of the prior covariance of the cepstrum, up to its overall variance."""
    orders = np.arange(_ORDER + 1)
    # The prior makes this derivative of the log spectrum white noise, of varying strength.
    derivative = rfft(pilot_cepstrum[orders] * orders ** (exponent / 2), pilot_cepstrum.size)
    width = int(_ROUGHNESS_WIDTH * derivative.size) | 1
    roughness = uniform_filter1d(np.abs(derivative) ** 2, width, mode="mirror")
    relative = roughness / roughness.mean() if roughness.any() else roughness
    by_distance = irfft(relative + _ROUGHNESS_FLOOR)
    rows = orders[1:, None]
    covariance = by_distance[rows - rows.T] + by_distance[rows + rows.T]
    return np.asarray(np.linalg.cholesky(covariance) * (rows + 1.0) ** (-exponent / 2))
