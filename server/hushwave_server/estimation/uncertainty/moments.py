"""Replicates of the scores' moments, from their sums."""

from typing import Any, NamedTuple

import numpy as np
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

    `shares` (by category), `mean_score` and `score_variance` are replicates.
    """

    def __init__(self, sums: GroupSums, jackknife: Jackknife, levels: DeviceLevels) -> None:
        reports = replicates(sums.pairs[:, 0])
        self.reports = int(reports[0])
        self.jackknife = jackknife
        self.shares = ratio(replicates(sums.counts), reports[:, None])
        self.mean_score = mean_scores(sums)
        self.score_variance = ratio(replicates(sums.products[:, 0]), reports) - self.mean_score**2
        self.devices = levels.devices if levels.devices < levels.reports else 1
        self.level_covariance = level_covariance(levels)

    def is_clearly_positive(self, replicated: Floats) -> bool:
        """Whether the statistic with these replicates is CLEAR_OF_ZERO standard errors above 0."""
        return bool(
            replicated[0] > CLEAR_OF_ZERO * self.jackknife.quantity(replicated).standard_error
        )


def weighted_median(values: NDArray[Any], weights: Integers) -> float:
    """The least value with half of the weight at or below it. `np.quantile` is far slower."""
    order = np.argsort(values, kind="stable")
    below = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(2 * below, below[-1])]])


def level_covariance(levels: DeviceLevels) -> float:
    """The mean covariance of two different scores of one device; 0 if that says nothing."""
    devices, reports, total, cross_products, device_means = levels
    if not 1 < devices < reports:
        return 0.0
    mean = total / reports
    return (cross_products - 2 * mean * (total - device_means)) / (reports - devices) + mean**2


def mean_scores(sums: GroupSums) -> Floats:
    """Replicates of the mean score."""
    return ratio(replicates(sums.score_sums[:, 0]), 2 * replicates(sums.pairs[:, 0]))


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
