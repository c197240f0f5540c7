"""Kernels that tell which interval a reading lies in, and are read through a normal law."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from hushwave_server.estimation.kernels.base import Fit, KernelModel
from hushwave_server.estimation.kernels.link import Link
from hushwave_server.estimation.kernels.normal_fit import Normal, StepStatistics
from hushwave_server.estimation.uncertainty.jackknife import (
    USUAL_LEVEL,
    Jackknife,
    Quantity,
    critical_value,
    ratio,
    replicates,
)
from hushwave_server.estimation.uncertainty.moments import CLEAR_OF_ZERO, Marginals
from hushwave_shared import LaplaceKernel, QuantileKernel
from hushwave_shared.arrays import Floats, Integers
from hushwave_shared.results import Interval

_ANGLES = np.linspace(0, 2 * np.pi, 40, endpoint=False)
_CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
# Noise alone now and then lifts a lost variance just clear of a limit. So within this many of the
# usual radii of zero, its interval reaches down to zero; as near to infinity, it is null.
_SAFE_RADII = 1.6


class GaussianModel(KernelModel):
    """The mean score gives the location of the readings, and a weighted count their spread."""

    law = "gaussian"

    def __init__(
        self,
        kernel: LaplaceKernel | QuantileKernel,
        steps: StepStatistics,
        cell_spreads: Floats,
        score_variance: float,
    ) -> None:
        self._center, self._scale = kernel.center, kernel.scale
        self._steps, self._cell_spreads = steps, cell_spreads
        self.noise_ratio = score_variance / float(self._link(np.zeros((1, 1)), np.ones(1)).slope[0])

    def fit(self, marginals: Marginals, level: float) -> Fit:
        rows = np.column_stack([marginals.mean_score, marginals.shares @ self._cell_spreads])
        observed = marginals.jackknife.quantity(rows)
        (law,) = self._solve(rows)
        link = self._told_link(law, marginals)
        errors = np.vstack([observed.errors, self._level_errors(law, link, marginals)])
        # The two statistics are close to normal where the parameters are not, so the intervals
        # are the shadows of their confidence ellipse.
        usual, wanted = (
            critical_value(observed.degrees_of_freedom[0], each) for each in (USUAL_LEVEL, level)
        )
        ellipse, radii = _ellipse(errors), (usual, _SAFE_RADII * usual, wanted)
        plausible, remote, extremes = self._solve(*(rows[0] + each * ellipse for each in radii))

        advice = self._advice(plausible)
        if link is not None:
            noise_ratio = float(marginals.score_variance[0] / link.slope[0])
        else:
            noise_ratio = math.inf if advice else self.noise_ratio
        if plausible.too_narrow.any() or remote.unbounded.any():
            shortfall = math.inf if advice else self._shortfall(float(observed.standard_error[1]))
            return Fit(noise_ratio, shortfall, advice, link=link)
        variances = (self._scale / law.precision) ** 2
        variance = marginals.jackknife.quantity(variances).leaning_up().interval(level)
        return Fit(
            noise_ratio,
            advice=advice,
            mean=self._mean(law, extremes),
            variance=self._variance(variance, extremes, remote),
            variances=variances,
            link=link,
        )

    def bin_means(self, marginals: Marginals, sizes: Integers, totals: Floats) -> Quantity | None:
        """The bins are taken to share one deviation: alone, each would say too little of it."""
        counts = replicates(sizes)
        location = ratio(replicates(totals), counts)
        weights = ratio(counts, counts.sum(axis=1, keepdims=True))
        spread = marginals.shares @ self._cell_spreads
        law = self._steps.solve(np.nan_to_num(location), spread, weights)
        if law.too_narrow.any():
            return None
        # A location runs out of room where a mean does not, so intervals are made on its scale.
        edges, precision = self._steps.edges, law.precision[0]
        means = np.linspace(edges[0] - 4 / precision, edges[-1] + 4 / precision, 4001)
        locations = self._steps.means(ndtr(precision * (means[:, None] - edges)))[:, 0]
        limit = self._steps.locations[-1]
        pivots = np.interp(law.mean, means, locations) + location - location.clip(-limit, limit)
        readings = self._center + self._scale * means

        def from_location(at: Floats) -> Floats:
            return np.asarray(np.interp(at, locations, readings, left=np.nan, right=np.nan))

        found = Jackknife(sizes).quantity(pivots)
        found = replace(found, value=from_location(found.pivot), from_pivot=from_location)
        return found.where(CLEAR_OF_ZERO**2 * marginals.score_variance[0] < limit**2 * counts[0])

    def _solve(self, *point_sets: Floats) -> list[Normal]:
        """The laws for several sets of (location, spread), in one pass."""
        points = np.vstack(point_sets)
        laws = self._steps.solve(points[:, :1], points[:, 1], np.ones(1))
        splits = np.cumsum([len(each) for each in point_sets])[:-1]
        return list(map(Normal, *(np.split(field, splits) for field in laws)))

    def _told_link(self, law: Normal, marginals: Marginals) -> Link | None:
        """It can outlive the variance: signs alone give a correlation, if they are mixed."""
        link = self._link(law.offset, law.precision)
        is_one_sided = law.unbounded[0] and abs(law.offset[0, 0]) > 3
        return None if is_one_sided or not marginals.is_clearly_positive(link.slope) else link

    def _level_errors(self, law: Normal, link: Link | None, marginals: Marginals) -> Floats:
        """What the chance skewness and kurtosis of the devices' levels do to the two statistics,
        by Edgeworth's expansion.
        """
        if link is None:
            return np.zeros((2, 2))
        share = link.correlation(np.asarray(marginals.level_covariance)).clip(0, 1)
        at = law.precision[0] * self._steps.edges - law.offset[0]
        terms = np.array([share**1.5 * (at**2 - 1) / 6**0.5, share**2 * (at**3 - 3 * at) / 24**0.5])
        changes = terms * np.exp(-0.5 * at**2) / np.sqrt(2 * np.pi * marginals.devices)
        return self._steps.means(changes) - self._steps.means(0 * changes)

    def _link(self, offset: Floats, precision: Floats) -> Link:
        jumps = np.diff(self._steps.locations)
        thresholds = np.outer(precision, self._steps.edges[jumps > 0]) - offset
        return Link.normal(thresholds, jumps[jumps > 0])

    def _mean(self, law: Normal, extremes: Normal) -> Interval:
        value, ends = (self._center + self._scale * each.mean[:, 0] for each in (law, extremes))
        if extremes.unbounded.any():
            return Interval(value=value[0])
        return Interval(value=value[0], low=min(*ends, value[0]), high=max(*ends, value[0]))

    def _variance(self, leaning: Interval, extremes: Normal, remote: Normal) -> Interval:
        ends = [*(self._scale / extremes.precision) ** 2, leaning.high or leaning.value]
        return Interval(
            value=leaning.value,
            low=0 if (extremes.too_narrow | remote.too_narrow).any() else min(*ends, leaning.value),
            high=None if extremes.unbounded.any() else max(ends),
        )

    def _advice(self, plausible: Normal) -> str | None:
        """What is off under every plausible law. A far centre can pass for a small scale."""
        faults = []
        if plausible.offset.min() > 1:
            faults.append("lie mostly above center: make a stream with a higher center")
        elif plausible.offset.max() < -1:
            faults.append("lie mostly below center: make a stream with a lower center")
        # Beyond 2.3 deviations lie only 2% of the readings.
        if plausible.precision.min() > min(1.1, 2.3 / self._steps.edges[-1]):
            faults.append("vary too little for scale: make a stream with a smaller scale")
        elif plausible.precision.max() < 0.9 and not faults:
            faults.append("vary too much for scale: make a stream with a larger scale")
        return " ".join(f"The readings {fault}." for fault in faults) or None

    def _shortfall(self, spread_error: float) -> float:
        """For readings that suit the parameters to stand well clear of the spread's limits."""
        location, spread = self._steps.means(ndtr(-self._steps.edges))
        least, most = self._steps.spread_limits(np.array([location]), np.ones(1))
        return float((5 * spread_error / min(spread - least, most - spread)) ** 2)


def _ellipse(errors: Floats) -> Floats:
    """Points one standard error from the origin."""
    variances, axes = np.linalg.eigh(errors.T @ errors)
    return np.asarray((_CIRCLE * np.sqrt(variances.clip(0))) @ axes.T)
