"""Replicates of the scores' moments, from their sums."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from hushwave_server.estimation.uncertainty.jackknife import Jackknife, ratio, replicates
from hushwave_server.reports.sums import DeviceLevels, Sums
from hushwave_shared.arrays import Floats, Integers

# A divisor must be this many standard errors above zero for the ratio's interval to hold.
CLEAR_OF_ZERO = 3


class GroupSums(NamedTuple):
    """The arrays of `Sums`, with a row for each of the jackknife's groups."""

    pairs: Integers
    products: Floats
    score_sums: Floats
    counts: Floats


class Marginals:
    """Statistics of single reports, as opposed to pairs.

    They come from each group's counts by category, sum of scores and sum of squared scores.
    `shares` (by category), `mean_score` and `score_variance` are replicates.
    """

    def __init__(
        self,
        counts: NDArray[Any],
        totals: NDArray[Any],
        squares: NDArray[Any],
        jackknife: Jackknife | None = None,
        levels: DeviceLevels | None = None,
    ) -> None:
        sizes = counts.sum(axis=1)
        reports = replicates(sizes)
        self.reports = round(reports[0])
        self.jackknife = jackknife or Jackknife(sizes)
        self.shares = ratio(replicates(counts), reports[:, None])
        self.mean_score = ratio(replicates(totals), reports)
        self.score_variance = ratio(replicates(squares), reports) - self.mean_score**2
        self.mean_errors = self.jackknife.quantity(self.mean_score).errors
        self.devices, self.level_covariance = 1, 0.0
        if levels is not None and 1 < levels.devices < levels.reports:
            self.devices, self.level_covariance = levels.devices, level_covariance(levels)

    def is_clearly_positive(self, replicated: Floats) -> bool:
        """Whether the statistic with these replicates is CLEAR_OF_ZERO standard errors above 0."""
        return bool(
            replicated[0] > CLEAR_OF_ZERO * self.jackknife.quantity(replicated).standard_error
        )


def level_covariance(levels: DeviceLevels) -> float:
    """The mean covariance of two different scores of one device; 0 if that says nothing."""
    devices, reports, total, cross_products, device_means = levels
    if not 1 < devices < reports:
        return 0.0
    mean = total / reports
    return (cross_products - 2 * mean * (total - device_means)) / (reports - devices) + mean**2


def score_covariances(sums: GroupSums) -> Floats:
    """Replicates of the scores' covariance at each lag from 0, about the mean of all reports."""
    return _covariances(*map(replicates, (sums.pairs, sums.products, sums.score_sums)))


def whole_covariances(sums: Sums) -> Floats:
    """Row 0 of `score_covariances`, which needs no groups."""
    totals = (each.sum(axis=0) for each in (sums.pairs, sums.products, sums.score_sums))
    return _covariances(*totals)


def _covariances(pairs: NDArray[Any], products: NDArray[Any], score_sums: NDArray[Any]) -> Floats:
    mean = ratio(score_sums[..., :1], 2 * pairs[..., :1])
    return ratio(products - mean * score_sums, pairs) + mean**2
