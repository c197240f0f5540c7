"""The normal law under which two step functions of the reading have given means."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from hushwave_shared.arrays import Floats

# Means this close to a limit, as a share of the room between the limits, count as on it.
_EDGE = 1e-4
_TOLERANCE = 1e-10
_MOST_ITERATIONS = 100
_TINY = 1e-200


class Normal(NamedTuple):
    """Normal laws in the kernel's units: rows of bins that differ in their mean alone."""

    offset: Floats  # mean / deviation, by row and bin
    precision: Floats  # 1 / deviation, by row
    too_narrow: NDArray[np.bool_]  # by row: no deviation is small enough to fit
    unbounded: NDArray[np.bool_]  # none is large enough, or a mean is out of reach

    @property
    def mean(self) -> Floats:
        return self.offset / self.precision[:, None]


class StepStatistics:
    """The means of two statistics of a report, for a reading in each interval between `edges`.

    `locations` rises with the reading. `spreads` is symmetric, and rises away from the centre.
    """

    def __init__(self, edges: Floats, locations: Floats, spreads: Floats) -> None:
        self.edges, self.locations, self.spreads = edges, locations, spreads
        self._lowest = np.array([locations[0], spreads[0]])
        self._jumps = np.diff([locations, spreads]).T

    def means(self, above: Floats) -> Floats:
        """The location and the spread, from the chance of lying above each edge."""
        return np.asarray(self._lowest + above @ self._jumps)

    def spread_limits(self, location: Floats, weights: Floats) -> tuple[Floats, float]:
        """As the deviation goes to zero, and to infinity."""
        least = np.interp(location, self.locations, self.spreads)
        return (weights * least).sum(axis=-1), float(self.spreads[0])

    def solve(self, location: Floats, spread: Floats, weights: Floats) -> Normal:
        """Match each bin's location, and the spread of all bins mixed by `weights`.

        Means that no normal law has are first moved just inside the limits.
        """
        width = self.locations[-1] - self.locations[0]
        share = (location - self.locations[0]) / width
        out_of_reach = (np.abs(share - 0.5) > 0.5 - _EDGE).any(axis=1)
        share = share.clip(_EDGE, 1 - _EDGE)
        location = self.locations[0] + share * width
        least, most = self.spread_limits(location, weights)
        room = (spread - least) / (most - least)
        spread = least + room.clip(_EDGE, 1 - _EDGE) * (most - least)
        offset, precision = self._newton(location, spread, weights, ndtri(share))
        return Normal(offset, precision, room < _EDGE, out_of_reach | (room > 1 - _EDGE))

    def _newton(
        self, location: Floats, spread: Floats, weights: Floats, offset: Floats
    ) -> tuple[Floats, Floats]:
        precision = np.ones_like(spread)
        shifts, stretches = _Strides(), _Strides()
        for _ in range(_MOST_ITERATIONS):
            standard = offset[..., None] - precision[:, None, None] * self.edges
            density = np.exp(-0.5 * standard**2) / np.sqrt(2 * np.pi) + _TINY
            means, by_offset = self.means(ndtr(standard)), density @ self._jumps
            by_edge = (density * self.edges) @ self._jumps
            shift = shifts.limit((location - means[..., 0]) / by_offset[..., 0])
            # Stretching about this point leaves the location as it is.
            fulcrum = by_edge[..., 0] / by_offset[..., 0]
            excess = (weights * (means[..., 1] + by_offset[..., 1] * shift)).sum(axis=1) - spread
            fall = (weights * (by_edge[..., 1] - by_offset[..., 1] * fulcrum)).sum(axis=1)
            stretch = stretches.limit(excess / np.maximum(precision * fall, _TINY))
            change = precision * np.expm1(stretch)
            offset, precision = offset + shift + fulcrum * change[:, None], precision + change
            if max(np.abs(shift).max(), np.abs(stretch).max()) < _TOLERANCE:
                break
        return offset, precision


class _Strides:
    """Limits Newton's steps, and halves the limit at each turn, so that flat stretches bisect."""

    def __init__(self) -> None:
        self._longest: Floats = np.asarray(1.0)
        self._last: Floats = np.asarray(0.0)

    def limit(self, step: Floats) -> Floats:
        self._longest = np.minimum(self._longest * np.where(step * self._last < 0, 0.5, 1.2), 1)
        self._last = np.minimum(np.maximum(step, -self._longest), self._longest)
        return self._last
