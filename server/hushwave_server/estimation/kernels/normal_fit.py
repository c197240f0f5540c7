"""The normal law under which two step functions of the reading have given means."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from hushwave_shared.arrays import Floats

# A statistic this close to one of its limits, as a share of the distance between them, counts as
# having reached it.
_LIMIT_MARGIN = 1e-4
_TOLERANCE = 1e-10
_MOST_ITERATIONS = 100
_TINY = 1e-200  # keeps divisors above zero


class NormalFit(NamedTuple):
    """Fitted normal laws, for readings less `center` and divided by `scale`.

    Each row is one fit. Its bins share a deviation, and each has its own mean.
    """

    offset: Floats  # mean / deviation, by row and bin
    inverse_sd: Floats  # 1 / standard deviation, by row
    too_narrow: NDArray[np.bool_]  # by row: no deviation is small enough to fit
    unbounded: NDArray[np.bool_]  # by row: none is large enough, or no mean gives a location

    @property
    def mean(self) -> Floats:
        return self.offset / self.inverse_sd[:, None]


class StepStatistics:
    """The expected location and spread of a report, as step functions of the reading.

    Each has one value for every interval that `edges` mark off. `locations` rises with the reading.
    `spreads` is symmetric, and rises away from the center.
    """

    def __init__(self, edges: Floats, locations: Floats, spreads: Floats) -> None:
        self.edges, self.locations, self.spreads = edges, locations, spreads
        self._lowest = np.array([locations[0], spreads[0]])
        self.jumps = np.diff([locations, spreads]).T

    def means(self, above: Floats) -> Floats:
        """The location and the spread, from the chance of lying above each edge."""
        return np.asarray(self._lowest + above @ self.jumps)

    def spread_limits(self, location: Floats, weights: Floats) -> tuple[Floats, float]:
        """The spread at these locations as the deviation goes to zero, and to infinity."""
        least = np.interp(location, self.locations, self.spreads)
        return (weights * least).sum(axis=-1), float(self.spreads[0])

    def solve(self, location: Floats, spread: Floats, weights: Floats) -> NormalFit:
        """Match each bin's location, and the spread of all bins mixed by `weights`.

        Means that no normal law has are first moved just inside the limits.
        """
        width = self.locations[-1] - self.locations[0]
        share = (location - self.locations[0]) / width
        out_of_reach = (np.abs(share - 0.5) > 0.5 - _LIMIT_MARGIN).any(axis=1)
        share = share.clip(_LIMIT_MARGIN, 1 - _LIMIT_MARGIN)
        location = self.locations[0] + share * width
        least, most = self.spread_limits(location, weights)
        spread_share = (spread - least) / (most - least)
        spread = least + spread_share.clip(_LIMIT_MARGIN, 1 - _LIMIT_MARGIN) * (most - least)
        offset, inverse_sd = self._newton(location, spread, weights, ndtri(share))
        return NormalFit(
            offset,
            inverse_sd,
            spread_share < _LIMIT_MARGIN,
            out_of_reach | (spread_share > 1 - _LIMIT_MARGIN),
        )

    def _newton(
        self, location: Floats, spread: Floats, weights: Floats, offset: Floats
    ) -> tuple[Floats, Floats]:
        """Newton's method, in steps that shift each offset and stretch the shared 1 / deviation."""
        inverse_sd = np.ones_like(spread)
        shifts, stretches = _StepLimiter(), _StepLimiter()
        for _ in range(_MOST_ITERATIONS):
            standard = offset[..., None] - inverse_sd[:, None, None] * self.edges
            density = np.exp(-0.5 * standard**2) / np.sqrt(2 * np.pi) + _TINY
            means, by_offset = self.means(ndtr(standard)), density @ self.jumps
            by_edge = (density * self.edges) @ self.jumps
            shift = shifts.limit((location - means[..., 0]) / by_offset[..., 0])
            # A change in 1 / deviation leaves the location as it is if the offset moves by this
            # many times that change.
            fixed_point = by_edge[..., 0] / by_offset[..., 0]
            excess = (weights * (means[..., 1] + by_offset[..., 1] * shift)).sum(axis=1) - spread
            fall = (weights * (by_edge[..., 1] - by_offset[..., 1] * fixed_point)).sum(axis=1)
            stretch = stretches.limit(excess / np.maximum(inverse_sd * fall, _TINY))
            change = inverse_sd * np.expm1(stretch)
            offset, inverse_sd = offset + shift + fixed_point * change[:, None], inverse_sd + change
            if max(np.abs(shift).max(), np.abs(stretch).max()) < _TOLERANCE:
                break
        return offset, inverse_sd


class _StepLimiter:
    """Caps Newton's steps, which overshoot where the function is flat.

    The cap halves whenever a step changes direction, as in bisection, and otherwise grows back.
    """

    def __init__(self) -> None:
        self._longest: Floats = np.asarray(1.0)
        self._last: Floats = np.asarray(0.0)

    def limit(self, step: Floats) -> Floats:
        self._longest = np.minimum(self._longest * np.where(step * self._last < 0, 0.5, 1.2), 1)
        self._last = np.minimum(np.maximum(step, -self._longest), self._longest)
        return self._last
