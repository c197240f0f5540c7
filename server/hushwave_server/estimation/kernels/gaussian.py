"""Kernels that report which interval a reading lies in, and so need a normal law to be read."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from hushwave_server.estimation.kernels.base import (
    QUANTILE_PROBABILITIES,
    WELL_CLEAR,
    Fit,
    KernelModel,
    Suggestion,
)
from hushwave_server.estimation.kernels.bins import (
    FAR_ABOVE,
    FAR_BELOW,
    NO_DEVIATION,
    TOO_FEW,
    BinMeans,
    BinTotals,
)
from hushwave_server.estimation.kernels.link import Link
from hushwave_server.estimation.kernels.normal_bins import NormalBins
from hushwave_server.estimation.kernels.normal_fit import NormalFit, StepStatistics
from hushwave_server.estimation.kernels.normality import ASSUMED_GAUSSIAN, contradiction
from hushwave_server.estimation.uncertainty.jackknife import (
    USUAL_LEVEL,
    critical_value,
)
from hushwave_server.estimation.uncertainty.moments import Marginals
from hushwave_shared import LaplaceKernel, QuantileKernel
from hushwave_shared.arrays import Floats, Integers
from hushwave_shared.results import Finding, Interval, Quantiles

_ANGLES = np.linspace(0, 2 * np.pi, 40, endpoint=False)
_CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
# Noise can make a variance that cannot be estimated look just estimable. So the 95% ellipse is
# widened by this factor. If it then allows a variance of zero, the interval reaches down to zero;
# if it allows an infinite one, the variance is null. More is safer, and gives more nulls.
_SAFE_RADII = 1.6
# With the mean this many deviations from the center, nearly all readings have the same sign.
_ONE_SIDED_OFFSET = 3
# Advise another scale only if scale / deviation is surely outside these bounds, or if the outermost
# edge is surely so many deviations out that only 2% of the readings lie beyond it.
_SCALE_TOO_SMALL, _SCALE_TOO_LARGE = 0.9, 1.1
_FARTHEST_USEFUL_EDGE = 2.3


class SlotTermMoments(NamedTuple):
    """What is expected of a report's slot terms, for a reading in each interval of the kernel."""

    spreads: Floats
    products: Floats  # rows: score², score · spread and spread²


