"""Replicates of the scores' moments, from their sums."""

from typing import Any, Self

from numpy.typing import NDArray

from hushwave_server.estimation.jackknife import Jackknife, ratio, replicates
from hushwave_server.estimation.lagged import Floats
from hushwave_server.estimation.sheets import Integers
from hushwave_server.estimation.sums import Sums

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

    @classmethod
    def of(cls, sums: Sums) -> Self:
        return cls(sums.counts, sums.ends[:, 0] // 2, sums.products[:, 0])

    def is_clearly_positive(self, rows: Floats) -> bool:
        return bool(rows[0] > CLEAR_OF_ZERO * self.jackknife.quantity(rows).standard_error)


def score_covariances(sums: Sums) -> Floats:
    """By lag, about the mean of all the reports."""
    pairs, ends = replicates(sums.pairs), replicates(sums.ends)
    mean = ratio(ends[:, :1], 2 * pairs[:, :1])
    return ratio(replicates(sums.products) - mean * ends, pairs) + mean**2
