"""The autocorrelation of each reading less the mean of its device.

At each lag, centring on the devices' means takes the variance of those means from the covariance,
with each device weighed by its pairs at that lag. A scan finds this exactly. Many reports need no
scan where the devices' totals settle the weights.
"""

from typing import NamedTuple

import numpy as np

from hushwave_server.estimation.kernels.link import Link
from hushwave_server.estimation.uncertainty.grouping import Grouping
from hushwave_server.estimation.uncertainty.jackknife import Quantity, ratio, replicates
from hushwave_server.estimation.uncertainty.moments import Marginals
from hushwave_server.reports.pair_sums import lagged_products
from hushwave_server.reports.scores import scoring_for
from hushwave_shared.arrays import Floats, Integers

# Up to this many reports are always scanned: that is quick, and its intervals are narrower.
_MOST_ALWAYS_SCANNED = 2**21
# Reports near either end of a device's history lack a partner, and the totals cannot say what they
# hold. They may be at most this share.
_MOST_SHARE_AT_ENDS = 0.1
# A lag with under this share of the pairs that scattered gaps would leave shows a pattern of gaps.
# The reports that it leaves without a partner, such as those at dawn, are not typical.
_LEAST_OF_SCATTERED = 0.99
# The totals serve if not knowing where the gaps lie could move ρ̂ by no more than this.
_TOLERANCE = 0.002


class _Centring(NamedTuple):
    """What centring takes from the scores' covariance, by lag. Both broadcast to replicates."""

    removed: Floats
    # That is a mean of products of scores, of which this share is of a score with itself.
    self_share: Floats


def within_devices(
    grouping: Grouping, covariances: Floats, marginals: Marginals, link: Link
) -> tuple[Quantity, Floats]:
    """The autocorrelation, and replicates of the share of the variance that lies within devices."""
    centring = None
    if marginals.reports > _MOST_ALWAYS_SCANNED:
        centring = _centring_from_totals(grouping, float(link.slope[0]))
    removed, self_share = centring or _centring_from_scan(grouping, covariances)
    # A score times itself holds the privacy noise, so it counts as a correlation of 1 instead.
    cross_covariances = ratio(
        removed - self_share * marginals.score_variance[:, None], 1 - self_share
    )
    level_correlations = self_share + (1 - self_share) * link.correlations(cross_covariances)
    within_share = 1 - level_correlations[:, :1]
    correlations = ratio(link.correlations(covariances) - level_correlations, within_share)
    correlations[:, 0] = 1
    return grouping.jackknife.quantity(correlations, limits=(-1, 1)), within_share[:, 0]


def _centring_from_totals(grouping: Grouping, signal_variance: float) -> _Centring | None:
    """None if the result would depend on where the devices' gaps lie.

    A device with n reports has n - h pairs at lag h if they are one run, and fewer if they are
    scattered over the history. The fleet's count of pairs says how far it lies between the two.
    """
    counts, totals, _ = grouping.reports.device_totals()[1].T
    pairs, history = grouping.sums.pairs.sum(axis=0), max(grouping.history, counts.max())
    lags, levels = np.arange(pairs.size), totals / counts - totals.sum() / counts.sum()
    # Each of these is summed over the devices, weighed by their pairs.
    terms = np.array([np.ones(counts.size), levels**2, 1 / counts])
    in_runs = np.array([_weighed_by_runs(each, counts, lags) for each in terms])
    if in_runs[0, -1] < (1 - _MOST_SHARE_AT_ENDS) * pairs[0]:
        return None
    scattered = np.outer(terms @ (counts * (counts / history)), 1 - lags / history)
    if (pairs < _LEAST_OF_SCATTERED * scattered[0]).any():
        return None
    scattering = (in_runs[0] - pairs) / (in_runs[0] - scattered[0]).clip(1)
    in_runs, scattered = in_runs[1:] / in_runs[0], scattered[1:] / scattered[0]
    shifts = scattering.clip(0, 1) * (scattered - in_runs)
    if np.abs(shifts[0]).max() > _TOLERANCE * (signal_variance - in_runs[0, 0]):
        return None
    return _Centring(*(in_runs + shifts)[:, None])


def _weighed_by_runs(terms: Floats, counts: Integers, lags: Integers) -> Floats:
    """At each lag h, the sum of the terms times max(count - h, 0)."""
    by_count = np.bincount(counts.clip(max=lags.size), terms, lags.size + 1)
    # From lag h to the next, every device with more than h reports loses one pair.
    losses = terms.sum() - np.cumsum(by_count)[: lags.size - 1]
    return np.asarray(terms @ counts - np.r_[0, np.cumsum(losses)])


def _centring_from_scan(grouping: Grouping, covariances: Floats) -> _Centring:
    """Sums (a - m)(b - m) and 1/n over the pairs (a, b), for a device of mean m and n reports."""
    reports = grouping.reports
    scoring, max_lag = scoring_for(reports.stream), reports.stream.max_lag
    devices, totals = reports.device_totals()
    products, self_share = np.zeros((2, *grouping.parts.pairs.shape))
    for strip in grouping.strips():
        count, total, _ = totals[np.searchsorted(devices, strip.devices)].T[..., None]
        has_later, has_earlier = strip.later != 0, strip.earlier != 0
        later = scoring.score(strip.later) - has_later * (total / count)
        earlier = scoring.score(strip.earlier) - has_earlier * (total / count)
        products[strip.group] += lagged_products(later, earlier, max_lag)
        self_share[strip.group] += lagged_products(has_later / count, has_earlier * 1.0, max_lag)
    pairs = replicates(grouping.sums.pairs)
    centred, self_share = (
        ratio(replicates(grouping.merge(each)), pairs) for each in (products, self_share)
    )
    return _Centring(covariances - centred, self_share)
