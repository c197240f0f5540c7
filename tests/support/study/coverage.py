"""Measure how often intervals hold the truth, how often tests reject it, and the planner's error.

Each measuring function repeats a seeded case `runs` times, and returns its mean figures by name.
"""

import zlib
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.hermite_e import hermevander
from scipy.special import factorial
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
from hushwave_shared.lazy import lazy_property
from tests.support.study.signals import Autoregression
from tests.support.study.simulate import privatized

MAX_LAG = 40
SHARED_SHARE = 0.3
KERNELS = {
    "laplace": {"name": "laplace", "c0": 1.2},
    "quantile": {"name": "quantile"},
    "range": {"name": "range", "low": -3.5, "high": 3.5},
}
# The spectrum has a study of its own, so here it is kept cheap.
CHEAP_SPECTRUM = EstimateOptions(cutoff=0, points=2)
WITHIN_DEVICE = CHEAP_SPECTRUM.model_copy(update={"within_device": True})

# Laws that are not normal, as functions of a normal reading. Each has mean 0 and variance 1.
SHAPES = {
    "skewed": lambda normal: (np.exp(normal / 2 - 1 / 8) - 1) / np.expm1(1 / 4) ** 0.5,
    "flat": lambda normal: (norm.cdf(normal) - 0.5) * 12**0.5,
}
_NORMAL_GRID = np.linspace(-8, 8, 4001)
_HERMITE_TERMS = 40


@dataclass(frozen=True)
class CoverageCase:
    """Readings given to a kernel that expects a mean of 0 and a deviation of 1.

    Their variance is split between the devices' levels, a signal that all devices share, and each
    device's own signal.
    """

    kernel: str
    alpha: float
    slots: int = 50_000
    ar: float = 0.6  # a device's own signal is AR(1) with this coefficient, unless `own` is given
    devices: int = 1
    missing: float = 0  # the share of slots with no reading
    mean: float = 0
    deviation: float = 1
    between: float = 0  # the share of the variance in the devices' levels
    own: object = None
    shared: object = None  # has SHARED_SHARE of the variance
    shape: str | None = None  # one of SHAPES
    interval_seconds: int | None = None
    max_lag: int = MAX_LAG

    def __str__(self):
        extras = [
            f"{name} {getattr(self, name)}"
            for name in ("missing", "mean", "deviation", "between", "shared", "shape")
            if getattr(self, name) != getattr(CoverageCase, name)
        ]
        size = f"{self.devices:,} × {self.slots:,}" if self.devices > 1 else f"{self.slots:,}"
        return ", ".join([self.kernel, f"α {self.alpha:g}", size, str(self._own), *extras])

    @property
    def stream(self):
        fields = {"max_lag": self.max_lag, "interval_seconds": self.interval_seconds}
        return Stream(name="study", alpha=self.alpha, kernel=KERNELS[self.kernel], **fields)

    @property
    def _own(self):
        return self.own or Autoregression(self.ar)

    @property
    def _own_share(self):
        return 1 - self.between - (SHARED_SHARE if self.shared else 0)

    def runs(self, count):
        """Yield the readings and the reports of each of `count` runs."""
        return (run[1:] for run in self.runs_with_levels(count))

    def runs_with_levels(self, count):
        """As `runs`, with each device's level first. The case's name seeds the runs."""
        rng, stream = np.random.default_rng(zlib.crc32(str(self).encode())), self.stream
        for _ in range(count):
            levels = rng.normal(0, self.between**0.5, (self.devices, 1))
            readings = self._own_share**0.5 * self._own.sample(rng, self.devices, self.slots)
            if self.shared:
                readings += SHARED_SHARE**0.5 * self.shared.sample(rng, 1, self.slots)
            readings = self._shaped(levels + readings)
            if self.missing:
                readings[rng.random(readings.shape) < self.missing] = np.nan
            yield levels, readings, privatized(stream, readings, rng)

    def _within_covariances(self):
        """By lag, of the normal readings less their devices' levels."""
        lags = np.arange(self.max_lag + 1)
        shared = SHARED_SHARE * self.shared.correlations(lags) if self.shared else 0
        return self._own_share * self._own.correlations(lags) + shared

    @lazy_property
    def truth(self):
        """The mean and the covariances of the readings as the kernel sees them: `range` clips.

        A function of normal readings has the covariance Σ a(k)² ρ^k, where a holds its Hermite
        coefficients (Mehler's formula).
        """
        seen = self._shaped(_NORMAL_GRID)
        if self.kernel == "range":
            seen = seen.clip(KERNELS["range"]["low"], KERNELS["range"]["high"])
        weights = norm.pdf(_NORMAL_GRID) / norm.pdf(_NORMAL_GRID).sum()
        orders = np.arange(_HERMITE_TERMS + 1)
        terms = (weights * seen) @ hermevander(_NORMAL_GRID, orders[-1]) / factorial(orders) ** 0.5
        correlations = self.between + self._within_covariances()
        return terms[0], correlations[:, None] ** orders[1:] @ terms[1:] ** 2

    def _shaped(self, normal):
        return self.mean + self.deviation * (SHAPES[self.shape](normal) if self.shape else normal)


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
    """Coverage of the mean, variance, ρ and γ of the process that the readings come from.

    On a fleet cut by time, the process is that of the devices drawn, at their own levels. `width`
    is the mean's usual margin over the one that its errors called for.
    """
    tally, later, errors, margins = RunMeans(), slice(1, None), [], []
    for levels, _, reports in case.runs_with_levels(runs):
        answer, (mean, covariances) = estimate(reports, CHEAP_SPECTRUM), case.truth
        codes = {finding.code for finding in answer.findings}
        if case.between and "short-history" not in codes:
            mean, covariances = levels.mean(), covariances + levels.var() - case.between
        tally.add("answered", answer.spectrum is not None)
        tally.add("slow", "slow-dependence" in codes)
        tally.add_coverage("mean", answer.mean, mean)
        tally.add_coverage("variance", answer.variance, covariances[0])
        tally.add_coverage("ρ(1)", answer.autocorrelation, covariances / covariances[0], 1)
        tally.add_coverage("ρ(h)", answer.autocorrelation, covariances / covariances[0], later)
        tally.add_coverage("γ(h)", answer.autocovariance, covariances, later)
        if answer.mean and answer.mean.low is not None and answer.mean.high is not None:
            errors.append(answer.mean.value - mean)
            margins.append((answer.mean.high - answer.mean.low) / 2)
    if errors:
        tally.add("width", np.median(margins) / 1.96 / _root_mean_square(np.array(errors)))
    return tally.means()


def rejection_rates(case, runs):
    """How often true hypotheses are rejected. Independence is tested on white noise only."""
    tally, covariances = RunMeans(), case.truth[1]
    stated = {"ρ(2)": {"autocorrelation": covariances[2] / covariances[0]}}
    stated["γ(2)"] = {"autocovariance": covariances[2]}
    for _, reports in case.runs(runs):
        tests = {
            name: lag_test(reports, LagTestOptions(lag=2, **each)) for name, each in stated.items()
        }
        if not covariances[1:].any():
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
