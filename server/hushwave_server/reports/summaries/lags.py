"""The summary of kernels that report each slot: sums by lag, and counts by category."""

import numpy as np

from hushwave_server.reports.codes import Codes
from hushwave_server.reports.pair_sums import Strip, pair_sums
from hushwave_server.reports.rows import reports_in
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

    def sum_columns(self, codes: Codes) -> Integers:
        return np.array([term.sum(axis=0) for term in self._scoring.slot_terms(codes)], np.int64)

    def score(self, codes: Codes) -> Floats:
        return self._scoring.score(codes)

    def sum_pairs(self, strip: Strip) -> Integers:
        sums = super().sum_pairs(strip)
        sums[:, : self._pair_width] = pair_sums(strip, self._scoring.score, self.max_lag)
        return sums

    def sum_strip(self, strip: Strip) -> Integers:
        sums, categories = self.sum_pairs(strip), self._scoring.category(strip.later)
        widths = np.diff(strip.edges)
        row_starts = np.arange(len(sums)) * self.width + self._pair_width
        categories += np.repeat(row_starts, widths)
        np.add.at(sums.reshape(-1), categories.reshape(-1), 1)
        # The empty slots went into the first category.
        sums[:, self._pair_width] -= widths * len(strip.later) - sums[:, 0]
        return sums

    def marginal_columns(self) -> Integers:
        lag_zero = np.arange(0, self._pair_width, self.max_lag + 1)
        return np.concatenate([lag_zero, np.arange(self._pair_width, self.width)])

    def sum_marginals(self, codes: Codes) -> Integers:
        codes, counts = _frequencies(codes)
        scores = self.score(codes)
        lag_zero = counts.sum(), counts @ scores**2, 2 * counts @ scores
        scoring = self._scoring
        categories = np.bincount(scoring.category(codes), counts, scoring.category_count)
        return np.concatenate([lag_zero, categories]).astype(np.int64)


def _frequencies(codes: Codes) -> tuple[Codes, Floats]:
    """Reports' codes, and how often each counts. Short ones are tallied, to look each up once."""
    if codes.itemsize > 2:
        return (reports := reports_in(codes)), np.ones(reports.size)
    # Where most slots have a report, tallying the empty ones is quicker than taking them out.
    is_dense = 2 * np.count_nonzero(codes) > codes.size
    flat = codes.ravel() if is_dense else reports_in(codes)
    counts = np.zeros(int(flat.max(initial=0)) + 1, dtype=np.int64)
    # Unlike np.bincount, this does not first copy all the codes into a wider type.
    np.add.at(counts, flat, 1)
    counts[0] = 0
    (seen,) = counts.nonzero()
    return seen.astype(codes.dtype), counts[seen].astype(np.float64)
