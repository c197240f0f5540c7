"""Measure how often intervals hold the truth, how often tests reject it, and the planner's error.

Each measuring function repeats a seeded case `runs` times, and returns its mean figures by name.
"""

import zlib
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy.stats import norm

from hushwave_server.demo.simulators import sample_autocovariance
from hushwave_server.estimation import (
    EstimateOptions,
    LagTestOptions,
    PlanOptions,
    estimate,
    independence_test,
    lag_test,
    plan,
    profile,
)
from hushwave_server.estimation.kernels import model_for
from hushwave_shared import Stream
from hushwave_shared.durations import DAY
from tests.support.study.processes import arma
from tests.support.study.simulate import privatized

MAX_LAG = 40
KERNELS = {
    "laplace": {"name": "laplace", "c0": 1.2},
    "quantile": {"name": "quantile"},
    "range": {"name": "range", "low": -3.5, "high": 3.5},
}
# The spectrum has a study of its own, so here it is kept cheap.
CHEAP_SPECTRUM = EstimateOptions(cutoff=0, points=2)
WITHIN_DEVICE = CHEAP_SPECTRUM.model_copy(update={"within_device": True})


@dataclass(frozen=True)
class CoverageCase:
    """AR(1) readings, given to a kernel that expects a mean of 0 and a deviation of 1."""

    kernel: str
    alpha: float
    slots: int = 50_000
    ar: float = 0.6  # the autocorrelation at lag 1, within a device
    devices: int = 1
    missing: float = 0  # the share of slots with no reading
    mean: float = 0
    deviation: float = 1
    between: float = 0  # the share of the variance in the devices' levels

    def __str__(self):
        extras = [
            f"{name} {getattr(self, name):g}"
            for name in ("missing", "mean", "deviation", "between")
            if getattr(self, name) != getattr(CoverageCase, name)
        ]
        size = f"{self.devices:,} × {self.slots:,}" if self.devices > 1 else f"{self.slots:,}"
        return ", ".join([self.kernel, f"α {self.alpha:g}", size, f"AR {self.ar:g}", *extras])

    @property
    def stream(self):
        return Stream(name="study", alpha=self.alpha, kernel=KERNELS[self.kernel], max_lag=MAX_LAG)

    def runs(self, count):
        """Yield the readings and the reports of each of `count` runs."""
        return (run[1:] for run in self.runs_with_levels(count))

    def runs_with_levels(self, count):
        """As `runs`, with each device's level first. The case's name seeds the runs."""
        rng, process = np.random.default_rng(zlib.crc32(str(self).encode())), arma([self.ar])
        shape = (self.devices, self.slots)
        for _ in range(count):
            # All devices are cut from one series, so drop 16 readings between each and the next.
            readings = process.sample(rng, (self.devices, self.slots + 16))[:, : self.slots]
            levels = rng.normal(0, self.between**0.5, (self.devices, 1))
            readings = self.mean + self.deviation * (levels + (1 - self.between) ** 0.5 * readings)
            readings[rng.random(shape) < self.missing] = np.nan
            yield levels, readings, privatized(self.stream, readings, rng)

    def variance(self):
        """Of the readings as the kernel sees them: `range` clips them."""
        if self.kernel != "range":
            return self.deviation**2
        limit = KERNELS["range"]["high"]
        return 1 + 2 * norm.sf(limit) * (limit**2 - 1) - 2 * limit * norm.pdf(limit)

    def correlations(self):
        return self.between + (1 - self.between) * self.ar ** np.arange(MAX_LAG + 1)


class RunMeans:
    """Collects named figures, and averages each over the runs that gave it."""

    def __init__(self):
        self._values = defaultdict(list)

    def add(self, name, value):
        self._values[name].append(value)

    def add_coverage(self, name, part, truth, lags=...):
        """Add the share of `lags` at which the interval of an answer's `part` holds `truth`."""
        if part is None:
            return
        columns = (part.value, part.low, part.high, truth)
        value, low, high, truth = (np.asarray(each, float)[lags] for each in columns)
        # A null end is NaN and compares as false, so it counts as unbounded.
        if (known := np.isfinite(value)).any():
            self.add(name, np.mean(~((truth < low) | (high < truth))[known]))

    def means(self):
        return {name: float(np.mean(values)) for name, values in self._values.items()}


def interval_coverage(case, runs):
    """Coverage of the mean, variance, ρ and γ of the process that the readings come from."""
    tally, correlations, later = RunMeans(), case.correlations(), slice(1, None)
    for _, reports in case.runs(runs):
        answer = estimate(reports, CHEAP_SPECTRUM)
        tally.add("answered", answer.spectrum is not None)
        tally.add_coverage("mean", answer.mean, case.mean)
        tally.add_coverage("variance", answer.variance, case.variance())
        tally.add_coverage("ρ(1)", answer.autocorrelation, correlations, 1)
        tally.add_coverage("ρ(h)", answer.autocorrelation, correlations, later)
        tally.add_coverage("γ(h)", answer.autocovariance, case.variance() * correlations, later)
    return tally.means()


def fixed_fleet_coverage(case, runs):
    """Coverage when the truth is that of the devices drawn, and not of their population."""
    tally, within = RunMeans(), (1 - case.between) * case.ar ** np.arange(MAX_LAG + 1)
    for levels, _, reports in case.runs_with_levels(runs):
        answer, covariances = estimate(reports, CHEAP_SPECTRUM), levels.var() + within
        tally.add_coverage("mean", answer.mean, levels.mean())
        tally.add_coverage("variance", answer.variance, covariances[0])
        tally.add_coverage(
            "ρ(h)", answer.autocorrelation, covariances / covariances[0], slice(1, None)
        )
    return tally.means()


