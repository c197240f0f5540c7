"""Keeps a steady cycle from passing for chance.

Pieces of time end at powers of two, not at midnight, so one piece has an evening more than the
next. On a large fleet that difference dwarfs the real error, though it cancels in the total. It
follows from the phases of a piece's two edges, so it can be fitted by least squares and taken out.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.fft import rfft
from scipy.special import fdtrc

from hushwave_server.estimation.uncertainty.jackknife import ratio
from hushwave_server.reports.sums import Sums
from hushwave_shared import Stream
from hushwave_shared.arrays import Floats
from hushwave_shared.durations import DAY

# The harmonics tried, of the day, the week and the year. Higher ones mostly cancel within a piece.
_DAILY_HARMONICS, _WEEKLY_HARMONICS, _YEARLY_HARMONICS = 4, 3, 2
_DAYS_IN_A_YEAR = 365.2425
# A cycle seen fewer times cannot be told from chance.
_FEWEST_REPEATS = 2.5
# A harmonic is taken out if its p-value is below this.
_SIGNIFICANCE = 0.005
# The pieces can alias a fast cycle to a slow one, which would then fit real drift. So a harmonic
# is tried only if, given all of the readings' variance, it could make this share of what is left.
_LEAST_POSSIBLE_SHARE = 0.5
# At most this share of the pieces' degrees of freedom goes to cycles.
_MOST_FITTED_SHARE = 1 / 3
# Directions smaller than this, in a harmonic of amplitude 1, are rounding error.
_NEGLIGIBLE = 1e-6


@dataclass(frozen=True)
class CutCycles:
    """The patterns that cycles leave in the pieces' sums, each divided by √reports."""

    _patterns: Floats  # orthonormal columns, with a row for each piece
    _leftovers: Floats  # what each pattern's cycles add to the total, where they are not whole
    _roots: Floats  # the square root of each piece's reports

    @classmethod
    def find(cls, stream: Stream, pieces: Sums, history: float, covariances: Floats) -> Self | None:
        """The cycles that show in the pieces' mean scores, the clearest first, or None."""
        sizes, totals = pieces.pairs[:, 0], pieces.score_sums[:, 0] / 2
        roots = np.sqrt(sizes)
        periods = _periods(stream, history, covariances)
        if not periods.size or sizes.size * _MOST_FITTED_SHARE < 3:
            return None
        harmonics = _harmonics(pieces, periods) * roots[:, None]
        most_power = np.abs(np.nan_to_num(covariances[1:])).max()
        basis = (roots / np.linalg.norm(roots))[:, None]
        leftovers = np.zeros(1)
        residuals = totals / roots - basis @ (basis.T @ (totals / roots))
        while basis.shape[1] + 1 <= sizes.size * _MOST_FITTED_SHARE:
            unexplained = residuals @ residuals
            overlaps = basis.T @ harmonics
            directions, strengths, rotations = np.linalg.svd(
                harmonics - basis @ overlaps, full_matrices=False
            )
            is_possible = 2 * most_power * strengths**2 > _LEAST_POSSIBLE_SHARE * unexplained
            is_possible &= strengths > _NEGLIGIBLE * roots.max()
            added = is_possible.sum(axis=1)
            explained = ((residuals @ directions) ** 2 * is_possible).sum(axis=1)
            spare = sizes.size - basis.shape[1] - added
            statistics = ratio(explained * spare, (unexplained - explained).clip(1e-9) * added)
            p_values = np.nan_to_num(fdtrc(added, spare, statistics), nan=1)
            if p_values[best := p_values.argmin()] > _SIGNIFICANCE:
                break
            chosen = is_possible[best]
            leftover = rotations[best] @ (roots @ harmonics[best] - leftovers @ overlaps[best])
            leftovers = np.r_[leftovers, leftover[chosen] / strengths[best, chosen]]
            basis = np.hstack([basis, directions[best][:, chosen]])
            residuals -= basis @ (basis.T @ residuals)
        return cls(basis[:, 1:], leftovers[1:], roots) if basis.shape[1] > 1 else None

    def evened(self, by_piece: NDArray[Any], sizes: NDArray[Any]) -> Floats:
        """Sums over `sizes` reports or pairs, without the cycles, and with the same totals."""
        roots = self._roots[:, None]
        shares = sizes / sizes.sum(axis=0).clip(1)
        amplitudes = self._patterns.T @ ((by_piece - shares * by_piece.sum(axis=0)) / roots)
        # A long lag has no pairs in the first pieces, and so no cycle there.
        fitted = self._patterns @ amplitudes * (sizes / roots)
        # A history that ends within a cycle does move the total. That error goes to the last piece.
        fitted[-1] -= self._leftovers @ amplitudes
        return np.asarray(by_piece - fitted + shares * fitted.sum(axis=0))

    def taken_from(self, totals: Floats) -> Floats:
        """The pieces' sums of scores with no trace of the cycles, not even in their total."""
        fitted = self._patterns @ (self._patterns.T @ (totals / self._roots))
        return np.asarray(totals - fitted * self._roots)

    def share_kept(self, first_pieces: NDArray[Any]) -> float:
        """The share of the chance variance between spans that the fit leaves."""
        sizes = np.add.reduceat(self._roots**2, first_pieces)
        removed = np.add.reduceat(self._patterns * self._roots[:, None], first_pieces)
        return float(1 - ((removed**2).sum(axis=1) / (sizes.sum() - sizes)).sum())


def _periods(stream: Stream, history: float, covariances: Floats) -> Floats:
    """In slots: the harmonics of the calendar's cycles, or without a clock, of the main cycle."""
    if stream.interval_seconds:
        day = DAY / stream.interval_seconds
        cycles = [
            (day, _DAILY_HARMONICS),
            (7 * day, _WEEKLY_HARMONICS),
            (_DAYS_IN_A_YEAR * day, _YEARLY_HARMONICS),
        ]
    else:
        cycles = [(_main_period(covariances), _DAILY_HARMONICS)]
    periods = [
        period / harmonic
        for period, harmonics in cycles
        for harmonic in range(1, harmonics + 1)
        if period * _FEWEST_REPEATS <= history and period >= 2 * harmonic
    ]
    return np.array(periods)


def _main_period(covariances: Floats) -> int:
    """The whole number of slots whose cosine best matches the covariances."""
    lagged = np.nan_to_num(covariances[1:])
    periods = np.arange(2, max(lagged.size, 2) + 1)
    points = 16 * lagged.size
    matches = rfft(np.r_[0, lagged - lagged.mean()], points).real
    return int(periods[np.interp(points / periods, np.arange(matches.size), matches).argmax()])


def _harmonics(pieces: Sums, periods: Floats) -> Floats:
    """The mean cosine and sine over each piece: an array of periods by pieces by two."""
    sizes = pieces.pairs[:, 0]
    starts, stops = pieces.starts.astype(np.float64), pieces.stops.astype(np.float64)
    # The reports fill only part of the first and the last piece: as much as their neighbours'
    # density suggests.
    lengths = stops - starts
    starts[0] = stops[0] - min(lengths[0], lengths[1] * sizes[0] / sizes[1])
    stops[-1] = starts[-1] + min(lengths[-1], lengths[-2] * sizes[-1] / sizes[-2])
    cycles = 1 / periods[:, None]
    phases = 2 * np.pi * cycles * ((starts + stops) / 2 - stops[0])
    gains = np.sinc(cycles * (stops - starts))
    return np.stack([gains * np.cos(phases), gains * np.sin(phases)], axis=-1)
