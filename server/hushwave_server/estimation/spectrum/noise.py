"""The noise of the autocorrelation, which differs between lags and is correlated across them.

Scaled lag by lag, it is close to stationary, so its cosine transform is close to uncorrelated.
The jackknife then has only one variance to tell for each lag and one for each frequency.
"""

import numpy as np
from scipy.fft import dct, idct

from hushwave_server.estimation.lagged import Floats

# Each variance pools its neighbours until it has about this many degrees of freedom.
_POOLED_FREEDOM = 150
# Constant readings have no jackknife error at all.
_LEAST_DEVIATION = 1e-6
# The cosine transform leaks, so variances further apart than this cannot be believed.
_LEAST_RELATIVE_VARIANCE = 1e-4


def column_variances(errors: Floats) -> Floats:
    return np.asarray(np.einsum("gh,gh->h", errors, errors))


def pooled(values: Floats, freedom: float) -> Floats:
    """The mean of each value and its neighbours."""
    reach = min(round(_POOLED_FREEDOM / freedom / 2), (values.size - 1) // 2)
    window = np.ones(2 * reach + 1)
    return np.convolve(values, window, "same") / np.convolve(np.ones(values.size), window, "same")


def lag_deviations(errors: Floats, pairs: Floats, freedom: float) -> Floats:
    """The standard error at each lag; infinite where it has no pairs."""
    known = pairs > 0
    per_pair = pooled((column_variances(errors) * pairs)[known], freedom)
    deviations = np.full(pairs.size, np.inf)
    deviations[known] = np.maximum(np.sqrt(per_pair / pairs[known]), _LEAST_DEVIATION)
    return deviations


class Whitener:
    """A linear map on a run of lags that turns their noise into unit white noise."""

    def __init__(self, errors: Floats, deviations: Floats, freedom: float) -> None:
        self._weights = 1 / deviations
        self._deviations = np.where(np.isfinite(deviations), deviations, 0)
        transformed = dct(errors * self._weights, norm="ortho")
        variances = pooled(column_variances(transformed), freedom)
        self._spread = np.sqrt(np.maximum(variances, _LEAST_RELATIVE_VARIANCE))
        self.errors: Floats = transformed / self._spread

    def whiten(self, values: Floats) -> Floats:
        return np.asarray(dct(values * self._weights, norm="ortho") / self._spread)

    def restore(self, white: Floats) -> Floats:
        return np.asarray(idct(white * self._spread, norm="ortho") * self._deviations)

    def transposed(self, white: Floats) -> Floats:
        return np.asarray(idct(white / self._spread, norm="ortho") * self._weights)
