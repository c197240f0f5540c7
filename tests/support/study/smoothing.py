"""The error of the smoothed autocorrelation, over that of the measured one."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hushwave_server.demo.simulators import sample_autocovariance
from hushwave_server.estimation import estimate
from hushwave_shared import Stream
from hushwave_shared.arrays import Floats
from tests.support.study import cycles
from tests.support.study.processes import Process
from tests.support.study.simulate import MeterData, privatized

EARLY_LAGS = 96


class Case(NamedTuple):
    name: str
    simulate: Callable[[np.random.Generator], Floats]
    kernel: dict
    process: Process | None = None  # the law of the readings, where it is known


def of_process(process: Process, size: int = 100_000, kernel: str = "quantile") -> Case:
    """With `range`, the readings are scaled so that hardly any is clipped."""
    parameters = {"range": {"low": -3.5, "high": 3.5}, "laplace": {"c0": 2}}.get(kernel, {})
    name = f"{process.name}, {kernel}"
    return Case(
        name, lambda rng: process.sample(rng, size), {"name": kernel, **parameters}, process
    )


def of_readings(name: str, simulate: Callable[[np.random.Generator], Floats], high=2.0) -> Case:
    kernel = {"name": "range", "low": 0, "high": high}
    return Case(name, lambda rng: simulate(rng).clip(0, high), kernel)


def of_meters(fleet: MeterData) -> Case:
    return of_readings(fleet.name, lambda _: fleet.readings, fleet.high)


SIMULATED_READINGS = (
    of_readings("a pure tone", lambda _: 1 + 0.9 * cycles.sine(50_000, 17.3)),
    of_readings("a square wave", lambda _: 1 + 0.9 * np.sign(cycles.sine(50_000, 100.5))),
    of_readings("grid demand", cycles.grid_demand),
    of_readings("solar meters", cycles.solar),
    of_readings("shared weather", lambda rng: cycles.shared_weather(rng, devices=100)),
)


def error_ratios(case: Case, alpha: float, runs: int) -> Floats:
    """The rms error of `smoothed` over that of `value`. Empty if no run has an autocorrelation.

    Columns are the early lags and all lags. The first row takes the raw readings' autocorrelation
    as the truth, and a second that of their process, where it is known.
    """
    rng, stream = np.random.default_rng(0), Stream(name="study", alpha=alpha, kernel=case.kernel)
    squares = []
    for _ in range(runs):
        readings = case.simulate(rng)
        found = estimate(privatized(stream, readings, rng)).autocorrelation
        if found is None or found.smoothed is None:
            continue
        with np.errstate(invalid="ignore", divide="ignore"):  # at lags without pairs
            raw = sample_autocovariance(readings, stream.max_lag)
        truths = [raw / raw[0]]
        if case.process:
            truths.append(case.process.autocovariance(stream.max_lag))
        squares.append([(np.array(truths) - each) ** 2 for each in (found.smoothed, found.value)])
    if not squares:
        return np.empty((0, 2))
    by_lag = np.nansum(squares, axis=0)
    smoothed, value = np.stack([by_lag[..., : EARLY_LAGS + 1].sum(-1), by_lag.sum(-1)], axis=-1)
    return np.sqrt(smoothed / value)
