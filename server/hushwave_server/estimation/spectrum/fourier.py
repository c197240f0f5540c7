"""From lags to frequencies."""

import math

import numpy as np
from scipy.fft import rfft

from hushwave_shared.arrays import Floats

# The taper spreads a spectral line over this many times π / cutoff, to each side.
MAIN_LOBE_HALF_WIDTH = 3
# The sum of the taper's squares over lags -cutoff to cutoff, for each lag of the cutoff.
TAPER_ENERGY = 0.587


def density(covariances: Floats, points: int) -> Floats:
    """The spectral density of autocovariances from lag 0, along the last axis: equation (7).

    It is two-sided and per radian, at `points` evenly spaced frequencies from 0 to π radians a
    slot. For unit white noise, `density(np.array([1.0]), 3)` is 1 / (2π) three times.
    """
    *rows, lags = covariances.shape
    period = 2 * (points - 1)
    # On this grid, lags a whole period apart have the same cosines, so they are added up first.
    wrapped = np.zeros((*rows, math.ceil(lags / period) * period))
    wrapped[..., :lags] = covariances
    wrapped[..., 0] /= 2  # every other lag stands for both h and -h
    if lags > period:
        wrapped = wrapped.reshape(*rows, -1, period).sum(axis=-2)
    return np.asarray(rfft(wrapped).real / np.pi)


def taper(cutoff: int) -> Floats:
    """Bohman's lag window: a weight for each lag from 0 to `cutoff`, falling from 1 towards 0.

    It has the least bias among the windows that keep every spectrum non-negative. `taper(1)` is [1,
    1 / π].
    """
    angle = np.pi * np.arange(cutoff + 1) / (cutoff + 1)
    return np.asarray(((np.pi - angle) * np.cos(angle) + np.sin(angle)) / np.pi)
