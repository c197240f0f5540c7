"""Half-hourly readings whose cycles are known, and the cycles that an estimate names for them."""

from collections.abc import Callable

import numpy as np
from scipy.signal import lfilter

from hushwave_server.estimation import EstimateOptions, estimate
from hushwave_shared import Stream
from hushwave_shared.arrays import Floats
from hushwave_shared.results import Estimate
from tests.support.study.simulate import privatized

DAY = 48
WEEK = 7 * DAY
Generator = np.random.Generator


def autoregression(rng: Generator, coefficient: float, shape: int | tuple[int, int]) -> Floats:
    """AR(1) of unit variance along the last axis, stationary from its start."""
    shocks = rng.standard_normal(shape)
    shocks[..., 1:] *= np.sqrt(1 - coefficient**2)
    return lfilter([1], [1, -coefficient], shocks)


def sine(slots: int, period: float) -> Floats:
    return np.sin(2 * np.pi * np.arange(slots) / period)


def shared_weather(
    rng: Generator, devices: int = 200, days: int = 30, memory: float = 0.9, own_memory: float = 0
) -> Floats:
    """No cycle. 30% of the variance is one AR(1), which every device shares."""
    shared = autoregression(rng, memory, days * DAY)
    own = autoregression(rng, own_memory, (devices, days * DAY))
    return 1 + 0.3 * (np.sqrt(0.3) * shared + np.sqrt(0.7) * own)


def grid_demand(rng: Generator, weekend_drop: float = 0.2, years: float = 3) -> Floats:
    """One series: a daily cycle, lower weekends, the seasons, and weather that lasts for days."""
    slots = int(years * 365 * DAY)
    is_weekend = np.arange(slots) % WEEK >= 5 * DAY
    cycles = 0.3 * sine(slots, DAY) + 0.1 * sine(slots, DAY / 2) + 0.2 * sine(slots, 365 * DAY)
    weather = 0.1 * autoregression(rng, 0.99, slots)
    return 1 + cycles - weekend_drop * is_weekend + weather + 0.05 * rng.standard_normal(slots)


def solar(rng: Generator, slots_seen: int = 26, devices: int = 30, days: int = 60) -> Floats:
    """A daily sine, reported only in the `slots_seen` slots around its top."""
    slots = days * DAY
    readings = 1 + 0.8 * sine(slots, DAY) + 0.1 * rng.standard_normal((devices, slots))
    readings[:, (np.arange(slots) - DAY // 4 + slots_seen // 2) % DAY >= slots_seen] = np.nan
    return readings


def estimate_of(
    readings: Floats, rng: Generator, alpha: float = 2, interval_seconds: int = 1800, **options
) -> Estimate:
    kernel = {"name": "range", "low": 0, "high": 2}
    stream = Stream(name="study", alpha=alpha, kernel=kernel, interval_seconds=interval_seconds)
    return estimate(privatized(stream, readings, rng), EstimateOptions(**options))


def labels(answer: Estimate) -> list[str]:
    return [peak.label for peak in answer.spectrum.peaks] if answer.spectrum else []


def named_by_run(
    simulate: Callable[[Generator], Floats], runs: int, seed: int = 0, **settings
) -> list[list[str]]:
    """The labels of the peaks in each of `runs` simulations."""
    rng = np.random.default_rng(seed)
    return [labels(estimate_of(simulate(rng), rng, **settings)) for _ in range(runs)]
