"""From lags to frequencies."""

import numpy as np
from scipy.fft import rfft

from hushwave_shared.arrays import Floats

# The taper spreads a line over this many times π / cutoff, to each side.
TAPER_LOBE = 3


def density(covariances: Floats, points: int) -> Floats:
    """Equation (7) along the last axis, at `points` even frequencies from 0 to π."""
    *rows, lags = covariances.shape
    period = 2 * (points - 1)
    wrapped = np.zeros((*rows, -(-lags // period) * period))
    wrapped[..., :lags] = covariances
    wrapped[..., 0] /= 2
    if lags > period:
        wrapped = wrapped.reshape(*rows, -1, period).sum(axis=-2)
    return np.asarray(rfft(wrapped).real / np.pi)


def taper(cutoff: int) -> Floats:
    """Bohman's lag window: the least bias among those that keep every spectrum non-negative."""
    angle = np.pi * np.arange(cutoff + 1) / (cutoff + 1)
    return np.asarray(((np.pi - angle) * np.cos(angle) + np.sin(angle)) / np.pi)
