"""The model of the `range` kernel, which assumes no distribution.

The expected score is linear in the clipped reading, so its link is a straight line.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.special import gammaincinv, ndtri

from hushwave_server.estimation.kernels.base import (
    QUANTILE_PROBABILITIES,
    WELL_CLEAR,
    Fit,
    KernelModel,
    Suggestion,
)
from hushwave_server.estimation.kernels.bins import BinMeans, BinTotals
from hushwave_server.estimation.kernels.clipping import Clipping
from hushwave_server.estimation.kernels.link import Link
from hushwave_server.estimation.kernels.survival import HISTOGRAM_BINS, Survival
from hushwave_server.estimation.uncertainty.jackknife import (
    Jackknife,
    Quantity,
)
from hushwave_server.estimation.uncertainty.moments import CLEAR_OF_ZERO, Marginals
from hushwave_server.reports.scores.range import RangeScoring
from hushwave_shared import InvalidInput, RangeKernel
from hushwave_shared.arrays import Floats, Integers
from hushwave_shared.kernels.range import DITHERS, RangeMechanism
from hushwave_shared.queries import PlanOptions
from hushwave_shared.results import Histogram, Quantiles

# A suggested range reaches this many deviations to each side of the mean.
_SUGGESTED_DEVIATIONS = 2.5
# The deviation assumed when guessing how many reports are needed, as a share of the range.
_TYPICAL_DEVIATION = 1 / 6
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
        self._mechanism = mechanism = RangeMechanism(kernel, alpha)
        self._low, self._high, self._width = kernel.low, kernel.high, kernel.high - kernel.low
        self.most_useful_error = _MOST_NOISE * self._width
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
        survival = self._survival(marginals, noise)
        means = self._share_of_range(marginals.mean_score)
        mean = self._readings(means, jackknife).interval(level) if noise < _MOST_NOISE else None
        histogram = self._histogram(survival, level)
        counts = np.rint(marginals.shares[0] * marginals.reports).astype(np.int64)
        clipping = Clipping(self._mechanism, counts, means[0])
        fit = Fit(
            noise_ratio=math.inf,
            mean=None if mean is None else clipping.as_bound(mean),
            histogram=histogram,
            clipped=None if mean is None else clipping.shares(level),
            quantiles=None if histogram is None else self._quantiles(survival, counts, level),
            findings=clipping.findings(),
        )
        if clipping.is_nearly_total:
            return replace(fit, shortfall=math.inf)

        advice = None
        variances = survival.variance(means)
        # A step or a heat wave makes the jackknife's error large, yet shows that the readings vary.
        # Only noise can fake a variance, and its effect is at most twice that on the mean.
        error = min(float(jackknife.quantity(variances).standard_error), 2 * noise)
        # Rounding to the thresholds leaves up to this much variance in a constant reading.
        resolution = 1 / survival.threshold_count**2
        most_variance = max(variances[0], 0) + 2 * error + resolution
        if most_variance < 1 / _MOST_DEVIATIONS_IN_RANGE**2:
            advice = "The readings fill little of the range: make a stream with a narrower one."
        if variances[0] <= CLEAR_OF_ZERO * error + resolution:
            guess = max(variances[0], min(most_variance, _TYPICAL_DEVIATION**2) / 2)
            shortfall = (WELL_CLEAR * error / guess) ** 2 if error > resolution else math.inf
            return replace(
                fit, noise_ratio=score_variance / guess, shortfall=shortfall, advice=advice
            )
        variance = jackknife.quantity(variances * self._width**2, (0, self._width**2 / 4))
        return replace(
            fit,
            noise_ratio=score_variance / variances[0],
            advice=advice,
            variance=variance.skewed_upward().interval(level),
            variances=variances * self._width**2,
            link=Link.linear(variances * self._score_span**2),
        )

    def bin_means(self, totals: BinTotals, category_counts: Integers) -> BinMeans:
        counts, scores, _ = totals
        mean = self._share_of_range(scores.sum() / counts.sum())
        clipping = Clipping(self._mechanism, category_counts, float(mean))
        if clipping.is_nearly_total:
            return BinMeans.withheld(counts.size, clipping.findings())
        return BinMeans(
            value=self._low + self._width * self._share_of_range(scores / counts),
            error=self._width * np.sqrt(self._bin_variances(totals) / counts),
            influence=self._width / self._gain / counts,
            findings=clipping.findings(),
            # An end at 0 is taken for a natural floor, unless clipping is found there.
            limits=(self._low or -math.inf, self._high or math.inf),
        )

    def _bin_variances(self, totals: BinTotals) -> Floats:
        """The variance that privacy adds to a reading, as a share of the range, in each bin.

        With gain g, reported level L counted from the middle, and V the variance of an even choice
        of level, a score in levels has variance (1 - g)·(E L² + g·V) + g² / 12 about its mean.
        """
        gain, levels, spread = self._gain, self._levels, totals.spreads / totals.counts
        in_levels = (1 - gain) * (spread / 4 + gain * (levels**2 - 1) / 12) + gain**2 / 12
        return in_levels / (gain * (levels - 1)) ** 2

    @classmethod
    def suggest(cls, options: PlanOptions) -> Suggestion:
        mean, deviation = options.readings
        low = mean - _SUGGESTED_DEVIATIONS * deviation if options.low is None else options.low
        high = mean + _SUGGESTED_DEVIATIONS * deviation if options.high is None else options.high
        if not low < mean < high:
            raise InvalidInput("mean", f"must lie between low ({low:g}) and high ({high:g})")
        nearer, further = sorted([mean - low, high - mean])
        if nearer < deviation / 20:
            raise InvalidInput("deviation", "is too large for a mean so close to low or high")
        readings = nearer + deviation * ndtri(_PROBABILITIES)
        if is_like_load := further > 2 * nearer:
            # A mean close to one end suggests a floor there and a long tail, as electrical load
            # has, so assume a gamma distribution.
            shape = (nearer / deviation) ** 2
            readings = gammaincinv(shape, _PROBABILITIES) * nearer / shape
        kernel = RangeKernel(low=low, high=high)
        noise_ratio = cls(kernel, options.alpha)._noise_ratio(readings / (high - low))
        # The ratio is also a report's variance over the readings', of which 1 is their own.
        noise = readings.clip(0, high - low).std() * math.sqrt(max(noise_ratio - 1, 1e-6))
        return Suggestion(kernel, noise_ratio, float(noise), is_like_load)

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

    def _quantiles(self, survival: Survival, counts: Integers, level: float) -> Quantiles:
        # By level and then by falling dither, which is the order of the thresholds.
        at_most = counts.reshape(-1, self._levels)[::-1].cumsum(axis=1).T
        asked = at_most[-1]
        chance = (at_most[:-1] + 0.5) / (asked + 1)
        noise = asked * chance * (1 - chance) / (self._gain * counts.sum()) ** 2
        shares = survival.quantiles(QUANTILE_PROBABILITIES, level, noise.ravel())
        readings = {name: self._low + self._width * each for name, each in shares.items()}
        return Quantiles(probability=QUANTILE_PROBABILITIES, **readings)
