"""The law of readings from 0 to 1, from noisy answers to "is it above this threshold?"."""

import math

import numpy as np
from scipy.optimize import isotonic_regression

from hushwave_server.estimation.uncertainty.jackknife import Jackknife, Quantity, ratio
from hushwave_shared.arrays import Floats

BINS = 16


class Survival:
    """Replicates, by evenly spaced threshold, of the share of reports that were asked about it,
    and of the unbiased share that were asked and lay above.

    `noise` is the standard error of the mean. It sets how many thresholds are pooled.
    """

    def __init__(self, asked: Floats, above: Floats, jackknife: Jackknife, noise: float) -> None:
        self._asked, self._above, self._jackknife, self._noise = asked, above, jackknife, noise
        self.steps = asked.shape[1]
        self._thresholds = (np.arange(self.steps) + 0.5) / self.steps

    def variance(self, mean: Floats) -> Floats:
        """E(x - c)² = ∫ 2(t - c)(P(x > t) - 1{c > t}) dt, whose noise is least near the mean."""
        center = round(float(mean[0].clip(0, 1)) * self.steps) / self.steps
        excess = self._above - self._asked * (self._thresholds < center)
        squares = excess @ (2 * (self._thresholds - center)) / self._asked.sum(axis=1)
        return np.asarray(squares - (mean - center) ** 2)

    def ends(self) -> tuple[Quantity, float]:
        """The share of readings clear of both ends, and the share at the top."""
        # The narrowest ends that leave a standard error near 0.015.
        width = min(math.ceil(2 * (self._noise / 0.015) ** 2 * self.steps), self.steps // 2)
        is_bottom = np.arange(self.steps) < max(width, 1)
        above_bottom, at_top = self._pooled(np.column_stack([is_bottom, is_bottom[::-1]])).T
        return self._jackknife.quantity(above_bottom - at_top), float(at_top[0])

    def histogram(self) -> Quantity:
        """The share in each of BINS equal bins. No share is negative, and they add up to 1."""
        # Blurring an edge trades bias for noise, so the blur shrinks as reports arrive.
        blur = min(math.ceil(0.2 * self._noise**0.4 * self.steps), self.steps // BINS)
        distances = np.abs(self._thresholds[:, None] - np.arange(1, BINS) / BINS) * self.steps
        above = self._pooled((max(blur, 1) - distances).clip(0))
        shares = self._jackknife.quantity(-np.diff(above, prepend=1, append=0))
        falling = isotonic_regression(np.nan_to_num(above[0]), increasing=False).x.clip(0, 1)
        value = np.abs(np.diff(falling, prepend=1, append=0))
        return Quantity(
            value, shares.pivot, shares.errors, shares.degrees_of_freedom, limits=(0, 1)
        )

    def _pooled(self, windows: Floats) -> Floats:
        return ratio(self._above @ windows, self._asked @ windows)
