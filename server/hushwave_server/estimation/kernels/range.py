"""The model of the `range` kernel, which assumes no distribution.

The expected score is linear in the clipped reading, so its link is a straight line.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.special import gammaincinv, ndtri

from hushwave_server.estimation.kernels.base import WELL_CLEAR, Fit, KernelModel
from hushwave_server.estimation.kernels.link import Link
from hushwave_server.estimation.kernels.survival import HISTOGRAM_BINS, Survival
from hushwave_server.estimation.uncertainty.jackknife import (
    USUAL_LEVEL,
    Jackknife,
    Quantity,
    ratio,
    replicates,
)
from hushwave_server.estimation.uncertainty.moments import CLEAR_OF_ZERO, Marginals
from hushwave_server.reports.scores.range import RangeScoring
from hushwave_shared import InvalidInput, RangeKernel
from hushwave_shared.arrays import Floats, Integers
from hushwave_shared.kernels.range import DITHERS, RangeMechanism
from hushwave_shared.queries import PlanOptions
from hushwave_shared.results import Histogram

# A suggested range reaches this many deviations to each side of the mean.
_SUGGESTED_DEVIATIONS = 2.5
# The deviation assumed when guessing how many reports are needed, as a share of the range.
_TYPICAL_DEVIATION = 1 / 6
# With under this share of the readings clear of the ends, what varies is mostly the clipping.
_LEAST_INSIDE = 0.1
# A mean is null if its standard error, as a share of the range, is larger: its interval would be
# wider than the range.
_MOST_NOISE = 0.25
# A histogram is null if its shares have a larger standard error on average: twice an even share.
_MOST_HISTOGRAM_ERROR = 2 / HISTOGRAM_BINS
# Advise a narrower range if it is surely more than this many deviations wide.
_MOST_DEVIATIONS_IN_RANGE = 20
# Quantiles at these probabilities stand in for a sample of readings.
_PROBABILITIES = (np.arange(1000) + 0.5) / 1000


class RangeModel(KernelModel):
    """Works on readings as shares of the range, from 0 to 1, and returns their own unit."""

    assumed_distribution = "none"

    def __init__(self, kernel: RangeKernel, alpha: float) -> None:
        mechanism = RangeMechanism(kernel, alpha)
        self._low, self._high, self._width = kernel.low, kernel.high, kernel.high - kernel.low
        self._levels = levels = mechanism.levels
        self._lie_probability = mechanism.response.lie_probability
        self._gain = mechanism.response.truth_probability - self._lie_probability

        scoring = RangeScoring(mechanism, alpha)
        self._table = scoring.table
        # How much the expected score rises from a reading at `low` to one at `high`.
        self._score_span = 2 * scoring.half_level * (levels - 1) * self._gain
        self.noise_ratio = self._noise_ratio(0.5 + ndtri(_PROBABILITIES) * _TYPICAL_DEVIATION)

    def fit(self, marginals: Marginals, level: float) -> Fit:
        jackknife = marginals.jackknife
        score_variance = marginals.score_variance[0] / self._score_span**2
        noise = math.sqrt(max(score_variance, 0) / marginals.reports)
        survival, means = (
            self._survival(marginals, noise),
            self._share_of_range(marginals.mean_score),
        )
        errors = marginals.mean_errors * self._width / self._score_span
        readings = replace(self._readings(means, jackknife), errors=errors)
        mean = readings.interval(level) if noise < _MOST_NOISE else None
        histogram = self._histogram(survival, level)
        if advice := _clipping_advice(survival):
            return Fit(math.inf, math.inf, advice, mean, histogram=histogram)

        variances = survival.variance(means)
        error = float(jackknife.quantity(variances).standard_error)
        # Rounding to the thresholds leaves up to this much variance in a constant reading.
        resolution = 1 / survival.threshold_count**2
        most_variance = max(variances[0], 0) + 2 * error + resolution
        if most_variance < 1 / _MOST_DEVIATIONS_IN_RANGE**2:
            advice = "The readings fill little of the range: make a stream with a narrower one."
        if variances[0] <= CLEAR_OF_ZERO * error + resolution:
            guess = max(variances[0], min(most_variance, _TYPICAL_DEVIATION**2) / 2)
            shortfall = (WELL_CLEAR * error / guess) ** 2 if error > resolution else math.inf
            return Fit(score_variance / guess, shortfall, advice, mean, histogram=histogram)
        variance = jackknife.quantity(variances * self._width**2, (0, self._width**2 / 4))
        return Fit(
            noise_ratio=score_variance / variances[0],
            advice=advice,
            mean=mean,
            variance=variance.skewed_upward().interval(level),
            variances=variances * self._width**2,
            link=Link.linear(variances * self._score_span**2),
            histogram=histogram,
        )

    def bin_means(self, marginals: Marginals, sizes: Integers, totals: Floats) -> Quantity:
        counts = replicates(sizes)
        means = self._readings(
            self._share_of_range(ratio(replicates(totals), counts)), Jackknife(sizes)
        )
        noise = np.sqrt(ratio(marginals.score_variance[0], counts[0])) / self._score_span
        return means.where(noise < _MOST_NOISE)

    @classmethod
    def suggest(cls, options: PlanOptions) -> tuple[RangeKernel, float]:
        mean, deviation = options.mean, options.deviation
        low = mean - _SUGGESTED_DEVIATIONS * deviation if options.low is None else options.low
        high = mean + _SUGGESTED_DEVIATIONS * deviation if options.high is None else options.high
        if not low < mean < high:
            raise InvalidInput("mean", f"must lie between low ({low:g}) and high ({high:g})")
        nearer, further = sorted([mean - low, high - mean])
        if nearer < deviation / 20:
            raise InvalidInput("deviation", "is too large for a mean so close to low or high")
        readings = nearer + deviation * ndtri(_PROBABILITIES)
        if further > 2 * nearer:
            # A mean close to one end suggests a floor there and a long tail, as electrical load
            # has, so assume a gamma distribution.
            shape = (nearer / deviation) ** 2
            readings = gammaincinv(shape, _PROBABILITIES) * nearer / shape
        kernel = RangeKernel(low=low, high=high)
        return kernel, cls(kernel, options.alpha)._noise_ratio(readings / (high - low))

    def _noise_ratio(self, readings: Floats) -> float:
        """`Fit.noise_ratio` for a sample of readings, computed from the table of scores."""
        readings, dither = readings.clip(0, 1), np.arange(DITHERS)
        true_level = (readings[:, None] * (self._levels - 1) + (dither + 0.5) / DITHERS).astype(int)
        squares = self._table**2
        mean_square = self._gain * squares[dither, true_level].mean()
        mean_square += self._lie_probability * squares.sum(axis=1).mean()
        score_variance = mean_square / self._score_span**2 - (readings.mean() - 0.5) ** 2
        return float(score_variance / max(readings.var(), 1e-30))

    def _share_of_range(self, mean_score: Floats) -> Floats:
        return 0.5 + mean_score / self._score_span

    def _readings(self, shares: Floats, jackknife: Jackknife) -> Quantity:
        return jackknife.quantity(self._low + self._width * shares, (self._low, self._high))

    def _survival(self, marginals: Marginals, noise: float) -> Survival:
        """Read each report as answers to "is the reading above this threshold?".

        Counted in levels, the true level is above j when the reading is above j + 1 less the
        dither.
        """
        replicate_count = len(marginals.shares)
        shares = marginals.shares.reshape(replicate_count, -1, self._levels).transpose(0, 2, 1)[
            ..., ::-1
        ]
        is_higher = np.triu(np.ones((self._levels - 1, self._levels)), 1)
        unbiased = (
            is_higher - self._lie_probability * is_higher.sum(axis=1, keepdims=True)
        ) / self._gain
        asked = np.tile(shares.sum(axis=1), self._levels - 1)
        return Survival(
            asked, (unbiased @ shares).reshape(replicate_count, -1), marginals.jackknife, noise
        )

    def _histogram(self, survival: Survival, level: float) -> Histogram | None:
        shares = survival.histogram()
        if not shares.standard_error.mean() < _MOST_HISTOGRAM_ERROR:
            return None
        return Histogram(
            edges=np.linspace(self._low, self._high, HISTOGRAM_BINS + 1), **shares.band(level)
        )


def _clipping_advice(survival: Survival) -> str | None:
    """How to change the range if nearly all readings are clipped, or else None."""
    inside, at_top = survival.inside_and_top_shares()
    if not inside.band(USUAL_LEVEL)["high"] < _LEAST_INSIDE:
        return None
    if at_top > 0.75:
        where, remedy = "at or above high", "that reaches higher"
    elif at_top < 0.25:
        where, remedy = (
            "at or below low",
            "that reaches lower (or, if they lie just above low, is far narrower)",
        )
    else:
        where, remedy = "at both its ends", "that is wider"
    return (
        f"Nearly all readings lie outside the range, {where}: check their unit (Wh for kWh?), "
        f"or make a stream with a range {remedy}."
    )
