"""Scans by jackknife group, with shorter blocks of time where the stored ones are too few."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from hushwave_server.estimation.uncertainty.jackknife import Jackknife
from hushwave_server.estimation.uncertainty.moments import score_covariances
from hushwave_server.reports.keys import GROUP_SLOTS, GROUPS, PLACE_BITS
from hushwave_server.reports.pair_sums import Strip, pair_sums, strips
from hushwave_server.reports.rows import ReportRows, with_history
from hushwave_server.reports.scores import scoring_for
from hushwave_server.reports.source import Reports
from hushwave_server.reports.sums import Sums
from hushwave_shared.arrays import Integers
from hushwave_shared.limits import STRETCH_SLOTS

# Few blocks give wide intervals: with this many degrees of freedom, a fifth wider than with very
# many. But short blocks miss slow dependence, and to keep them long we make do with the least.
_ENOUGH_FREEDOM = 6.5
_LEAST_FREEDOM = 2.5
_HALF_LIVES_IN_A_BLOCK = 10


def groups_of(sheet: ReportRows, block: int) -> Integers:
    """The group of each slot, or of each row as one column, for blocks of a power of two slots."""
    indices = sheet.first_indices[:, None] + np.arange(
        STRETCH_SLOTS if block < STRETCH_SLOTS else 1
    )
    return np.asarray(((sheet.devices[:, None] >> PLACE_BITS) + indices // block) % GROUPS)


def longest_block(sizes_at: Callable[[int], Integers], half_life: Callable[[], int] = int) -> int:
    """The longest block whose groups have enough freedom, or else the one with most."""
    freedoms: dict[int, float] = {}
    for halvings in range(GROUP_SLOTS.bit_length()):
        block = GROUP_SLOTS >> halvings
        sizes = sizes_at(block)
        weighted = np.nan_to_num(Jackknife(sizes).degrees_of_freedom) * sizes.sum(axis=0)
        degrees_of_freedom = freedoms[block] = weighted.sum() / max(sizes.sum(), 1)
        if degrees_of_freedom >= _ENOUGH_FREEDOM:
            break
        if (
            degrees_of_freedom >= _LEAST_FREEDOM
            and block // 2 < _HALF_LIVES_IN_A_BLOCK * half_life()
        ):
            break
    return max(freedoms, key=freedoms.__getitem__)


class Grouping:
    """Reports in groups enough for a jackknife. Only short streams need a scan to find them."""

    def __init__(self, reports: Reports) -> None:
        self.reports = reports
        self._block = longest_block(self._sizes, self._half_life)

    def strips(self, max_lag: int) -> Iterator[Strip]:
        for sheet, history in with_history(self.reports.scan(), max_lag):
            if self._block == GROUP_SLOTS:
                yield from strips(sheet, history, max_lag)
                continue
            groups = groups_of(sheet, self._block)
            for group in range(GROUPS):
                part = ReportRows(sheet.keys, sheet.codes * (groups == group)).occupied()
                yield from (strip._replace(group=group) for strip in strips(part, history, max_lag))

    @cached_property
    def sums(self) -> Sums:
        stored = self.reports.sums
        if self._block == GROUP_SLOTS:
            return stored
        scoring = scoring_for(self.reports.stream)
        sums = Sums.zeros(scoring, stored.max_lag)
        sums.fleet[:] = stored.fleet
        for strip in self.strips(stored.max_lag):
            by_lag = np.rint(pair_sums(strip, scoring.score, stored.max_lag)).astype(np.int64)
            for target, terms in zip((sums.pairs, sums.products, sums.ends), by_lag, strict=True):
                target[strip.group] += terms
            cells = scoring.category(strip.later[strip.later != 0])
            sums.counts[strip.group] += np.bincount(cells, minlength=scoring.category_count)
        return sums

    def _half_life(self) -> int:
        """For how many lags the scores' covariance stays above half of that at lag 1."""
        covariances = np.abs(score_covariances(self.reports.sums)[0, 1:])
        return int(np.logical_and.accumulate(covariances > covariances[0] / 2).sum())

    def _sizes(self, block: int) -> Integers:
        if block == GROUP_SLOTS:
            return self.reports.sums.pairs[:, 0]
        sizes = np.zeros(GROUPS, dtype=np.int64)
        for sheet in self.reports.scan():
            groups = np.broadcast_to(groups_of(sheet, block), sheet.codes.shape)
            sizes += np.bincount(groups[sheet.codes != 0], minlength=GROUPS)
        return sizes
