"""The distribution of readings from 0 to 1, from noisy answers to "is it above this?"."""

import math

import numpy as np
from scipy.optimize import isotonic_regression

from hushwave_server.estimation.uncertainty.jackknife import (
    Jackknife,
    Quantity,
    critical_value,
    ratio,
)
from hushwave_shared.arrays import Floats

HISTOGRAM_BINS = 16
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
        self._asked, self._above, self._jackknife = asked, above, jackknife
        self.threshold_count = asked.shape[1]
        self._thresholds = (np.arange(self.threshold_count) + 0.5) / self.threshold_count
        blur = math.ceil(_BLUR_FACTOR * noise**_BLUR_POWER * self.threshold_count)
        # How many thresholds to each side are averaged: no more than one bin of the histogram has.
        self._blur = max(min(blur, self.threshold_count // HISTOGRAM_BINS), 1)

    def variance(self, mean: Floats) -> Floats:
        """Replicates of the variance, from those of the mean.

        Uses E(x - c)² = ∫ 2(t - c)(P(x > t) - 1{c > t}) dt, which is least noisy for c near the
        mean.
        """
        center = round(float(mean[0].clip(0, 1)) * self.threshold_count) / self.threshold_count
        excess = self._above - self._asked * (self._thresholds < center)
        squares = excess @ (2 * (self._thresholds - center)) / self._asked.sum(axis=1)
        return np.asarray(squares - (mean - center) ** 2)

    def histogram(self) -> Quantity:
        """The share in each equal bin. No share is negative, and they add up to 1."""
        windows = self._windows(np.arange(1, HISTOGRAM_BINS) / HISTOGRAM_BINS)
        above = ratio(self._above @ windows, self._asked @ windows)
        shares = self._jackknife.quantity(-np.diff(above, prepend=1, append=0))
        falling = isotonic_regression(np.nan_to_num(above[0]), increasing=False).x.clip(0, 1)
        value = np.abs(np.diff(falling, prepend=1, append=0))
        return Quantity(
            value, shares.pivot, shares.errors, shares.degrees_of_freedom, limits=(0, 1)
        )

    def quantiles(self, probabilities: Floats, level: float, noise: Floats) -> dict[str, Floats]:
        """The fields of a `Band`: where the curve, and its band, fall to each 1 - probability.

        `noise` is the variance that privacy adds to each of `above`; the band holds that alone. NaN
        where a crossing is not between the first threshold and the last.
        """
        window = self._blur - np.abs(np.arange(1 - self._blur, self._blur))
        asked = np.convolve(self._asked[0], window, "same")
        is_known = asked > 0
        thresholds, asked = self._thresholds[is_known], asked[is_known]
        above = np.convolve(self._above[0], window, "same")[is_known] / asked
        variance = np.convolve(noise, window**2, "same")[is_known] / asked**2
        error = critical_value(math.inf, level) * np.sqrt(variance)
        crossings = {}
        for name, curve in {"value": above, "low": above - error, "high": above + error}.items():
            below = isotonic_regression(1 - curve).x
            crossings[name] = np.interp(probabilities, below, thresholds, np.nan, np.nan)
        # Blurring moves a crossing where many readings are equal, or their density changes fast.
        margin = self._blur / self.threshold_count / 2
        value = crossings["value"]
        low, high = crossings["low"] - margin, crossings["high"] + margin
        is_unknown = np.isnan(value)
        return {
            "value": value,
            "low": np.where(is_unknown | (low < 0), np.nan, low),
            "high": np.where(is_unknown | (high > 1), np.nan, high),
        }

    def _windows(self, points: Floats) -> Floats:
        """A column for each point, of weights on the thresholds near it."""
        distances = np.abs(self._thresholds[:, None] - points) * self.threshold_count
        return np.asarray(self._blur - distances).clip(0)
