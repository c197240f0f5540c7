"""The noise of the autocorrelation, which differs between lags and is correlated across them.

The jackknife has too few groups to estimate the full covariance matrix of the lags. But once each
lag is divided by its standard error, the noise is nearly stationary, so its cosine transform is
nearly uncorrelated. One variance for each lag and one for each frequency then describe it.
"""

from dataclasses import dataclass

import numpy as np
from scipy.fft import dct, idct

from hushwave_shared.arrays import Floats

# Each variance is averaged with its neighbours until it has about this many degrees of freedom.
# More gives steadier weights, but blurs real differences between lags. Tuned.
POOLED_DEGREES_OF_FREEDOM = 150
# Constant readings have a jackknife error of 0, which must not be divided by.
MIN_STANDARD_ERROR = 1e-6
# No frequency's noise counts as less than this share of the average. Otherwise the quiet troughs
# of a spectrum would get so much weight that the fit would miss its peaks. Tuned.
MIN_RELATIVE_VARIANCE = 0.1


@dataclass(frozen=True)
class Jackknifed:
    """Values by lag or by frequency, with a row of jackknife errors for each group.

    Slicing selects lags or frequencies, and multiplying weights them.
    """

    value: Floats
    errors: Floats

    def __getitem__(self, columns: slice) -> "Jackknifed":
        return Jackknifed(self.value[columns], self.errors[:, columns])

    def __mul__(self, weights: Floats) -> "Jackknifed":
        return Jackknifed(self.value * weights, self.errors * weights)


def jackknife_variances(errors: Floats) -> Floats:
    """The variance of each column's estimate: its squared errors, summed over the groups."""
    return np.asarray(np.einsum("gh,gh->h", errors, errors))


@dataclass(frozen=True)
class LagNoise:
    """The jackknife errors of consecutive lags, and a smoothed standard error for each lag."""

    errors: Floats
    standard_errors: Floats  # infinite at a lag with no estimate, which so gets no weight
    degrees_of_freedom: float

    @classmethod
    def measure(cls, errors: Floats, pairs: Floats, degrees_of_freedom: float) -> "LagNoise":
        known = pairs > 0
        # A lag's variance goes as 1 / pairs, so neighbours are comparable only per pair.
        variance_per_pair = _pool_neighbours(
            (jackknife_variances(errors) * pairs)[known], degrees_of_freedom
        )
        standard_errors = np.full(pairs.size, np.inf)
        standard_errors[known] = np.maximum(
            np.sqrt(variance_per_pair / pairs[known]), MIN_STANDARD_ERROR
        )
        return cls(errors, standard_errors, degrees_of_freedom)

    def __getitem__(self, lags: slice) -> "LagNoise":
        return LagNoise(self.errors[:, lags], self.standard_errors[lags], self.degrees_of_freedom)


class Whitener:
    """A linear map from lags to frequencies, after which the noise is white with variance 1.

    Least squares on whitened values is generalized least squares on the lags. Each method works
    along the last axis.
    """

    def __init__(self, noise: LagNoise) -> None:
        self._weights = 1 / noise.standard_errors
        frequency_variances = jackknife_variances(dct(noise.errors * self._weights, norm="ortho"))
        self._frequency_errors = np.sqrt(
            _pool_neighbours(frequency_variances, noise.degrees_of_freedom).clip(
                MIN_RELATIVE_VARIANCE
            )
        )

    def whiten(self, values: Floats) -> Floats:
        return np.asarray(dct(values * self._weights, norm="ortho") / self._frequency_errors)

    def apply_transpose(self, white: Floats) -> Floats:
        """The transpose of `whiten`, which takes a gradient back to the lags."""
        return np.asarray(idct(white / self._frequency_errors, norm="ortho") * self._weights)


def _pool_neighbours(values: Floats, degrees_of_freedom: float) -> Floats:
    """A moving average of variances that have `degrees_of_freedom` each."""
    half_width = min(
        round(POOLED_DEGREES_OF_FREEDOM / degrees_of_freedom / 2), (values.size - 1) // 2
    )
    window = np.ones(2 * half_width + 1)
    return np.convolve(values, window, "same") / np.convolve(np.ones(values.size), window, "same")
