"""How much of the variance is the devices' own levels.

A device's mean score holds the noise of its reports, and much of it if it has few. So each square
of a score with itself is set aside, and stands for a correlation of 1 instead: only products of
different reports, whose noises are independent, go through the link.
"""

import numpy as np

from hushwave_server.estimation.groups import Grouping
from hushwave_server.estimation.jackknife import critical_value, ratio, replicates
from hushwave_server.estimation.kernels import scoring_for
from hushwave_server.estimation.kernels.base import Marginals
from hushwave_server.estimation.lagged import Floats, lagged_products
from hushwave_server.estimation.link import Link
from hushwave_server.estimation.reports import Reports
from hushwave_server.estimation.sheets import GROUPS
from hushwave_server.estimation.sums import DeviceTotals, Sums
from hushwave_shared.results import Interval


def between_devices(sums: Sums, marginals: Marginals, link: Link, level: float) -> Interval | None:
    """The variance of the devices' means, each weighed by its reports, over that of the readings.

    The interval is for these devices and these readings: it holds the noise of the reports alone.
    """
    devices, reports, total, cross, device_means = sums.fleet.sum(axis=0).astype(np.float64)
    others, mean = reports - devices, total / reports
    if devices < 2 or not others:
        return None
    noise = max(marginals.score_variance[0] - link.slope[0], 0)
    # The last term gives back what centring on a noisy mean takes away.
    covariance = (cross - 2 * mean * (total - device_means)) / others + mean**2 + noise / reports
    noise_variance = 4 * max(covariance, 0) * noise / others
    noise_variance += 2 * (devices - 1) * noise**2 / (reports * others)
    of_link = marginals.jackknife.quantity(link.align(np.full((GROUPS + 1, 1), covariance))[:, 0])
    error = np.sqrt(noise_variance + of_link.standard_error**2)
    ends = covariance + critical_value(of_link.freedom, level) * error * np.array([-1, 0, 1])
    low, value, high = ((devices + others * link.correlation(ends)) / reports).clip(0, 1)
    return Interval(value=value, low=low, high=high)


def level_shares(
    reports: Reports,
    grouping: Grouping,
    sums: Sums,
    marginals: Marginals,
    covariances: Floats,
    link: Link,
) -> Floats:
    """Replicates, by lag, of the part of the autocorrelation that goes with each device's mean."""
    products, own = _centred_sums(reports, grouping)
    pairs = replicates(sums.pairs)
    own_share = ratio(replicates(own), pairs)
    of_levels = covariances - ratio(replicates(products), pairs)
    of_others = ratio(of_levels - own_share * marginals.score_variance[:, None], 1 - own_share)
    return own_share + (1 - own_share) * link.correlations(of_others)


def _centred_sums(reports: Reports, grouping: Grouping) -> tuple[Floats, Floats]:
    """By group and lag, over the pairs: Σab about the device's mean, and Σ 1 / its reports."""
    scoring, max_lag = scoring_for(reports.stream), reports.stream.max_lag
    unused, gathered = Sums.zeros(scoring, 0), DeviceTotals()
    for sheet in reports.sheets():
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
