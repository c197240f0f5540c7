"""The summary of kernels that report each slot: sums by lag, and counts by category."""

import numpy as np

from hushwave_server.reports.codes import Codes
from hushwave_server.reports.pair_sums import Strip, pair_sums
from hushwave_server.reports.scores import Scoring
from hushwave_server.reports.summaries.base import Summary
from hushwave_shared.arrays import Floats, Integers


class LagSummary(Summary):
    """`Sums` names the parts of its rows. A report pairs with itself at lag 0."""

    def __init__(self, scoring: Scoring, max_lag: int) -> None:
        self._scoring = scoring
        self._pair_width = 3 * (max_lag + 1)
        self.max_lag = max_lag
        self.width = self._pair_width + scoring.category_count
        self.slot_term_count = scoring.slot_term_count

    def sum_reports(self, codes: Codes) -> Integers:
        sums = np.zeros(self.width, dtype=np.int64)
        counts = np.bincount(self._scoring.category(codes))
        sums[self._pair_width : self._pair_width + counts.size] = counts
        return sums

    def sum_columns(self, codes: Codes) -> Integers:
        sums: Integers = self._scoring.slot_terms(codes).sum(axis=1).astype(np.int64)
        return sums

    def score(self, codes: Codes) -> Floats:
        return self._scoring.score(codes)

    def sum_pairs(self, strip: Strip) -> Integers:
        sums = super().sum_pairs(strip)
        sums[:, : self._pair_width] = pair_sums(strip, self._scoring.score, self.max_lag)
        return sums

    def without_pairs(self) -> tuple[Summary, Integers]:
        lag_zero = np.arange(0, self._pair_width, self.max_lag + 1)
        counts = np.arange(self._pair_width, self.width)
        return LagSummary(self._scoring, 0), np.concatenate([lag_zero, counts])
