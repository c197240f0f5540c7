"""The measured autocorrelation, from which everything in this package is made."""

import math
from dataclasses import dataclass

import numpy as np

from hushwave_server.estimation.spectrum.noise import Jackknifed, LagNoise
from hushwave_shared.arrays import Floats, Integers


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
    # A report's variance over the part that its reading explains. It is 1 without privacy, and
    # infinite if all of the error is to count as privacy noise.
    noise_ratio: float = math.inf
    # For how many slots a device reports, on average. A short history has skewed errors.
    history_slots: float = math.inf
    # Groups of devices, unlike stretches of time, miss the error of a signal that devices share.
    grouped_by_time: bool = True
    # If set, the correlation is an average of those within epochs of this many slots.
    epoch_slots: int | None = None


class MeasuredCorrelation:
    """The autocorrelation from lag 0 to the last one known, with its errors."""

    def __init__(self, dependence: Dependence) -> None:
        self.dependence = dependence
        known = np.isfinite(dependence.correlation + dependence.correlation_errors.sum(axis=0))
        known &= dependence.pairs > 0
        known[0] = True
        (known_lags,) = known.nonzero()
        self.last_lag = int(known_lags[-1])
        lags = np.arange(self.last_lag + 1)
        self.known = known[lags]
        self.pairs = dependence.pairs[lags] * self.known
        # Zeros at unknown lags would show as cycles, so they are interpolated.
        values = np.interp(lags, known_lags, np.append(1, dependence.correlation[known_lags[1:]]))
        errors = np.where(self.known & (lags > 0), dependence.correlation_errors[:, lags], 0)
        # At a lag that is not small beside the series' length, the noise has a longer tail than the
        # normal law. Widening the errors keeps a fit from following it.
        widening = 1 + np.sqrt(lags / self.pairs.clip(1))
        self.correlation = Jackknifed(values, errors * widening)

    def noise(self) -> LagNoise:
        """The noise of the lags from 1."""
        return LagNoise.measure(
            self.correlation.errors[:, 1:], self.pairs[1:], self.dependence.degrees_of_freedom
        )

    def gap_variance(self, cutoff: int) -> float:
        """The variance that lags with no estimate add to the density, at every frequency.

        Each is taken to be wrong by about its interpolated value, in either direction.
        """
        interpolated = self.correlation.value[: cutoff + 1][~self.known[: cutoff + 1]]
        return float(2 * interpolated @ interpolated / np.pi**2)
