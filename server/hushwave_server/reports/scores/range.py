"""Scores for `range`, whose mean is linear in the clipped reading, whatever its distribution."""

import math

import numpy as np

from hushwave_server.reports.scores.base import LARGEST_SCORE, Scoring, by_code, portable_exp
from hushwave_shared.kernels.range import DITHERS, RangeMechanism

# Each dither and level marks a threshold within the range. To keep the counts small, neighbouring
# dithers share a category, as long as this many thresholds remain. Part of the stored format.
_THRESHOLDS = 256


class RangeScoring(Scoring):
    """The score is the debiased level less the dither. The category is the level and the dither.

    Taking the known dither away leaves a rounding error of variance 1/12 for any reading, where
    the level alone has up to 1/4. The spread is the square of the level's distance from the
    middle, in half levels: the variance of the privacy noise is linear in it.
    """

    def __init__(self, mechanism: RangeMechanism, alpha: float) -> None:
        levels = mechanism.levels
        dither, level = np.indices((DITHERS, levels))
        # Randomized response shrinks the mean level towards the middle by this factor.
        gain = 1 - levels / (portable_exp(alpha) + levels - 1)
        # The points scored for half a level. It is a whole number, so that levels need no rounding
        # and the expected score stays linear in the reading.
        self.half_level = half_level = math.floor(LARGEST_SCORE / (levels - 1 + gain))
        dither_points = np.rint(half_level * gain * (2 * dither + 1 - DITHERS) / DITHERS)
        self.table = half_level * (2 * level + 1 - levels) - dither_points  # by z1 and z2
        self._scores = by_code(mechanism, self.table)
        self._spreads = by_code(mechanism, (2.0 * level + 1 - levels) ** 2)

        dithers_per_category = 2 ** ((DITHERS * (levels - 1) // _THRESHOLDS).bit_length() - 1)
        self._categories = by_code(mechanism, dither // dithers_per_category * levels + level)
        self.category_count = DITHERS // dithers_per_category * levels
