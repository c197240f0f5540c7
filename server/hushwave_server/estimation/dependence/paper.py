"""Issartel and Roueff's estimators to the letter, in the units of the readings.

Numbers in brackets are the paper's equations. z1 is a noisy indicator of a *far* reading, one more
than c0 scales from the center, and z2 is the reading's noisy sign.
"""

from dataclasses import replace

import numpy as np
from scipy.special import ndtr, ndtri

from hushwave_server.estimation.dependence.statistics import (
    NO_PAIRS,
    Statistics,
    autocovariance,
    grouping_findings,
)
from hushwave_server.estimation.kernels.normality import ASSUMED_GAUSSIAN
from hushwave_server.estimation.uncertainty.grouping import Grouping
from hushwave_server.estimation.uncertainty.jackknife import Quantity, ratio, replicates
from hushwave_server.reports.codes import Codes, Coding
from hushwave_server.reports.pair_sums import lagged_products
from hushwave_server.reports.source import Reports
from hushwave_shared import InvalidInput, LaplaceKernel
from hushwave_shared.arrays import Floats
from hushwave_shared.kernels.laplace import STEPS_PER_UNIT


def statistics(reports: Reports, level: float) -> Statistics:
    """The variance, autocorrelation and autocovariance of a `laplace` stream."""
    kernel = reports.stream.kernel
    if not isinstance(kernel, LaplaceKernel):
        raise InvalidInput("method", f"paper needs the laplace kernel, and this is {kernel.name}")
    pairs, devices = reports.sums_by_time().pairs.sum(axis=0), reports.device_levels().devices
    if not pairs[1:].any():
        return Statistics(pairs, devices, [NO_PAIRS])

    grouping = Grouping(reports)
    group_pairs = grouping.sums.pairs
    far_counts, products = _raw_sums(grouping)
    far_share = ratio(replicates(far_counts), replicates(group_pairs[:, 0]))
    variance = _variance(kernel, grouping.marginals.jackknife.quantity(far_share))

    jackknife, lags = grouping.jackknife, np.arange(pairs.size)
    angles = np.pi / 2 * ratio(replicates(products), replicates(group_pairs))
    # (13) divides by the number of reports N, where (17) divides by the N - h pairs.
    tapered_angles = angles * np.where(lags < pairs[0], 1 - lags / pairs[0], np.nan)
    angles[:, 0] = tapered_angles[:, 0] = np.pi / 2
    covariance = autocovariance(_sine(jackknife.quantity(angles)), variance.linearized)  # (17)
    correlation = _sine(jackknife.quantity(tapered_angles))  # (13)
    return Statistics(
        pairs,
        devices,
        variance=variance.interval(level),
        correlation=correlation,
        covariance=covariance,
        findings=[ASSUMED_GAUSSIAN, *grouping_findings(grouping)],
        grouped_by_time=grouping.is_by_time,
    )


def _raw_sums(grouping: Grouping) -> tuple[Floats, Floats]:
    """By group: Σ z1, and by lag Σ z2·z2."""
    stream = grouping.reports.stream
    coding, max_lag, parts = Coding(stream.mechanism), stream.max_lag, len(grouping.parts.pairs)

    def noisy_signs(codes: Codes) -> Floats:
        return np.where(codes != 0, coding.unpack(codes)[1], 0.0)

    far_counts, products = np.zeros((parts, 1)), np.zeros((parts, max_lag + 1))
    for strip in grouping.strips():
        far_counts[strip.group] += coding.unpack(strip.later[strip.later != 0])[0].sum()
        by_lag = lagged_products(noisy_signs(strip.later), noisy_signs(strip.earlier), max_lag)
        products[strip.group] += np.rint(by_lag)
    far_counts = grouping.merge(far_counts, by_lag=False)[:, 0]
    return far_counts / STEPS_PER_UNIT, grouping.merge(products) / STEPS_PER_UNIT**2


def _variance(kernel: LaplaceKernel, far_share: Quantity) -> Quantity:
    """The variance of the normal law that has this share of far readings."""

    def from_share(share: Floats) -> Floats:
        projected = np.clip(share, 2 * ndtr(-(kernel.c0**1.5)), 2 * ndtr(-(kernel.c0**0.5)))  # (11)
        return np.asarray((kernel.scale * kernel.c0 / ndtri(projected / 2)) ** 2)  # (12)

    return replace(far_share, value=from_share(far_share.pivot), from_pivot=from_share)


def _sine(angle: Quantity) -> Quantity:
    """The correlation sin(angle), with intervals made on the scale of the angle."""
    return replace(
        angle,
        value=np.sin(angle.pivot),
        from_pivot=lambda angles: np.sin(np.clip(angles, -np.pi / 2, np.pi / 2)),
        to_pivot=np.arcsin,
    )
