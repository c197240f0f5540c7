"""Which reports the jackknife leaves out together.

A report's group depends on its device and its *block* of consecutive slots. The stored sums use
blocks of GROUP_SLOTS. A short stream fills too few of those, so it is summed again in shorter ones.
"""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from hushwave_server.estimation.uncertainty.jackknife import Jackknife
from hushwave_server.estimation.uncertainty.moments import score_covariances
from hushwave_server.reports.keys import GROUP_SLOTS, GROUPS, ORDINAL_BITS
from hushwave_server.reports.pair_sums import Strip, pair_sums, strips
from hushwave_server.reports.rows import ReportRows, with_history
from hushwave_server.reports.scores import scoring_for
from hushwave_server.reports.source import Reports
from hushwave_server.reports.sums import Sums
from hushwave_shared.arrays import Integers
from hushwave_shared.limits import STRETCH_SLOTS

# Few blocks give wide intervals: with this many degrees of freedom, about a fifth wider than with
# very many.
_ENOUGH_DEGREES_OF_FREEDOM = 6.5
# Short blocks miss slow dependence. So accept as few degrees of freedom as this, if halving the
# block would make it shorter than so many half-lives of the autocorrelation.
_LEAST_DEGREES_OF_FREEDOM = 2.5
_HALF_LIVES_IN_A_BLOCK = 10


def groups_of(rows: ReportRows, block: int) -> Integers:
    """The group of each slot, for blocks of `block` slots, a power of two.

    Where a block covers whole rows the result has one column, which broadcasts over the slots.
    """
    indices = rows.first_indices[:, None] + np.arange(STRETCH_SLOTS if block < STRETCH_SLOTS else 1)
    return np.asarray(((rows.devices[:, None] >> ORDINAL_BITS) + indices // block) % GROUPS)


def longest_block(
    sizes_at: Callable[[int], Integers], half_life: Callable[[], int] = lambda: 0
) -> int:
    """The longest block, in slots, that gives enough degrees of freedom, or else the most.

    `sizes_at(block)` counts the reports by group, and optionally by bin. `half_life()` is in slots,
    and is a function because few streams need it computed.
    """
    degrees_by_block: dict[int, float] = {}
    for halvings in range(GROUP_SLOTS.bit_length()):
        block = GROUP_SLOTS >> halvings
        sizes = sizes_at(block)
        # Where there are bins, average their degrees of freedom, weighted by their reports.
        weighted = np.nan_to_num(Jackknife(sizes).degrees_of_freedom) * sizes.sum(axis=0)
        degrees_of_freedom = degrees_by_block[block] = weighted.sum() / max(sizes.sum(), 1)
        if degrees_of_freedom >= _ENOUGH_DEGREES_OF_FREEDOM:
            break
        if (
            degrees_of_freedom >= _LEAST_DEGREES_OF_FREEDOM
            and block // 2 < _HALF_LIVES_IN_A_BLOCK * half_life()
        ):
            break
    return max(degrees_by_block, key=degrees_by_block.__getitem__)


class Grouping:
    """Reports in enough groups for a jackknife. Only a short stream needs a scan for that."""

    def __init__(self, reports: Reports) -> None:
        self.reports = reports
        self._block = longest_block(self._sizes, self._half_life)

    def strips(self, max_lag: int) -> Iterator[Strip]:
        """Scan the reports as strips, each labelled with its group under the chosen block."""
        for rows, history in with_history(self.reports.scan(), max_lag):
            if self._block == GROUP_SLOTS:
                yield from strips(rows, history, max_lag)
                continue
            groups = groups_of(rows, self._block)
            for group in range(GROUPS):
                part = ReportRows(rows.keys, rows.codes * (groups == group)).occupied()
                yield from (strip._replace(group=group) for strip in strips(part, history, max_lag))

    @cached_property
    def sums(self) -> Sums:
        """The sums by group: the stored ones, unless the block had to be shortened."""
        stored = self.reports.sums
        if self._block == GROUP_SLOTS:
            return stored
        scoring = scoring_for(self.reports.stream)
        sums = Sums.zeros(scoring, stored.max_lag)
        sums.fleet[:] = stored.fleet
        for strip in self.strips(stored.max_lag):
            by_lag = np.rint(pair_sums(strip, scoring.score, stored.max_lag)).astype(np.int64)
            for target, terms in zip(
                (sums.pairs, sums.products, sums.score_sums), by_lag, strict=True
            ):
                target[strip.group] += terms
            categories = scoring.category(strip.later[strip.later != 0])
            sums.counts[strip.group] += np.bincount(categories, minlength=scoring.category_count)
        return sums

    def _half_life(self) -> int:
        """For how many lags the scores' covariance stays above half of that at lag 1."""
        covariances = np.abs(score_covariances(self.reports.sums)[0, 1:])
        return int(np.logical_and.accumulate(covariances > covariances[0] / 2).sum())

    def _sizes(self, block: int) -> Integers:
        if block == GROUP_SLOTS:
            return self.reports.sums.pairs[:, 0]
        sizes = np.zeros(GROUPS, dtype=np.int64)
        for rows in self.reports.scan():
            groups = np.broadcast_to(groups_of(rows, block), rows.codes.shape)
            sizes += np.bincount(groups[rows.codes != 0], minlength=GROUPS)
        return sizes
