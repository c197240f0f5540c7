"""The noise of the autocorrelation, which differs between lags and is correlated across them.

Scaled lag by lag, it is close to stationary, so its cosine transform is close to uncorrelated.
The jackknife then has only one variance to tell for each lag and one for each frequency.
"""

from dataclasses import dataclass

import numpy as np
from scipy.fft import dct, idct

from hushwave_shared.arrays import Floats

# Each variance pools its neighbours until it has about this many degrees of freedom.
_POOLED_FREEDOM = 150
# Constant readings have no jackknife error at all.
LEAST_DEVIATION = 1e-6
# Trusting quiet frequencies more than this would bend a fit to the troughs, away from the peaks.
_LEAST_RELATIVE_VARIANCE = 0.1


@dataclass(frozen=True)
class Noisy:
    """Values, with a row of jackknife errors for each group. Slicing selects columns."""

    value: Floats
    errors: Floats

    def __getitem__(self, columns: slice) -> "Noisy":
        return Noisy(self.value[columns], self.errors[:, columns])

    def __mul__(self, weights: Floats) -> "Noisy":
        return Noisy(self.value * weights, self.errors * weights)


def variances(errors: Floats) -> Floats:
    return np.asarray(np.einsum("gh,gh->h", errors, errors))


@dataclass(frozen=True)
class Noise:
    """The noise of a run of lags."""

    errors: Floats
    deviations: Floats  # infinite at a lag that is unknown
    degrees_of_freedom: float

    @classmethod
    def measure(cls, errors: Floats, pairs: Floats, degrees_of_freedom: float) -> "Noise":
        known = pairs > 0
        per_pair = _pooled((variances(errors) * pairs)[known], degrees_of_freedom)
        deviations = np.full(pairs.size, np.inf)
        deviations[known] = np.maximum(np.sqrt(per_pair / pairs[known]), LEAST_DEVIATION)
        return cls(errors, deviations, degrees_of_freedom)

    def __getitem__(self, lags: slice) -> "Noise":
        return Noise(self.errors[:, lags], self.deviations[lags], self.degrees_of_freedom)


class Whitener:
    """A linear map from lags to frequencies that makes a noise white, with unit variance."""

    def __init__(self, noise: Noise) -> None:
        self._weights = 1 / noise.deviations
        self._deviations = np.where(self._weights > 0, noise.deviations, 0)
        coloured = variances(dct(noise.errors * self._weights, norm="ortho"))
        self._colour = np.sqrt(
            _pooled(coloured, noise.degrees_of_freedom).clip(_LEAST_RELATIVE_VARIANCE)
        )

    def whiten(self, values: Floats) -> Floats:
        return np.asarray(dct(values * self._weights, norm="ortho") / self._colour)

    def restore(self, white: Floats) -> Floats:
        return np.asarray(idct(white * self._colour, norm="ortho") * self._deviations)

    def transposed(self, white: Floats) -> Floats:
        return np.asarray(idct(white / self._colour, norm="ortho") * self._weights)


def _pooled(values: Floats, degrees_of_freedom: float) -> Floats:
    reach = min(round(_POOLED_FREEDOM / degrees_of_freedom / 2), (values.size - 1) // 2)
    window = np.ones(2 * reach + 1)
    return np.convolve(values, window, "same") / np.convolve(np.ones(values.size), window, "same")
