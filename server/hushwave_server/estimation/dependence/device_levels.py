"""How much of the variance comes from the devices' *levels*, their own mean readings.

The square of a device's mean score is a mean of products of its scores. The product of a score with
itself includes the variance of the privacy noise, so it is left out and counted as a correlation of
1. Only products of different reports, whose noises are independent, go through the link.
"""

import numpy as np

from hushwave_server.estimation.kernels.link import Link
from hushwave_server.estimation.uncertainty.jackknife import (
    critical_value,
)
from hushwave_server.estimation.uncertainty.moments import GroupSums, Marginals
from hushwave_shared.arrays import Floats
from hushwave_shared.results import Interval

# Scales the variance in `level_model_error`. Tuned by simulation, on 5 to 100 devices whose levels
# made 0.1 to 0.9 of the variance.
_LEVEL_ERROR_FACTOR = 6
# The most of all pairs that `_mean_correlation` takes lag by lag. More would correct more of the
# link's curvature, but leave the remaining pairs too few for their mean to be steady.
_MOST_NEAR_SHARE = 0.6


def between_devices(
    sums: GroupSums, covariances: Floats, marginals: Marginals, link: Link, level: float
) -> Interval | None:
    """The variance of the devices' means, each weighed by its reports, over that of the readings.

    The interval is for these devices, not for a wider population.
    """
    devices, reports = marginals.devices, marginals.reports
    if devices < 2:
        return None
    within_count = reports - devices  # the degrees of freedom within devices
    noise_variance = max(marginals.score_variance[0] - link.slope[0], 0)
    # Centring on a noisy overall mean lowers the covariance by the variance of that mean.
    covariance = np.asarray(marginals.level_covariance + noise_variance / reports)
    # Each lag's share of the pairs of reports from one device.
    lag_weights = 2 * sums.pairs.sum(axis=0)[1:] * devices / (reports * within_count)
    correlation = link.correlation(covariance)
    curvature_shift = (
        _mean_correlation(covariance, covariances[0, 1:], lag_weights, link) - correlation
    )

    link_error = marginals.jackknife.quantity(
        link.align(np.full((len(covariances), 1), covariance))[:, 0]
    )
    error_squares = [
        link_error.standard_error**2,  # the link is itself estimated
        4 * covariance.clip(0) * noise_variance / within_count,  # level times noise
        2 * (devices - 1) * noise_variance**2 / (reports * within_count),  # noise times noise
        level_model_error(marginals, link) ** 2,
        (link.slope[0] * curvature_shift / 2) ** 2,  # the shift may be off by half
    ]
    margin = critical_value(link_error.degrees_of_freedom, level) * np.sqrt(sum(error_squares))
    correlations_at_bounds = (
        link.correlation(covariance + margin * np.array([-1, 0, 1])) + curvature_shift
    )
    low, value, high = ((devices + within_count * correlations_at_bounds) / reports).clip(0, 1)
    return Interval(value=value, low=low, high=high)


def level_model_error(marginals: Marginals, link: Link) -> float:
    """The standard error that non-normal device levels add to the scores' covariance.

    A curved link assumes normal levels, and a few levels never look quite normal. The error grows
    with the link's departure from a straight line, so it is 0 for `range`.
    """
    covariance = marginals.level_covariance
    linear_covariance = link.slope[0] * link.correlation(np.asarray(covariance)).clip(0, 1)
    departure = abs(covariance - linear_covariance)
    return float(np.sqrt(_LEVEL_ERROR_FACTOR * linear_covariance * departure / marginals.devices))


def _mean_correlation(covariance: Floats, by_lag: Floats, weights: Floats, link: Link) -> Floats:
    """The mean correlation of the pairs of reports whose mean score covariance is `covariance`.

    `by_lag` is the covariance at each lag from 1, and `weights` is that lag's share of the pairs.
    With a curved link, the link of a mean is not the mean of the links. So the near lags, whose
    correlations differ most, go through it one by one, and the others together.
    """
    is_near = (np.cumsum(weights) < _MOST_NEAR_SHARE) & (weights > weights.max() / 4)
    weights, by_lag = weights[is_near], by_lag[is_near]
    far_weight = 1 - weights.sum()
    far_correlation = link.correlation((covariance - weights @ by_lag) / far_weight)
    return np.asarray(weights @ link.correlation(by_lag) + far_weight * far_correlation)
