"""Simulated readings, and the true values to compare estimates with.

The generators passed here shape the readings only. Privacy noise always comes from the operating
system, inside `Reporter`.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import fft, signal

from hushwave_shared.kernels.epochs import dependence_vectors

Floats = NDArray[np.float64]


class GaussianArma:
    """Series of mean 0 and variance 1: x[t] = Σ ar[k]·x[t-1-k] + e[t] + Σ ma[k]·e[t-1-k].

    `series` is how many independent ones run side by side. Each `advance` continues from the last.

        GaussianArma(rng, ar=[0.6], series=3).advance(100)  # an array of 3 series by 100 slots
    """

    def __init__(
        self,
        rng: np.random.Generator,
        ar: Sequence[float] = (),
        ma: Sequence[float] = (),
        series: int = 1,
    ) -> None:
        self._rng = rng
        self._feedback = np.array([1.0, *(-each for each in ar)])
        slowest_decay = np.abs(np.roots(self._feedback)).max(initial=0.5)
        if slowest_decay >= 1:
            raise ValueError("ar: these coefficients do not give a stationary process")
        # After this many steps, an innovation's effect is below the precision of a float.
        memory = len(ar) + len(ma) + math.ceil(math.log(1e-16) / math.log(slowest_decay))
        weights = np.array([1.0, *ma])
        response = signal.lfilter(weights, self._feedback, signal.unit_impulse(memory))
        deviation = np.linalg.norm(response)
        self._weights = weights / deviation
        self._response = response / deviation
        self._state = np.zeros((series, max(len(ar), len(ma))))
        self.advance(memory)  # Discard the start, so that the first reading is stationary.

    def advance(self, slots: int) -> Floats:
        """The next readings, series by slots."""
        innovations = self._rng.standard_normal((len(self._state), slots))
        readings, self._state = signal.lfilter(
            self._weights, self._feedback, innovations, zi=self._state
        )
        return np.asarray(readings, dtype=np.float64)

    def autocovariance(self, max_lag: int) -> Floats:
        """The true autocovariance from lag 0, which is also the autocorrelation."""
        return _lag_product_sums(self._response, max_lag)


class Households:
    """Homes that read their use in kWh every half hour, from midnight on a Monday.

    Each has its own level and rises at its own hour. Use peaks at breakfast and, higher, in the
    evening; weekends start later and are busier by day. A random factor, which drifts over a few
    hours, multiplies that habit and makes the load skewed. The numbers are illustrative.
    """

    INTERVAL_SECONDS = 1800
    SLOTS_PER_DAY = 48

    def __init__(self, rng: np.random.Generator, homes: int) -> None:
        self.names = [f"home-{number:04}" for number in range(homes)]
        self.next_index = 0
        levels = rng.lognormal(math.log(0.2), 0.35, (homes, 1))
        slots = np.arange(7 * self.SLOTS_PER_DAY)
        hour = slots * 24 / self.SLOTS_PER_DAY - rng.normal(0, 0.6, (homes, 1))
        weekend = slots >= 5 * self.SLOTS_PER_DAY
        self._weekly_habit = levels * (
            0.6
            + 1.7 * _daily_bump(hour, np.where(weekend, 9.5, 7.5), 1.2)
            + np.where(weekend, 1.6, 0.4) * _daily_bump(hour, 13.5, 2.5)
            + 3.0 * _daily_bump(hour, 18.5, 2.0)
        )
        self._drift = GaussianArma(rng, ar=[0.75], series=homes)

    def advance(self, slots: int) -> Floats:
        """The next readings, homes by slots, starting at `next_index`."""
        indices = np.arange(self.next_index, self.next_index + slots)
        self.next_index += slots
        habit = self._weekly_habit.take(indices, axis=1, mode="wrap")
        return np.asarray(habit * np.exp(0.5 * self._drift.advance(slots)))


def sample_autocovariance(readings: NDArray[np.floating], max_lag: int) -> Floats:
    """The autocovariance of raw readings at lags 0 to `max_lag`, in their unit squared.

    `readings` has a row for each device and a column for each slot, with NaN for gaps. They are
    centred on the mean of all devices, and two readings pair up only within one device.
    """
    present = ~np.isnan(readings)
    centred = np.where(present, readings - np.nanmean(readings, dtype=np.float64), 0.0)
    pairs = np.rint(_lag_product_sums(present.astype(np.float64), max_lag))
    return _lag_product_sums(centred, max_lag) / pairs


def autocorrelation_within_rows(rows: Floats, max_lag: int) -> Floats:
    """What `sketch` estimates, for epochs without gaps: docs/sketch.md defines it."""
    directions = dependence_vectors(rows, max_lag)[:, : max_lag + 1]
    total = (directions / np.linalg.norm(directions, axis=1, keepdims=True)).sum(axis=0)
    return np.asarray(total / total[0])


def _lag_product_sums(rows: Floats, max_lag: int) -> Floats:
    """Σ row[t]·row[t + lag] over all rows, for each lag from 0."""
    size = fft.next_fast_len(rows.shape[-1] + max_lag + 1, real=True)
    power = np.abs(fft.rfft(np.atleast_2d(rows), size)) ** 2
    return np.asarray(fft.irfft(power.sum(axis=0), size)[: max_lag + 1])


def _daily_bump(hour: Floats, peak: Floats | float, width: float) -> Floats:
    """A bell of height 1 around the hour `peak`, wrapping at midnight. `width` is in hours."""
    hours_away = (hour - peak + 12) % 24 - 12
    return np.exp(-0.5 * (hours_away / width) ** 2)
