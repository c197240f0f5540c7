"""From the covariance of two scores to the correlation of the two readings behind them."""

from dataclasses import replace

import numpy as np
from numpy.polynomial import chebyshev

from hushwave_server.estimation.uncertainty.jackknife import Jackknife, Quantity
from hushwave_shared.arrays import Floats

# Noise can carry a covariance past any that a correlation explains. The link goes on in a straight
# line, so that an error bar there keeps its width.
_FAR = 1e3

# The normal link is an integral over arcsin ρ. Its integrand is taken at Chebyshev nodes, and one
# matrix turns those values into the integral on a grid fine enough for linear interpolation.
_NODES = chebyshev.chebpts1(40)
_GRID = np.linspace(-1, 1, 513)
_INTEGRATION = chebyshev.chebval(
    _GRID,
    chebyshev.chebint(np.linalg.inv(chebyshev.chebvander(_NODES, _NODES.size - 1)), scl=np.pi / 2),
)


class Link:
    """Replicates of the scores' covariance at ascending correlations from -1 to 1."""

    def __init__(self, correlations: Floats, covariances: Floats, slope: Floats) -> None:
        self.slope = slope  # replicates of the derivative at 0
        beyond = _FAR * covariances[:, -1:]
        self._correlations = np.concatenate([[-1 - _FAR], correlations, [1 + _FAR]])
        self._table = np.hstack(
            [covariances[:, :1] - beyond, covariances, covariances[:, -1:] + beyond]
        )
        np.maximum.accumulate(self._table[0], out=self._table[0])

    @classmethod
    def linear(cls, slope: Floats) -> "Link":
        ends = np.array([-1.0, 1.0])
        return cls(ends, np.outer(slope, ends), slope)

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
        # The floor spares exp its slow path near underflow.
        derivatives = weights @ np.exp(np.maximum(exponents, -100, out=exponents), out=exponents)
        slope = np.exp(terms[..., 1]) @ weights
        return cls(np.sin(np.pi / 2 * _GRID), derivatives @ _INTEGRATION, slope)

    def covariance(self, correlation: Floats) -> Floats:
        return np.asarray(np.interp(correlation, self._correlations, self._table[0]))

    def correlation(self, covariance: Floats) -> Floats:
        return np.asarray(np.interp(covariance, self._table[0], self._correlations))

    def correlations(self, covariances: Floats) -> Floats:
        """Replicates, from replicates by lag."""
        return self.correlation(self.align(covariances))

    def align(self, covariances: Floats) -> Floats:
        """Each replicate has a link of its own. Shift it so that the link of row 0 serves all."""
        place = np.interp(covariances[0], self._table[0], np.arange(self._correlations.size))
        left = np.nan_to_num(place).astype(np.intp).clip(max=self._correlations.size - 2)
        at_left = self._table.take(left, axis=1)
        expected = at_left + (place - left) * (self._table.take(left + 1, axis=1) - at_left)
        return np.asarray(covariances - (expected - expected[0]))

    def invert(self, covariances: Floats, jackknife: Jackknife) -> Quantity:
        """The autocorrelation, from replicates by lag. Its intervals are made before the link."""
        aligned = self.align(covariances)
        aligned[:, 0] = self.covariance(np.asarray(1.0))
        return replace(
            jackknife.quantity(aligned, limits=(-1, 1)),
            value=self.correlation(aligned[0]),
            from_pivot=self.correlation,
            to_pivot=self.covariance,
        )
