"""The highest and the lowest of many noisy means, allowing for their having been picked."""

import numpy as np
from scipy.special import ndtri

from hushwave_server.estimation.kernels.bins import FAR_ABOVE, FAR_BELOW, BinMeans, Mask
from hushwave_server.estimation.uncertainty.jackknife import USUAL_LEVEL
from hushwave_shared.results import Extreme

# An extreme is named only if at least this share of the bins surely are not it.
_LEAST_RULED_OUT = 0.25


def extreme(means: BinMeans, sign: int, level: float, among: Mask) -> Extreme | None:
    """The highest mean if `sign` is 1, or the lowest if it is -1, of the bins that `among` marks.

    None if it is not clear of the noise, if clipping may have moved it, or if it may be in a bin
    whose mean is unknown.
    """
    is_clipped = any(finding.code == "clipped" for finding in means.findings)
    at_other_end = means.nulls.get(FAR_BELOW if sign > 0 else FAR_ABOVE, False)
    (bins,) = (among & means.is_known).nonzero()
    if is_clipped or not bins.size or (among & ~(means.is_known | at_other_end)).any():
        return None
    value, error, influence = sign * means.value[bins], means.error[bins], means.influence[bins]

    def bounds(level: float) -> tuple[float, float, Mask]:
        # The true maximum is at least every bin's lower bound, so these must all hold at once.
        # That far into the tail a few lies can outweigh a normal error, so the bounds are
        # Bernstein's, with the normal quantile for the square root of twice the log of the risk.
        joint = -ndtri((1 - level) / 2 / bins.size)
        allowance = joint**2 * influence / 6
        low = (value - allowance - np.hypot(allowance, joint * error)).max()
        # From above, only the bound of the bin that truly is the highest needs to hold.
        highs = value - ndtri((1 - level) / 2) * error
        return low, highs.max(), highs >= low

    if bounds(USUAL_LEVEL)[2].sum() > (1 - _LEAST_RULED_OUT) * among.sum():
        return None
    low, high, may_be_it = bounds(level)
    low, high = sorted([sign * low, sign * high])
    return Extreme(
        bins=bins[may_be_it].tolist(),
        likeliest=int(bins[value.argmax()]),
        value=sign * value.max(),
        low=None if sign < 0 and low <= means.limits[0] else low,
        high=None if sign > 0 and high >= means.limits[1] else high,
    )
