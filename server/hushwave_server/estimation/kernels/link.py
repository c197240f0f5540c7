"""From the covariance of two scores to the correlation of the two readings behind them."""

from dataclasses import replace

import numpy as np
from numpy.polynomial import chebyshev

from hushwave_server.estimation.uncertainty.jackknife import Jackknife, Quantity
from hushwave_shared.arrays import Floats

# Noise can give a covariance beyond that of any correlation. The link is extended in a straight
# line this far past ±1, so that an interval there keeps its width.
_EXTRAPOLATION = 1e3

# The normal link is an integral over arcsin ρ. Its integrand is taken at Chebyshev nodes, and one
# matrix turns those values into the integral on a grid fine enough for linear interpolation.
_NODES = chebyshev.chebpts1(40)
_GRID = np.linspace(-1, 1, 513)
_INTEGRATION = chebyshev.chebval(
    _GRID,
    chebyshev.chebint(np.linalg.inv(chebyshev.chebvander(_NODES, _NODES.size - 1)), scl=np.pi / 2),
)


class Link:
    """The scores' covariance as a function of the readings' correlation, held as a table.

    `correlations` ascend from -1 to 1, and `covariances` has a row for each replicate.
    """

    def __init__(self, correlations: Floats, covariances: Floats, slope: Floats) -> None:
        self.slope = slope  # replicates of the derivative at 0
        beyond = _EXTRAPOLATION * covariances[:, -1:]
        self._correlations = np.concatenate(
            [[-1 - _EXTRAPOLATION], correlations, [1 + _EXTRAPOLATION]]
        )
        self._table = np.hstack(
            [covariances[:, :1] - beyond, covariances, covariances[:, -1:] + beyond]
        )
        # Interpolating backwards needs a row that never falls, even by rounding.
        np.maximum.accumulate(self._table[0], out=self._table[0])

    @classmethod
    def linear(cls, slope: Floats) -> "Link":
        extremes = np.array([-1.0, 1.0])
        return cls(extremes, np.outer(slope, extremes), slope)

    @classmethod
    def normal(cls, thresholds: Floats, jumps: Floats) -> "Link":
        """For a mean score that steps up by `jumps` at `thresholds` of a standard normal reading.

        The covariance is a sum of bivariate normal orthants, and the derivative of each in ρ is
        the bivariate density (Plackett's identity). One threshold at 0 gives the paper's Lemma 1.
        """
        one, other = np.triu_indices(jumps.size)
        weights = jumps[one] * jumps[other] * np.where(one == other, 1, 2) / (2 * np.pi)
        first, second = thresholds[:, one], thresholds[:, other]
        angles = np.pi / 2 * _NODES
        terms = np.stack([first * second, -(first**2 + second**2) / 2], axis=-1)
        exponents = terms @ (np.array([np.sin(angles), np.ones_like(angles)]) / np.cos(angles) ** 2)
        # The floor keeps exp away from underflow, where it is slow.
        derivatives = weights @ np.exp(np.maximum(exponents, -100, out=exponents), out=exponents)
        slope = np.exp(terms[..., 1]) @ weights
        return cls(np.sin(np.pi / 2 * _GRID), derivatives @ _INTEGRATION, slope)

    def covariance(self, correlation: Floats) -> Floats:
        return np.asarray(np.interp(correlation, self._correlations, self._table[0]))

    def correlation(self, covariance: Floats) -> Floats:
        return np.asarray(np.interp(covariance, self._table[0], self._correlations))

    def correlations(self, covariances: Floats) -> Floats:
        """Replicates of the correlation by lag, from those of the covariance."""
        return self.correlation(self.align(covariances))

    def align(self, covariances: Floats) -> Floats:
        """Shift each replicate's covariances by the gap between its own link and that of row 0.

        Inverting them all through row 0's link then includes the error of the link itself.
        """
        position = np.interp(covariances[0], self._table[0], np.arange(self._correlations.size))
        left = np.nan_to_num(position).astype(np.intp).clip(max=self._correlations.size - 2)
        at_left = self._table.take(left, axis=1)
        expected = at_left + (position - left) * (self._table.take(left + 1, axis=1) - at_left)
        return np.asarray(covariances - (expected - expected[0]))

    def invert(self, covariances: Floats, jackknife: Jackknife) -> Quantity:
        """The autocorrelation, from replicates of the covariance by lag.

        Intervals are made for the covariance, and their ends are mapped through the link.
        """
        aligned = self.align(covariances)
        aligned[:, 0] = self.covariance(np.asarray(1.0))
        return replace(
            jackknife.quantity(aligned, limits=(-1, 1)),
            value=self.correlation(aligned[0]),
            from_pivot=self.correlation,
            to_pivot=self.covariance,
        )
