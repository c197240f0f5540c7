"""The vector that stands for an epoch's dependence. docs/sketch.md defines it.

No privacy rests on this arithmetic: it only picks the true answer, which is then randomized.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hushwave_shared.limits import MAX_MAGNITUDE

# Gaps are regular if a lag has more pairs than a shorter one, by over one in this many of the
# epoch's readings. In a week of half hours that takes four hours missing from each day.
_READINGS_PER_REGAINED_PAIR = 8


def dependence_vectors(epochs: NDArray[np.float64], max_lag: int) -> NDArray[np.float64]:
    """For each row, its autocovariance at lags 0 to `max_lag`, and then a 0.

    Regular gaps leave some lags without pairs, and show a cycle at only some of its phases. A row
    that has them gives all zeros and then a 1, so the server learns their share, under the same α.
    """
    present = ~np.isnan(epochs)
    values = epochs.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)
    # Less one of its own readings a constant epoch is exactly 0, which less its mean it may not be.
    values -= np.nanmax(values, axis=1, keepdims=True)
    values = np.where(present, values - np.nanmean(values, axis=1, keepdims=True), 0)
    pairs = np.rint(_lagged_sums(present[:1] if present.all() else present, max_lag))
    regained = (pairs - np.minimum.accumulate(pairs, axis=1)).max(axis=1)
    has_regular_gaps = _READINGS_PER_REGAINED_PAIR * regained > pairs[:, 0]
    has_regular_gaps |= pairs.min(axis=1) == 0

    vectors = np.empty((len(epochs), max_lag + 2))
    vectors[:, :-1] = _lagged_sums(values, max_lag) / pairs.clip(1) * ~has_regular_gaps[:, None]
    vectors[:, -1] = has_regular_gaps
    return vectors


def _lagged_sums(rows: NDArray[Any], max_lag: int) -> NDArray[np.float64]:
    """For each row x and each lag h from 0, the sum of x[t] * x[t + h]."""
    size = 1 << (rows.shape[1] + max_lag - 1).bit_length()
    spectra = np.fft.rfft(rows, size)
    return np.fft.irfft(spectra.real**2 + spectra.imag**2, size)[:, : max_lag + 1]
