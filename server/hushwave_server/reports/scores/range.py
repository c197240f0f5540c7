"""Scores for `range`, whose mean is linear in the clipped reading, whatever its distribution."""

import math

import numpy as np

from hushwave_server.reports.scores.base import LARGEST_SCORE, Scoring, by_code, portable_exp
from hushwave_shared.kernels.range import DITHERS, RangeMechanism

# Neighbouring dithers share a category, as long as this many thresholds are left over the range.
_THRESHOLDS = 256


class RangeScoring(Scoring):
    """The score is the debiased level less the dither. The category is the level and the dither.

    Taking the known dither away leaves a rounding error of variance 1/12 for any reading, where
    the level alone has up to 1/4.
    """

    def __init__(self, mechanism: RangeMechanism, alpha: float) -> None:
        levels = mechanism.levels
        dither, level = np.indices((DITHERS, levels))
        gain = 1 - levels / (portable_exp(alpha) + levels - 1)
        # A whole number of points for each half level keeps the score exactly linear.
        self.half_level = half_level = math.floor(LARGEST_SCORE / (levels - 1 + gain))
        dither_points = np.rint(half_level * gain * (2 * dither + 1 - DITHERS) / DITHERS)
        self.table = half_level * (2 * level + 1 - levels) - dither_points  # by z1 and z2
        self._scores = by_code(mechanism, self.table)

        sharing = 2 ** ((DITHERS * (levels - 1) // _THRESHOLDS).bit_length() - 1)
        self._categories = by_code(mechanism, dither // sharing * levels + level)
        self.category_count = DITHERS // sharing * levels
