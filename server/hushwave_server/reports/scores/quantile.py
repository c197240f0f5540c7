"""Scores for `quantile`: the mean of a standard normal law within the bin that was answered."""

import numpy as np

from hushwave_server.reports.scores.base import LARGEST_SCORE, Scoring, by_code
from hushwave_shared.kernels.quantile import BIN_QUESTION, QuantileMechanism


class QuantileScoring(Scoring):
    """Each (z1, z2) is a category. An answer about scale scores 0."""

    def __init__(self, mechanism: QuantileMechanism) -> None:
        edges = np.array(mechanism.standard_edges)
        # These depend on the number of bins alone. No scaled centroid is close to halfway between
        # two whole numbers, so rounding gives the same scores on every platform.
        centroids = -np.diff(np.exp(-0.5 * edges**2), prepend=0, append=0)
        self.table = table = np.zeros((mechanism.z1.highest + 1, mechanism.bins))  # by z1 and z2
        table[BIN_QUESTION] = np.rint(LARGEST_SCORE * centroids / centroids[-1])
        self._scores = by_code(mechanism, table)
        self._categories = by_code(mechanism, np.arange(table.size).reshape(table.shape))
        self.category_count = table.size