class GaussianModel(KernelModel):
    """Fits a normal law to two statistics of the reports.

    The *location* is the mean score. The *spread* is the mean of `category_spreads` over the
    reports, and rises as readings lie further from the center. `score_variance` is for readings
    whose mean and deviation are the kernel's `center` and `scale`.

    Where the reports tell more than those two statistics, `category_above` has a column for each
    edge, whose mean over the reports is the share of readings above it. The law is checked on that.
    """

    assumed_distribution = "gaussian"

    def __init__(
        self,
        kernel: LaplaceKernel | QuantileKernel,
        steps: StepStatistics,
        category_spreads: Floats,
        score_variance: float,
        slot_terms: SlotTermMoments,
        category_above: Floats | None = None,
    ) -> None:
        self._center, self._scale = kernel.center, kernel.scale
        self._steps, self._category_spreads = steps, category_spreads
        self._slot_steps = StepStatistics(steps.edges, steps.locations, slot_terms.spreads)
        self._slot_products, self._category_above = slot_terms.products, category_above
        self.noise_ratio = score_variance / float(self._link(np.zeros((1, 1)), np.ones(1)).slope[0])

    def fit(self, marginals: Marginals, level: float) -> Fit:
        replicated = np.column_stack(
            [marginals.mean_score, marginals.shares @ self._category_spreads]
        )
        observed = marginals.jackknife.quantity(replicated)
        (fitted,) = self._solve(replicated)
        link = self._usable_link(fitted, marginals)
        level_errors = self._level_errors(fitted, link, marginals)
        if finding := self._check_law(fitted, level_errors, marginals):
            return Fit(math.inf, math.inf, findings=[finding])
        errors = np.vstack([observed.errors, level_errors @ self._steps.jumps])
        # The two statistics have nearly normal errors, but the mean and variance do not. So fit a
        # law at each point of the statistics' confidence ellipse, and take the extremes.
        usual, wanted = (
            critical_value(observed.degrees_of_freedom[0], each) for each in (USUAL_LEVEL, level)
        )
        ellipse = _ellipse(errors)
        with_drift = _ellipse(np.vstack([errors, np.broadcast_to(observed.drift, 2)]))
        offsets = [radius * ellipse for radius in (usual, _SAFE_RADII * usual, wanted)]
        plausible, widened, at_level, drifting = self._solve(
            *(replicated[0] + each for each in (*offsets, wanted * with_drift))
        )

        advice = self._advice(plausible)
        if link is not None:
            noise_ratio = float(marginals.score_variance[0] / link.slope[0])
        else:
            noise_ratio = math.inf if advice else self.noise_ratio
        if plausible.too_narrow.any() or widened.unbounded.any():
            shortfall = math.inf if advice else self._shortfall(float(observed.standard_error[1]))
            return Fit(noise_ratio, shortfall, advice, link=link, findings=[ASSUMED_GAUSSIAN])
        variances = (self._scale / fitted.inverse_sd) ** 2
        variance = marginals.jackknife.quantity(variances).skewed_upward().interval(level)
        return Fit(
            noise_ratio,
            advice=advice,
            mean=self._mean(fitted, drifting),
            variance=self._variance(variance, at_level, widened),
            variances=variances,
            link=link,
            quantiles=self._quantiles(fitted, drifting),
            findings=[ASSUMED_GAUSSIAN],
        )

    def bin_means(self, totals: BinTotals, category_counts: Integers) -> BinMeans:
        """Assumes a normal law within each bin, though not of all the bins together."""
        laws = NormalBins(self._slot_steps, self._slot_products, totals)
        if finding := self._check_bins(laws, totals.counts, category_counts):
            return BinMeans.withheld(totals.counts.size, [finding])
        nulls = {TOO_FEW: laws.is_thin, FAR_ABOVE: laws.is_far_above, FAR_BELOW: laws.is_far_below}
        nulls[NO_DEVIATION] = np.isnan(laws.mean) & ~np.any(list(nulls.values()), axis=0)
        return BinMeans(
            value=self._center + self._scale * laws.mean,
            error=self._scale * laws.error,
            influence=np.zeros(totals.counts.size),  # bins this full have nearly normal errors
            nulls=nulls,
            shared_error=self._scale * laws.shared_error,
            findings=[ASSUMED_GAUSSIAN],
        )

    def _suggestion(self, kernel: LaplaceKernel | QuantileKernel) -> Suggestion:
        # The ratio is also a report's variance over the readings', of which 1 is their own.
        return Suggestion(kernel, self.noise_ratio, self._scale * math.sqrt(self.noise_ratio - 1))

    def _check_law(
        self, fitted: NormalFit, level_errors: Floats, marginals: Marginals
    ) -> Finding | None:
        """The jackknife allows for dependence, which makes a sample look less normal than it is."""
        if self._category_above is None:
            return None
        expected = ndtr(fitted.offset - np.outer(fitted.inverse_sd, self._steps.edges))
        misfit = marginals.jackknife.quantity(marginals.shares @ self._category_above - expected)
        error = np.sqrt(misfit.standard_error**2 + (level_errors**2).sum(axis=0))
        return contradiction(misfit.value, error, float(misfit.degrees_of_freedom[0]))

    def _check_bins(
        self, laws: NormalBins, counts: Integers, category_counts: Integers
    ) -> Finding | None:
        """Compare all the reports with the mixture of the bins' laws."""
        if self._category_above is None or np.isnan(laws.mean).all():
            return None
        shares = category_counts / category_counts.sum()
        above = shares @ self._category_above
        misfit = above - counts @ laws.above / counts.sum()
        error = np.sqrt((shares @ self._category_above**2 - above**2).clip(0) / counts.sum())
        # The law fitted to a thin bin is mostly noise, so its readings could lie anywhere.
        unexplained = np.abs(misfit) - counts[laws.is_thin].sum() / counts.sum()
        return contradiction(unexplained.clip(0), error, math.inf)

    def _solve(self, *point_sets: Floats) -> list[NormalFit]:
        """The laws for several sets of (location, spread), in one pass."""
        points = np.vstack(point_sets)
        fits = self._steps.solve(points[:, :1], points[:, 1], np.ones(1))
        splits = np.cumsum([len(each) for each in point_sets])[:-1]
        return list(map(NormalFit, *(np.split(field, splits) for field in fits)))

    def _usable_link(self, fitted: NormalFit, marginals: Marginals) -> Link | None:
        """The link, if its slope is clearly positive.

        It may be usable where the variance is not: signs alone give a correlation, if both occur.
        """
        link = self._link(fitted.offset, fitted.inverse_sd)
        is_one_sided = fitted.unbounded[0] and abs(fitted.offset[0, 0]) > _ONE_SIDED_OFFSET
        return None if is_one_sided or not marginals.is_clearly_positive(link.slope) else link

    def _level_errors(self, fitted: NormalFit, link: Link | None, marginals: Marginals) -> Floats:
        """Errors of the share above each edge, due to a few devices' levels not looking normal.

        The two rows are for their chance skewness and kurtosis, by Edgeworth's expansion.
        """
        if link is None:
            return np.zeros((2, self._steps.edges.size))
        share = link.correlation(np.asarray(marginals.level_covariance)).clip(0, 1)
        standard_edges = fitted.inverse_sd[0] * self._steps.edges - fitted.offset[0]
        terms = np.array(
            [
                share**1.5 * (standard_edges**2 - 1) / 6**0.5,
                share**2 * (standard_edges**3 - 3 * standard_edges) / 24**0.5,
            ]
        )
        density = np.exp(-0.5 * standard_edges**2) / np.sqrt(2 * np.pi)
        return np.asarray(terms * density / np.sqrt(marginals.devices))

    def _link(self, offset: Floats, inverse_sd: Floats) -> Link:
        jumps = np.diff(self._steps.locations)
        thresholds = np.outer(inverse_sd, self._steps.edges[jumps > 0]) - offset
        return Link.normal(thresholds, jumps[jumps > 0])

    def _mean(self, fitted: NormalFit, at_level: NormalFit) -> Interval:
        value, bounds = (
            self._center + self._scale * each.mean[:, 0] for each in (fitted, at_level)
        )
        if at_level.unbounded.any():
            return Interval(value=value[0])
        return Interval(value=value[0], low=min(*bounds, value[0]), high=max(*bounds, value[0]))

    def _quantiles(self, fitted: NormalFit, at_level: NormalFit) -> Quantiles | None:
        if at_level.unbounded.any():
            return None
        value, bounds = (
            self._center
            + self._scale * (law.offset + ndtri(QUANTILE_PROBABILITIES)) / law.inverse_sd[:, None]
            for law in (fitted, at_level)
        )
        bounds = np.vstack([value[0], bounds])
        low, high = bounds.min(axis=0), bounds.max(axis=0)
        return Quantiles(probability=QUANTILE_PROBABILITIES, value=value[0], low=low, high=high)

    def _variance(self, jackknifed: Interval, at_level: NormalFit, widened: NormalFit) -> Interval:
        bounds = [*(self._scale / at_level.inverse_sd) ** 2, jackknifed.high or jackknifed.value]
        may_be_zero = (at_level.too_narrow | widened.too_narrow).any()
        return Interval(
            value=jackknifed.value,
            low=0 if may_be_zero else min(*bounds, jackknifed.value),
            high=None if at_level.unbounded.any() else max(bounds),
        )

    def _advice(self, plausible: NormalFit) -> str | None:
        """Which parameter to change, if it is wrong under every law on the 95% ellipse.

        A distant center can look like too small a scale, so the center is blamed first.
        """
        faults = []
        if plausible.offset.min() > 1:
            faults.append("lie mostly above center: make a stream with a higher center")
        elif plausible.offset.max() < -1:
            faults.append("lie mostly below center: make a stream with a lower center")
        most_inverse_sd = min(_SCALE_TOO_LARGE, _FARTHEST_USEFUL_EDGE / self._steps.edges[-1])
        if plausible.inverse_sd.min() > most_inverse_sd:
            faults.append("vary too little for scale: make a stream with a smaller scale")
        elif plausible.inverse_sd.max() < _SCALE_TOO_SMALL and not faults:
            faults.append("vary too much for scale: make a stream with a larger scale")
        return " ".join(f"The readings {fault}." for fault in faults) or None

    def _shortfall(self, spread_error: float) -> float:
        """`Fit.shortfall`, supposing that the readings suit the kernel's center and scale."""
        location, spread = self._steps.means(ndtr(-self._steps.edges))
        least, most = self._steps.spread_limits(np.array([location]), np.ones(1))
        return float((WELL_CLEAR * spread_error / min(spread - least, most - spread)) ** 2)


def _ellipse(errors: Floats) -> Floats:
    """Points on the ellipse one standard error from the origin, for errors of two statistics."""
    variances, axes = np.linalg.eigh(errors.T @ errors)
    return np.asarray((_CIRCLE * np.sqrt(variances.clip(0))) @ axes.T)
