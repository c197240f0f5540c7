"""Scores for `quantile`: the mean of a standard normal law within the bin that was answered."""

import numpy as np

from hushwave_server.reports.scores.base import LARGEST_SCORE, Scoring, by_code
from hushwave_shared.kernels.quantile import BIN_QUESTION, SCALE_QUESTION, QuantileMechanism


class QuantileScoring(Scoring):
    """Each (z1, z2) is a category. An answer about scale scores 0.

    The spread is that answer where there is one, and otherwise the squared score, scaled down.
    """

    def __init__(self, mechanism: QuantileMechanism) -> None:
        edges = np.array(mechanism.standard_edges)
        # These depend on the number of bins alone. No scaled centroid is close to halfway between
        # two whole numbers, so rounding gives the same scores on every platform.
        centroids = -np.diff(np.exp(-0.5 * edges**2), prepend=0, append=0)
        self.table = table = np.zeros((mechanism.z1.highest + 1, mechanism.bins))  # by z1 and z2
        table[BIN_QUESTION] = np.rint(LARGEST_SCORE * centroids / centroids[-1])
        self._scores = by_code(mechanism, table)
        self.spread_table = np.rint(table**2 / LARGEST_SCORE)
        if mechanism.scale_question_probability:
            self.spread_table = np.zeros_like(table)
            self.spread_table[SCALE_QUESTION] = 0, 2
            self.spread_table[BIN_QUESTION] = 1  # halfway, since it says nothing either way
        self._spreads = by_code(mechanism, self.spread_table)
        self._categories = by_code(mechanism, np.arange(table.size).reshape(table.shape))
        self.category_count = table.size
