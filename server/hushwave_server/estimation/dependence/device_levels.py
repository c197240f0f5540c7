"""How much of the variance is the devices' own levels.

A device's mean score holds the noise of its reports, and much of it if it has few. So each square
of a score with itself is set aside, and stands for a correlation of 1 instead: only products of
different reports, whose noises are independent, go through the link.
"""

import numpy as np

from hushwave_server.estimation.kernels.link import Link
from hushwave_server.estimation.uncertainty.groups import Grouping
from hushwave_server.estimation.uncertainty.jackknife import (
    Jackknife,
    Quantity,
    critical_value,
    ratio,
    replicates,
)
from hushwave_server.estimation.uncertainty.moments import Marginals
from hushwave_server.reports.keys import GROUPS
from hushwave_server.reports.pair_sums import lagged_products
from hushwave_server.reports.scores import scoring_for
from hushwave_server.reports.sums import DeviceTotals, Sums
from hushwave_shared.arrays import Floats
from hushwave_shared.results import Interval

# Found by simulation, for 5 to 100 devices and shares from 0.1 to 0.9.
_ODD_LEVELS = 6


def between_devices(
    sums: Sums, covariances: Floats, marginals: Marginals, link: Link, level: float
) -> Interval | None:
    """The variance of the devices' means, each weighed by its reports, over that of the readings.

    The interval is for these devices, not for a wider population.
    """
    devices, reports = marginals.devices, marginals.reports
    if devices < 2:
        return None
    others, noise = reports - devices, max(marginals.score_variance[0] - link.slope[0], 0)
    # The last term gives back what centring on a noisy mean takes away.
    covariance = np.asarray(marginals.level_covariance + noise / reports)
    lag_weights = 2 * sums.pairs.sum(axis=0)[1:] * devices / (reports * others)
    correlation = link.correlation(covariance)
    shift = _mean_correlation(covariance, covariances[0, 1:], lag_weights, link) - correlation

    of_link = marginals.jackknife.quantity(link.align(np.full((GROUPS + 1, 1), covariance))[:, 0])
    error_squares = [
        of_link.standard_error**2,
        4 * covariance.clip(0) * noise / others,
        2 * (devices - 1) * noise**2 / (reports * others),
        level_model_error(marginals, link) ** 2,
        (link.slope[0] * shift / 2) ** 2,
    ]
    margin = critical_value(of_link.degrees_of_freedom, level) * np.sqrt(sum(error_squares))
    ends = link.correlation(covariance + margin * np.array([-1, 0, 1])) + shift
    low, value, high = ((devices + others * ends) / reports).clip(0, 1)
    return Interval(value=value, low=low, high=high)


def level_model_error(marginals: Marginals, link: Link) -> float:
    """A curved link takes the devices' levels to be normal, and a few levels never quite are.

    This is the standard error that it adds to the scores' covariance.
    """
    covariance = marginals.level_covariance
    straight = link.slope[0] * link.correlation(np.asarray(covariance)).clip(0, 1)
    return float(np.sqrt(_ODD_LEVELS * straight * abs(covariance - straight) / marginals.devices))


def _mean_correlation(covariance: Floats, by_lag: Floats, weights: Floats, link: Link) -> Floats:
    """Over the pairs whose mean covariance is given, of which each lag holds a share.

    A curved link does not commute with a mean, so the near lags, whose correlations differ most,
    go through it one by one.
    """
    is_near = (np.cumsum(weights) < 0.6) & (weights > weights.max() / 4)
    weights, by_lag = weights[is_near], by_lag[is_near]
    rest = 1 - weights.sum()
    of_rest = link.correlation((covariance - weights @ by_lag) / rest)
    return np.asarray(weights @ link.correlation(by_lag) + rest * of_rest)


def within_devices(
    grouping: Grouping, covariances: Floats, marginals: Marginals, link: Link
) -> tuple[Quantity, Floats]:
    """The autocorrelation about each device's own mean, and replicates of the share of the
    variance that is left.
    """
    sums = grouping.sums
    pairs = replicates(sums.pairs)
    centred, own = (ratio(replicates(each), pairs) for each in _centred_sums(grouping))
    # What centring took away is a mean of products, `own` of them of a score with itself.
    of_others = ratio(covariances - centred - own * marginals.score_variance[:, None], 1 - own)
    of_levels = own + (1 - own) * link.correlations(of_others)
    left = 1 - of_levels[:, :1]
    correlations = ratio(link.correlations(covariances) - of_levels, left)
    correlations[:, 0] = 1
    return Jackknife(sums.pairs).quantity(correlations, limits=(-1, 1)), left[:, 0]


def _centred_sums(grouping: Grouping) -> tuple[Floats, Floats]:
    """By group and lag, over the pairs: Σab about the device's mean, and Σ 1 / its reports."""
    reports = grouping.reports
    scoring, max_lag = scoring_for(reports.stream), reports.stream.max_lag
    unused, gathered = Sums.zeros(scoring, 0), DeviceTotals()
    for sheet in reports.scan():
        gathered.add(*unused.add_reports(sheet, scoring))
    devices, totals = gathered.result()
    products, own = np.zeros((2, GROUPS, max_lag + 1))
    for strip in grouping.strips(max_lag):
        count, total, _ = totals[np.searchsorted(devices, strip.devices)].T[..., None]
        has_later, has_earlier = strip.later != 0, strip.earlier != 0
        later = scoring.score(strip.later) - has_later * (total / count)
        earlier = scoring.score(strip.earlier) - has_earlier * (total / count)
        products[strip.group] += lagged_products(later, earlier, max_lag)
        own[strip.group] += lagged_products(has_later / count, has_earlier * 1.0, max_lag)
    return products, own
