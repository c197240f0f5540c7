"""Shrink a residual by lag towards zero, keeping what stands out from its noise.

The lags are split among overlapping windows, each twice as long as the one before, and each
window's part is Fourier transformed. Those are wavelet coefficients of the spectrum: early windows
hold its broad features, and late ones its narrow features. The transforms are oversampled, so that
the result does not depend on where a feature falls between two coefficients.
"""

import math
from functools import lru_cache
from itertools import product

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.ndimage import uniform_filter1d

from hushwave_server.estimation.spectrum.noise import (
    MIN_RELATIVE_VARIANCE,
    POOLED_DEGREES_OF_FREEDOM,
    Jackknifed,
    LagNoise,
)
from hushwave_shared.arrays import Floats

# The first window is flat up to this lag. Tuned.
_FIRST_WINDOW_LAGS = 4

# The prior for a window's coefficients. Either all are noise, or one of these hypotheses holds: a
# share of them (few or most) carry a signal, whose variance is a multiple of the noise's. Tuned.
_SIGNAL_SHARES = (0.03, 0.7)
_SIGNAL_TO_NOISE_RATIOS = (2, 20, 200)
_PRIOR_ODDS_OF_NOISE = 20  # against all the others together
# Noise never has this many times its expected energy. So much is the most that is taken from a
# coefficient, which keeps whole a signal far stronger than the prior expects.
_MOST_NOISE_ENERGY = 12
# Keeps exp() away from underflow, where it is slow.
_LARGEST_EXPONENT = 50

# Columns with a row for each hypothesis, which broadcast against the coefficients.
_SHARES, _RATIOS = np.array(list(product(_SIGNAL_SHARES, _SIGNAL_TO_NOISE_RATIOS))).T[:, :, None]
# The share to keep of a coefficient that is known to carry a signal.
_WIENER_GAINS = _RATIOS / (1 + _RATIOS)


def shrink(
    residual: Jackknifed, noise: LagNoise, removable_variance: float = math.inf
) -> Jackknifed:
    """The part of `residual` that noise does not explain, with its errors. Both start at lag 1.

    No more noise than `removable_variance` is taken out, as a share of a lag's variance; the rest
    counts as signal. Lags with no estimate come back as 0.
    """
    weights = 1 / noise.standard_errors
    rows = np.vstack([residual.value, residual.errors]) * weights
    noise_rows = noise.errors * weights
    kept = np.zeros_like(rows)
    for lags, window in _windows(weights.size):
        size = 2 * next_fast_len(window.size, real=True)
        # The number of lags that the window is worth, and so the spacing of its coefficients.
        length = max(float(window**2 @ (weights[lags] > 0)), 1)
        spacing = size / length
        noise_power = (np.abs(rfft(noise_rows[:, lags] * window, size)) ** 2).sum(axis=0) / length
        # Each coefficient is complex, and so has twice the jackknife's degrees of freedom.
        pooled = POOLED_DEGREES_OF_FREEDOM / (2 * noise.degrees_of_freedom)
        variance = _running_mean(noise_power, pooled * spacing).clip(MIN_RELATIVE_VARIANCE)
        removable = variance.clip(max=removable_variance)
        # The rest of the variance is signal, which sets a least gain. Squaring that keeps the
        # jackknife's own unsteadiness from letting noise through.
        least_gain = (1 - removable / variance) ** 2

        coefficients = rfft(rows[:, lags] * window, size)
        energy = np.abs(coefficients[0]) ** 2 / (length * removable)
        gain = np.maximum(_gain(energy, spacing), least_gain)
        coefficients[0] *= gain
        # A Wiener filter's posterior variance is its gain times the noise's variance.
        coefficients[1:] *= np.sqrt(gain)
        kept[:, lags] += irfft(coefficients, size)[:, : window.size] * window
    kept *= np.where(weights > 0, noise.standard_errors, 0)
    return Jackknifed(kept[0], kept[1:])


@lru_cache(maxsize=16)
def _windows(count: int) -> list[tuple[slice, Floats]]:
    """Each window's place among lags 1 to `count`, and its weights. Their squares add up to 1."""
    last_octave = max(round(math.log2(count / _FIRST_WINDOW_LAGS) - 1), 0)
    octaves = np.log2(np.arange(1, count + 1) / _FIRST_WINDOW_LAGS).clip(0, last_octave)
    windows = []
    for octave in range(last_octave + 1):
        (inside,) = (np.abs(octaves - octave) < 1).nonzero()
        weights = np.cos(np.pi / 2 * (octaves[inside] - octave))
        windows.append((slice(inside[0], inside[-1] + 1), weights))
    return windows


def _gain(energy: Floats, spacing: float) -> Floats:
    """The share of each coefficient that its posterior mean keeps.

    `energy` is over that expected of noise, and `spacing` coefficients count as one independent.
    """
    # Likelihood ratios against noise alone, for complex normal coefficients, are exp(exponents)
    # times `signal` or `mixture`. Keeping that factor apart keeps them finite.
    exponents = _WIENER_GAINS * energy
    signal = _SHARES * (1 - _WIENER_GAINS)
    mixture = signal + (1 - _SHARES) * np.exp(-np.minimum(exponents, _LARGEST_EXPONENT))
    log_odds = (exponents + np.log(mixture)).sum(axis=1) / spacing
    log_odds -= math.log(_PRIOR_ODDS_OF_NOISE * _SHARES.size)
    # `initial=0` adds the hypothesis of noise alone, under which nothing is kept.
    posterior = np.exp(log_odds - np.logaddexp.reduce(log_odds, initial=0))
    gain = posterior @ (signal * _WIENER_GAINS / mixture)
    return np.asarray(np.maximum(gain, 1 - _MOST_NOISE_ENERGY / np.maximum(energy, 1)))


def _running_mean(curve: Floats, points: float) -> Floats:
    """The mean over about `points` neighbours. A spectrum is mirrored about 0 and π."""
    return np.asarray(uniform_filter1d(curve, min(int(points), 2 * curve.size) | 1, mode="mirror"))
