"""Spectra of cycles and device levels, as household load has: sharp lines on a smooth background.

No small ARMA model fits them, so they are shrunk by frequency instead, towards that background.
"""

import numpy as np

from hushwave_shared.arrays import Floats

# The background at a frequency is the mean over those within this ratio of it, lines left out.
_NEIGHBOURS = 1.3
_ROUNDS = 3
# A departure from the background of this many standard errors is half kept.
_THRESHOLD = 2.6


def shrink_to_background(heights: Floats, noise: Floats, lobe: int) -> tuple[Floats, Floats]:
    """Return the shrunk heights, and the variance that they would have without the lines.

    `noise` is the variance of the heights. A line spreads over `lobe` points to each side.
    """
    places = np.arange(heights.size)
    starts = (places / _NEIGHBOURS - lobe).clip(0).astype(np.intp)
    stops = (places * _NEIGHBOURS + lobe + 1).clip(max=heights.size).astype(np.intp)
    window = np.hanning(2 * lobe + 1) / lobe

    def around(values: Floats) -> Floats:
        sums = np.append(0, np.cumsum(values))
        return np.asarray(sums[stops] - sums[starts])

    possible, log_noise = heights.clip(0), np.log(noise)
    weights = np.ones(heights.size)
    for _ in range(_ROUNDS):
        total = around(weights)
        usual_noise = np.exp(around(weights * log_noise) / total)
        mean = around(weights * heights) / total
        # A mean lost in its own noise is no evidence of a background of zero.
        background = (mean + np.sqrt(mean**2 + usual_noise * lobe / (stops - starts))) / 2
        scores = np.pad((possible - background) ** 2 / usual_noise, lobe, "reflect")
        excess = np.convolve(scores, window, "valid") / _THRESHOLD**2
        weights = 1 / (1 + excess**2) + 1e-9
    return possible + (background - possible) / (1 + excess**3), usual_noise
