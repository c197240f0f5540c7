"""Replicates of the scores' moments, from their sums."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import circulant
from scipy.optimize import nnls

from hushwave_server.estimation.uncertainty.jackknife import Jackknife, ratio, replicates
from hushwave_server.reports.keys import GROUPS
from hushwave_server.reports.sums import Sums
from hushwave_shared.arrays import Floats, Integers

# A divisor must be this many standard errors above zero for the ratio's interval to hold.
CLEAR_OF_ZERO = 3
# Removing device levels also removes some chance error, which is then scaled back up. If less than
# this share of its variance is kept, the scaling would be too unsteady.
_LEAST_VARIANCE_KEPT = 0.2


class Marginals:
    """Statistics of single reports, as opposed to pairs.

    They come from each group's counts by category, sum of scores and sum of squared scores.
    `shares` (by category), `mean_score` and `score_variance` are replicates.
    """

    def __init__(self, counts: Integers, totals: NDArray[Any], squares: NDArray[Any]) -> None:
        sizes = counts.sum(axis=1)
        reports = replicates(sizes)
        self.reports = int(reports[0])
        self.jackknife = Jackknife(sizes)
        self.shares = ratio(replicates(counts), reports[:, None])
        self.mean_score = ratio(replicates(totals), reports)
        self.score_variance = ratio(replicates(squares), reports) - self.mean_score**2
        # `from_sums` may take the devices' levels out of these errors. Use them only for a mean
        # that is linear in the scores: levels also distort a fitted normal law.
        self.mean_errors = self.jackknife.quantity(self.mean_score).errors
        self.devices = 1
        # The mean covariance of two different scores of one device.
        self.level_covariance = 0.0

    @classmethod
    def from_sums(cls, sums: Sums) -> Self:
        """Also sets the number of devices and the effect of their levels."""
        marginals = cls(sums.counts, sums.score_sums[:, 0] // 2, sums.products[:, 0])
        jackknife_errors, deviation = (
            marginals.mean_errors,
            np.sqrt(max(marginals.score_variance[0], 0)),
        )
        errors = _errors_without_levels(sums, marginals.mean_score[0], deviation)
        # Switch only if that at least halves the variance. Always taking the smaller of two noisy
        # estimates would understate the error.
        if errors is not None and errors @ errors < jackknife_errors @ jackknife_errors / 2:
            marginals.mean_errors = errors
        devices, reports, total, cross, device_means = sums.fleet.sum(axis=0).tolist()
        if 1 < devices < reports:
            mean = total / reports
            centred = (cross - 2 * mean * (total - device_means)) / (reports - devices) + mean**2
            marginals.devices, marginals.level_covariance = devices, centred
        return marginals

    def is_clearly_positive(self, replicated: Floats) -> bool:
        """Whether the statistic with these replicates is CLEAR_OF_ZERO standard errors above 0."""
        return bool(
            replicated[0] > CLEAR_OF_ZERO * self.jackknife.quantity(replicated).standard_error
        )


def _errors_without_levels(sums: Sums, mean: float, deviation: float) -> Floats | None:
    """Errors of the mean score, without the part due to groups holding different devices.

    A device moves on to the next group with each block of time. So where devices report over the
    same span, a group is a mix of the hash groups before it, each weighted by one block's share of
    the reports. Non-negative least squares finds those shares, and the residuals are the errors.
    None if nearly all reports lie in one block, where levels look like chance, or in very many.
    """
    sizes = np.array([sums.pairs[:, 0], sums.fleet[:, 1]])
    excess = np.array([sums.score_sums[:, 0] / 2, sums.fleet[:, 2]]) - mean * sizes
    by_group, by_hash = np.stack([excess, deviation * sizes], axis=1) / sums.reports
    mixes = circulant(by_hash[0]), circulant(by_hash[1])
    shares = nnls(np.vstack(mixes), by_group.ravel(), maxiter=100 * GROUPS)[0]
    # Subtracting the mix removes `overlap` of the chance variance too, and fitting removes 1 /
    # GROUPS for each of about 1 / overlap blocks.
    overlap = max(float(shares @ shares), 1 / GROUPS)
    variance_kept = 1 - overlap - 1 / (overlap * GROUPS)
    return (
        (mixes[0] @ shares - by_group[0]) / np.sqrt(variance_kept)
        if variance_kept > _LEAST_VARIANCE_KEPT
        else None
    )


def score_covariances(sums: Sums) -> Floats:
    """Replicates of the scores' covariance at each lag from 0, about the mean of all reports."""
    pairs, score_sums = replicates(sums.pairs), replicates(sums.score_sums)
    mean = ratio(score_sums[:, :1], 2 * pairs[:, :1])
    return ratio(replicates(sums.products) - mean * score_sums, pairs) + mean**2
