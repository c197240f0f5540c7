"""Shrink a spectrum that has sharp lines on a smooth background, as household load does.

Cycles and differences between devices' levels make such lines. No small ARMA model fits them, so
each frequency is shrunk towards the background instead, unless it clearly stands out.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma

from hushwave_shared.arrays import Floats

# The background at a frequency is the mean over those within this ratio of it, lines left out.
# A wider span averages more noise away, but follows a sloping background less closely.
_NEIGHBOURHOOD_RATIO = 1.3
# Lines and background are each estimated from the other, this many times over.
_REWEIGHTING_ROUNDS = 3
# Half of a departure from the background is kept when it is this many standard errors. A lower
# threshold keeps weaker lines, and more noise with them.
_LINE_THRESHOLD = 2.6
# Keeps the background defined where lines cover a whole neighbourhood.
_MIN_WEIGHT = 1e-9


class ShrunkLines(NamedTuple):
    heights: Floats
    background_variance: Floats  # of the error that the density would have without the lines
    degrees_of_freedom: Floats  # of that variance, which is pooled over neighbours


def shrink_to_background(
    heights: Floats, variance: Floats, degrees_of_freedom: float, lobe_points: int
) -> ShrunkLines:
    """Shrink a density towards its background, wherever no line stands out.

    `heights` is a density on an even grid from 0 to π, and `variance` is that of its error. A line
    spreads over `lobe_points` points of the grid to each side.
    """
    positions = np.arange(heights.size)
    starts = (positions / _NEIGHBOURHOOD_RATIO - lobe_points).clip(0).astype(np.intp)
    stops = (
        (positions * _NEIGHBOURHOOD_RATIO + lobe_points + 1).clip(max=heights.size).astype(np.intp)
    )
    window = np.hanning(2 * lobe_points + 1) / lobe_points

    def sum_nearby(values: Floats) -> Floats:
        sums = np.append(0, np.cumsum(values))
        return np.asarray(sums[stops] - sums[starts])

    non_negative = heights.clip(0)
    # The logarithm of an estimated variance is too low on average, by this known amount.
    log_variance = np.log(variance * degrees_of_freedom / 2) - digamma(degrees_of_freedom / 2)
    # At π a frequency meets its mirror image, which doubles the variance.
    mirroring = np.ones(heights.size)
    mirroring[-lobe_points - 1 :] += (window[: lobe_points + 1] * lobe_points) ** 2
    log_variance -= np.log(mirroring)
    weights = np.ones(heights.size)
    for _ in range(_REWEIGHTING_ROUNDS):
        total_weight = sum_nearby(weights)
        background_variance = mirroring * np.exp(sum_nearby(weights * log_variance) / total_weight)
        mean = sum_nearby(weights * heights) / total_weight
        # Noise can make the mean zero or negative, which no density is. This leaves a clearly
        # positive mean as it is, and lifts any other to about half its standard error.
        variance_of_mean = background_variance * lobe_points / (stops - starts)
        background = (mean + np.sqrt(mean**2 + variance_of_mean)) / 2
        departures = np.pad(
            (non_negative - background) ** 2 / background_variance, lobe_points, "reflect"
        )
        # The squared departure, averaged over a line's width: above 1 means a line.
        excess = np.convolve(departures, window, "valid") / _LINE_THRESHOLD**2
        weights = 1 / (1 + excess**2) + _MIN_WEIGHT
    # A soft threshold: nearly all background below an excess of 1, and nearly none above it.
    shrunk = non_negative + (background - non_negative) / (1 + excess**3)
    # Frequencies a lobe apart err almost independently.
    pooled = degrees_of_freedom * (total_weight / lobe_points).clip(1)
    return ShrunkLines(shrunk, background_variance, pooled)