def rejection_rates(case, runs):
    """How often true hypotheses are rejected. Independence is tested on white noise only."""
    tally, truth = RunMeans(), case.correlations()[2]
    for _, reports in case.runs(runs):
        tests = {
            "ρ(2)": lag_test(reports, LagTestOptions(lag=2, autocorrelation=truth)),
            "γ(2)": lag_test(
                reports, LagTestOptions(lag=2, autocovariance=case.variance() * truth)
            ),
        }
        if not case.ar:
            tests["independence"] = independence_test(reports)
        for name, test in tests.items():
            if test.rejected is not None:
                tally.add(name, test.rejected)
    return tally.means()


def planner_accuracy(kernel, alpha, margin, runs):
    """Follow a plan, and divide the observed margin of ρ̂(1..10) by the planned one."""
    options = PlanOptions(alpha=alpha, kernel=kernel, margin=margin, mean=20, deviation=3)
    (planned,) = plan(options).kernels
    stream = Stream(name="study", alpha=alpha, kernel=planned.kernel, max_lag=MAX_LAG)
    rng, tally = np.random.default_rng(planned.reports), RunMeans()
    for _ in range(runs):
        reports = privatized(stream, rng.normal(20, 3, planned.reports), rng)
        answer = estimate(reports, CHEAP_SPECTRUM).autocorrelation
        tally.add("observed / planned", np.mean((answer.high - answer.low)[1:11]) / 2 / margin)
    return {"reports": planned.reports, **tally.means()}


def exact_gain(kernel, alpha):
    """N·Var(ρ̂(h)) near white noise, from the kernels' tables: the paper's (13), and ours."""
    mechanism = CoverageCase("laplace", alpha).stream.mechanism
    outputs = np.arange(mechanism.z2.lowest, mechanism.z2.highest + 1) / mechanism.z2.steps_per_unit
    mean_square = np.array(mechanism.output_weights(1), float) / 2**64 @ outputs**2
    paper = (np.pi / 2 * mean_square) ** 2
    ours = model_for(CoverageCase(kernel, alpha).stream).noise_ratio ** 2
    return {"paper": paper, "ours": ours, "gain": paper / ours}


def raw_statistics(readings, max_lag):
    """The share of the variance between devices, and γ about each device's own mean."""
    levels = np.nanmean(readings, axis=1, keepdims=True)
    within = sample_autocovariance(readings - levels, max_lag)
    return 1 - within[0] / np.nanvar(readings), within


def fleet_errors(case, runs):
    """Bias and coverage of `between_devices` and `within_device`, against the raw readings."""
    tally = RunMeans()
    for readings, reports in case.runs(runs):
        between, within = raw_statistics(readings.clip(-3.5, 3.5), MAX_LAG)
        answer = estimate(reports, WITHIN_DEVICE)
        tally.add_coverage("between covers", answer.between_devices, between)
        tally.add_coverage(
            "within covers", answer.autocorrelation, within / within[0], slice(1, None)
        )
        tally.add("between bias", answer.between_devices.value - between)
        tally.add("within ρ(1) bias", answer.autocorrelation.value[1] - within[1] / within[0])
    return tally.means()


def real_coverage(fleet, alpha, runs):
    """Coverage on real meters, against the statistics of the clipped raw readings.

    Only the error of ρ̂(1..96) is against the unclipped readings.
    """
    kernel = {"name": "range", "low": 0, "high": fleet.high}
    stream = Stream(
        name="study",
        alpha=alpha,
        kernel=kernel,
        max_lag=96,
        interval_seconds=fleet.interval_seconds,
    )
    clipped, later = fleet.readings.clip(0, fleet.high), slice(1, None)
    covariances = sample_autocovariance(clipped, 96)
    unclipped = sample_autocovariance(fleet.readings, 96)
    between, within = raw_statistics(clipped, 96)
    present = clipped[~np.isnan(clipped)]
    histogram = np.histogram(present, 16, (0, fleet.high))[0] / present.size
    day = DAY // fleet.interval_seconds
    daily = np.array([np.nanmean(clipped[:, slot::day]) for slot in range(day)])
    rng, tally = np.random.default_rng(round(10 * alpha)), RunMeans()
    for _ in range(runs):
        reports = privatized(stream, fleet.readings, rng)
        answer, curve = estimate(reports, CHEAP_SPECTRUM), profile(reports).mean
        tally.add_coverage("mean", answer.mean, present.mean())
        tally.add_coverage("variance", answer.variance, covariances[0])
        tally.add_coverage("ρ(h)", answer.autocorrelation, covariances / covariances[0], later)
        tally.add_coverage("histogram", answer.histogram, histogram)
        tally.add_coverage("between", answer.between_devices, between)
        tally.add_coverage(
            "within", estimate(reports, WITHIN_DEVICE).autocorrelation, within / within[0], later
        )
        tally.add_coverage("profile", curve, daily)
        tally.add("profile error", _root_mean_square(curve.value - daily))
        if answer.autocorrelation is not None:
            errors = answer.autocorrelation.value - unclipped / unclipped[0]
            tally.add("ρ error", _root_mean_square(errors[later]))
    return tally.means()


def _root_mean_square(errors):
    return np.sqrt(np.mean(errors**2))
