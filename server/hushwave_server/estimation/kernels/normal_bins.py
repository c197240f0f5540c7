"""Mean readings in bins of time, for the kernels that need a normal law in each bin."""

import numpy as np
from scipy.special import ndtr, ndtri

from hushwave_server.estimation.kernels.bins import BinTotals, Mask
from hushwave_server.estimation.kernels.normal_fit import StepStatistics
from hushwave_shared.arrays import Floats

# The chance that noise alone misleads one of the decisions below, in any bin.
_RISK = 0.01
_REACH = 2  # in standard errors: about that of a 95% interval
_TINY = 1e-100  # keeps divisors above zero


class NormalBins:
    """A normal law for each bin, of readings less `center` and divided by `scale`.

    The bins share one deviation, which makes their means less noisy, unless some bin's spread
    contradicts that. `products` holds the expected location², location · spread and spread² of a
    report, for a reading in each of the intervals of `steps`. Every bin must have a report.
    """

    def __init__(self, steps: StepStatistics, products: Floats, totals: BinTotals) -> None:
        self._steps, self._products, self._counts = steps, products, totals.counts
        self._location, self._spread = totals.scores / totals.counts, totals.spreads / totals.counts
        self._clear = float(-ndtri(_RISK / 2 / totals.counts.size))  # in standard errors

        # Near its limit a location says only that the readings lie beyond the outermost edge.
        limit = steps.locations[-1]
        location_variance = products[0, -1] - limit**2  # for readings that do lie there
        margin = self._clear * np.sqrt(location_variance / totals.counts)
        usable = np.abs(self._location) + margin < limit
        # Where noise is a large part of the room, it is the reports that are short.
        self.is_thin = self._clear**2 * products[0].max() > limit**2 * totals.counts
        self.is_thin |= ~usable & (np.abs(self._location) < limit / 2)
        usable &= ~self.is_thin
        self.is_far_above = ~usable & ~self.is_thin & (self._location > 0)
        self.is_far_below = ~usable & ~self.is_thin & (self._location < 0)

        self.mean = self.error = np.full(totals.counts.size, np.nan)
        self.shared_error = np.zeros(totals.counts.size)  # the part due to a shared deviation
        self.above = np.zeros((totals.counts.size, steps.edges.size))  # each edge, by the law
        if usable.any():
            if not self._share_a_deviation(usable):
                self._fit_each_deviation(usable)
            self.mean = np.where(np.isfinite(self.error), self.mean, np.nan)

    def _share_a_deviation(self, usable: Mask) -> bool:
        """Fit the bins with one deviation. False if they contradict it."""
        weights = self._counts * usable / self._counts[usable].sum()
        spread = np.array([weights @ self._spread])
        fitted = self._steps.solve(self._location[None], spread, weights)
        self._adopt(fitted.offset[0], fitted.inverse_sd)
        excess = (self._spread - self._steps.means(self.above)[:, 1])[usable]
        squares = excess**2 / self._excess_variance[usable]
        chance = np.sqrt(2 * squares.size)  # the standard error of their sum
        if squares.max() > self._clear**2 or squares.sum() > squares.size + self._clear * chance:
            return False
        spread_error = np.sqrt(weights**2 @ np.where(usable, self._excess_variance, 0))
        least, most = self._steps.spread_limits(self._location, weights)
        if min(spread[0] - least, most - spread[0]) > self._clear * spread_error:
            # The deviations may differ by less than shows. Allow for the variance between the bins'
            # spreads, by the method of moments and one standard error on the safe side.
            between = max(squares.sum() - squares.size + chance, 0) / squares.size
            shared = self._mean_by_deviation * spread_error / (weights @ self._spread_by_deviation)
            own = self._error_by_spread(
                self._steps.means(self.above)[:, 1], np.sqrt(between * self._excess_variance)
            )
            variance = self._variance(1 / self._location_by_mean, 0) + shared**2 + own**2
            self.error, self.shared_error = np.where(usable, np.sqrt(variance), np.nan), shared
        return True

    def _fit_each_deviation(self, usable: Mask) -> None:
        location, one = self._location[:, None], np.ones(1)
        fitted = self._steps.solve(location, self._spread, one)
        self._adopt(fitted.offset[:, 0], fitted.inverse_sd)
        least, most = self._steps.spread_limits(location, one)
        room = np.minimum(self._spread - least, most - self._spread)
        usable = usable & (room > self._clear * np.sqrt(self._excess_variance))
        own = self._error_by_spread(self._spread, np.sqrt(self._excess_variance))
        variance = self._variance(1 / self._location_by_mean, 0) + own**2
        self.error = np.where(usable, np.sqrt(variance), np.nan)

    def _error_by_spread(self, spread: Floats, spread_error: Floats) -> Floats:
        """The error in each mean that such an error in its spread causes, on the worse side.

        A slope would understate it: few readings are far out, so a small fall in the spread means
        a much narrower law.
        """
        location, reach = self._location[:, None], _REACH * spread_error
        laws = (self._steps.solve(location, spread + each, np.ones(1)) for each in (-reach, reach))
        return np.asarray(np.max([np.abs(law.mean[:, 0] - self.mean) for law in laws], 0) / _REACH)

    def _adopt(self, offset: Floats, inverse_sd: Floats) -> None:
        """Take these laws, and work out how their statistics vary and move."""
        steps = self._steps
        self.mean, self._deviation = offset / inverse_sd, 1 / inverse_sd
        standard = offset[:, None] - inverse_sd[:, None] * steps.edges
        self.above = ndtr(standard)
        location, spread = steps.means(self.above).T
        moments = self._products[:, :1] + np.diff(self._products) @ self.above.T
        self._covariances = moments - [location**2, location * spread, spread**2]

        density = inverse_sd[:, None] * np.exp(-0.5 * standard**2) / np.sqrt(2 * np.pi) + _TINY
        by_mean, by_deviation = (density @ steps.jumps).T, (-standard * density @ steps.jumps).T
        self._location_by_mean = by_mean[0]
        self._spread_by_location = by_mean[1] / by_mean[0]
        # These two hold the location fixed.
        self._mean_by_deviation = -by_deviation[0] / by_mean[0]
        self._spread_by_deviation = np.maximum(
            by_deviation[1] + by_mean[1] * self._mean_by_deviation, _TINY
        )
        # Of the part of a bin's spread that its location does not explain.
        self._excess_variance = self._report_variance(-self._spread_by_location, 1) / self._counts

    def _report_variance(self, by_location: Floats, by_spread: Floats | float) -> Floats:
        """The variance of one report's location and spread, added with these weights."""
        of_location, of_both, of_spread = self._covariances
        variance = by_location**2 * of_location + 2 * by_location * by_spread * of_both
        return np.asarray(variance + by_spread**2 * of_spread).clip(0)

    def _variance(self, by_location: Floats, by_spread: Floats | float) -> Floats:
        """Of a bin's mean about that of its own readings, whose variance is therefore left out."""
        variance = self._report_variance(by_location, by_spread) - self._deviation**2
        return np.asarray(variance.clip(0) / self._counts)
