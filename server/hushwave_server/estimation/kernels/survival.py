"""The distribution of readings from 0 to 1, from noisy answers to "is it above this?"."""

import math

import numpy as np
from scipy.optimize import isotonic_regression

from hushwave_server.estimation.uncertainty.jackknife import Jackknife, Quantity, ratio
from hushwave_shared.arrays import Floats

HISTOGRAM_BINS = 16
# The standard error wanted of the share of readings at an end of the range. A smaller one pools
# more thresholds, and so counts more readings near an end as lying at it.
_END_SHARE_ERROR = 0.015
# A histogram's edge is blurred over _BLUR_FACTOR * noise**_BLUR_POWER of the range, trading bias
# for noise. The power gives the usual n^(-1/5) bandwidth of a kernel smoother.
_BLUR_FACTOR, _BLUR_POWER = 0.2, 0.4


class Survival:
    """The survival function P(reading > t), at evenly spaced thresholds t.

    `asked` holds replicates of the share of reports that answer for each threshold, and `above` of
    the debiased share that answer for it and lie above it. `noise` is the standard error of the
    mean, and sets how many thresholds are pooled.
    """

    def __init__(self, asked: Floats, above: Floats, jackknife: Jackknife, noise: float) -> None:
        self._asked, self._above, self._jackknife, self._noise = asked, above, jackknife, noise
        self.threshold_count = asked.shape[1]
        self._thresholds = (np.arange(self.threshold_count) + 0.5) / self.threshold_count

    def variance(self, mean: Floats) -> Floats:
        """Replicates of the variance, from those of the mean.

        Uses E(x - c)² = ∫ 2(t - c)(P(x > t) - 1{c > t}) dt, which is least noisy for c near the
        mean.
        """
        center = round(float(mean[0].clip(0, 1)) * self.threshold_count) / self.threshold_count
        excess = self._above - self._asked * (self._thresholds < center)
        squares = excess @ (2 * (self._thresholds - center)) / self._asked.sum(axis=1)
        return np.asarray(squares - (mean - center) ** 2)

    def inside_and_top_shares(self) -> tuple[Quantity, float]:
        """The share of readings clear of both ends, and the share at the top."""
        # How many thresholds to pool at each end.
        width = min(
            math.ceil(2 * (self._noise / _END_SHARE_ERROR) ** 2 * self.threshold_count),
            self.threshold_count // 2,
        )
        is_bottom = np.arange(self.threshold_count) < max(width, 1)
        above_bottom, at_top = self._pooled(np.column_stack([is_bottom, is_bottom[::-1]])).T
        return self._jackknife.quantity(above_bottom - at_top), float(at_top[0])

    def histogram(self) -> Quantity:
        """The share in each equal bin. No share is negative, and they add up to 1."""
        # In thresholds, and at most one bin.
        blur = min(
            math.ceil(_BLUR_FACTOR * self._noise**_BLUR_POWER * self.threshold_count),
            self.threshold_count // HISTOGRAM_BINS,
        )
        distances = (
            np.abs(self._thresholds[:, None] - np.arange(1, HISTOGRAM_BINS) / HISTOGRAM_BINS)
            * self.threshold_count
        )
        above = self._pooled((max(blur, 1) - distances).clip(0))
        shares = self._jackknife.quantity(-np.diff(above, prepend=1, append=0))
        falling = isotonic_regression(np.nan_to_num(above[0]), increasing=False).x.clip(0, 1)
        value = np.abs(np.diff(falling, prepend=1, append=0))
        return Quantity(
            value, shares.pivot, shares.errors, shares.degrees_of_freedom, limits=(0, 1)
        )

    def _pooled(self, windows: Floats) -> Floats:
        """Replicates of P(reading > t), averaged over each column of weights on the thresholds."""
        return ratio(self._above @ windows, self._asked @ windows)
