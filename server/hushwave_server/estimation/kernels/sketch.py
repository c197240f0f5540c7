"""The model of the `sketch` kernel: that of `range` for its sampled readings, and more."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from hushwave_server.estimation.kernels.base import Fit, Suggestion
from hushwave_server.estimation.kernels.bins import BinTotals
from hushwave_server.estimation.kernels.range import RangeModel
from hushwave_server.estimation.uncertainty.jackknife import ratio, replicates
from hushwave_server.estimation.uncertainty.moments import Marginals
from hushwave_server.reports.summaries.sketch import SketchSums
from hushwave_shared import RangeKernel, SketchKernel, Stream
from hushwave_shared.arrays import Floats
from hushwave_shared.durations import WEEK
from hushwave_shared.kernels.directions import ENTRY_SCALE
from hushwave_shared.kernels.sketch import QUESTION_WEIGHTS, Question
from hushwave_shared.limits import MAX_EPOCH_SLOTS, MIN_EPOCH_SLOTS
from hushwave_shared.queries import PlanOptions

DEPENDENCE_SHARE = QUESTION_WEIGHTS[Question.DEPENDENCE] / sum(QUESTION_WEIGHTS)
_READING_SHARE = QUESTION_WEIGHTS[Question.READING] / sum(QUESTION_WEIGHTS)
# The length of an epoch's autocorrelation as a vector. Two days of lags give 1.4 on half-hourly
# Australian homes, and one day 1.7 on quarter-hourly Swiss ones. White noise has 1.2.
TYPICAL_LENGTH = 1.5
# What each lag adds to that length's square: between the Australian homes' and the Swiss ones'.
_MEAN_SQUARE_CORRELATION = 0.014
_SUGGESTED_EPOCH = 336  # a week of half hours
# A bin's variance is shrunk towards that of all the bins, as if by this many further reports.
_PRIOR_REPORTS = 20
# A variance is null if its standard error, over the range squared, is larger: its interval would
# hold over half of all the variances that the range allows.
_MOST_VARIANCE_ERROR = 1 / 32


class SketchModel(RangeModel):
    no_totals = (
        "A sketch stream gives no total, since a report does not say how many readings its epoch "
        "had: multiply the mean by the readings that a step should have."
    )

    def __init__(self, kernel: SketchKernel, alpha: float) -> None:
        super().__init__(RangeKernel(low=kernel.low, high=kernel.high), alpha)
        nearest = kernel.mechanism(alpha).nearest
        self._choices = choices = nearest.choices
        # The answered direction's mean, over the unit vector that it answers for.
        self._direction_gain = _expected_maximum(choices) * (
            nearest.truth_probability - nearest.lie_probability
        )
        # The standard deviation of one entry of one report's unbiased guess at that vector.
        self.direction_noise = math.sqrt(1 - 1 / choices) / self._direction_gain

    def fit(self, marginals: Marginals, level: float) -> Fit:
        """Nothing is divided by the variance here, so it need not be clear of 0 to be shown.

        If it had to be, a noisy one would be shown only when it came out too high.
        """
        fit = super().fit(marginals, level)
        if fit.shortfall == math.inf:
            return fit
        means = self._share_of_range(marginals.mean_score)
        variances = self._survival(marginals, noise=0).variance(means) * self._width**2
        variance = marginals.jackknife.quantity(variances, (0, self._width**2 / 4))
        excess = float(variance.standard_error) / (_MOST_VARIANCE_ERROR * self._width**2)
        if not excess <= 1:
            return replace(fit, variance=None, shortfall=2 * excess**2)
        return replace(fit, variance=variance.interval(level), shortfall=0)

    def unit_vectors(self, sums: SketchSums) -> Floats:
        """Replicates of the mean of the epochs' `dependence_vectors`, each scaled to length 1."""
        scale = self._choices * ENTRY_SCALE * self._direction_gain
        return ratio(replicates(sums.directions), scale * replicates(sums.dependences))

    def deviations(self, sums: SketchSums) -> Floats:
        """Replicates of the mean of the epochs' standard deviations, in the readings' unit."""
        counts, scores = replicates(sums.spreads).T
        return self._width / 2 * self._share_of_range(ratio(scores, counts))

    def _bin_variances(self, totals: BinTotals) -> Floats:
        """All of a score's variance, since which readings were sampled is chance too."""
        counts, scores, squares = totals
        overall = squares.sum() / counts.sum() - (scores.sum() / counts.sum()) ** 2
        scatter = squares - scores**2 / counts + _PRIOR_REPORTS * overall
        return np.asarray(scatter.clip(0) / (counts - 1 + _PRIOR_REPORTS) / self._score_span**2)

    @classmethod
    def suggest(cls, options: PlanOptions) -> Suggestion:
        """The noise is for readings like households', and counts epochs as reports."""
        single, interval = RangeModel.suggest(options), options.interval_seconds
        week = min(max(WEEK // interval, MIN_EPOCH_SLOTS), MAX_EPOCH_SLOTS) if interval else None
        ends = single.kernel.model_dump(exclude={"name"})
        kernel = SketchKernel(**ends, epoch=options.epoch or week or _SUGGESTED_EPOCH)
        stream = Stream(name="s", alpha=options.alpha, kernel=kernel, interval_seconds=interval)
        squared_length = 1 + _MEAN_SQUARE_CORRELATION * max(stream.max_lag, options.lag or 0)
        noise = cls(kernel, options.alpha).direction_noise
        # Which reading is sampled is chance too, so the readings' own variance counts.
        variance = single.reading_noise**2 + options.readings.deviation**2
        return Suggestion(
            kernel,
            noise * math.sqrt(squared_length / DEPENDENCE_SHARE),
            math.sqrt(variance / _READING_SHARE),
        )


def _expected_maximum(count: int) -> float:
    """Of this many standard normal numbers."""
    points = np.linspace(0, 10, 2001)
    return float(np.trapezoid(1 - ndtr(points) ** count - ndtr(-points) ** count, points))
