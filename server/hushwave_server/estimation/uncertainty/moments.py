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


class Marginals:
    """What the reports say one at a time, from each group's cell counts, Σs and Σs²."""

    def __init__(self, counts: Integers, totals: NDArray[Any], squares: NDArray[Any]) -> None:
        sizes = counts.sum(axis=1)
        reports = replicates(sizes)
        self.reports = int(reports[0])
        self.jackknife = Jackknife(sizes)
        self.shares = ratio(replicates(counts), reports[:, None])
        self.mean_score = ratio(replicates(totals), reports)
        self.score_variance = ratio(replicates(squares), reports) - self.mean_score**2
        # Only for a mean that is linear in the scores: levels would also bend a fitted law.
        self.mean_errors = self.jackknife.quantity(self.mean_score).errors
        self.devices, self.level_covariance = 1, 0.0  # of two scores of one device, on average

    @classmethod
    def of(cls, sums: Sums) -> Self:
        marginals = cls(sums.counts, sums.ends[:, 0] // 2, sums.products[:, 0])
        plain, deviation = marginals.mean_errors, np.sqrt(max(marginals.score_variance[0], 0))
        errors = _errors_without_levels(sums, marginals.mean_score[0], deviation)
        # Unless levels clearly matter, taking the smaller of two would understate the error.
        if errors is not None and errors @ errors < plain @ plain / 2:
            marginals.mean_errors = errors
        devices, reports, total, cross, device_means = sums.fleet.sum(axis=0).tolist()
        if 1 < devices < reports:
            mean = total / reports
            centred = (cross - 2 * mean * (total - device_means)) / (reports - devices) + mean**2
            marginals.devices, marginals.level_covariance = devices, centred
        return marginals

    def is_clearly_positive(self, rows: Floats) -> bool:
        return bool(rows[0] > CLEAR_OF_ZERO * self.jackknife.quantity(rows).standard_error)


def _errors_without_levels(sums: Sums, mean: float, deviation: float) -> Floats | None:
    """Errors of the mean score, less what comes of each group holding different devices.

    Where devices report over the same span, a group is a mix of the hash groups before it, each
    weighed by the share of the reports in one block of time. A fit finds those shares. None if
    nearly all reports lie in one block, where levels look like chance, or in very many.
    """
    sizes = np.array([sums.pairs[:, 0], sums.fleet[:, 1]])
    excess = np.array([sums.ends[:, 0] / 2, sums.fleet[:, 2]]) - mean * sizes
    by_group, by_hash = np.stack([excess, deviation * sizes], axis=1) / sums.reports
    mixes = circulant(by_hash[0]), circulant(by_hash[1])
    shares = nnls(np.vstack(mixes), by_group.ravel(), maxiter=100 * GROUPS)[0]
    # The mix takes some of the chance errors away too, and the fit a little for each block.
    overlap = max(float(shares @ shares), 1 / GROUPS)
    left = 1 - overlap - 1 / (overlap * GROUPS)
    return (mixes[0] @ shares - by_group[0]) / np.sqrt(left) if left > 0.2 else None


def score_covariances(sums: Sums) -> Floats:
    """By lag, about the mean of all the reports."""
    pairs, ends = replicates(sums.pairs), replicates(sums.ends)
    mean = ratio(ends[:, :1], 2 * pairs[:, :1])
    return ratio(replicates(sums.products) - mean * ends, pairs) + mean**2
