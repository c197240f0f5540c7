"""How often the intervals hold the truth, the size of the tests, and the planner's aim.

    python -m benchmarks.coverage [--runs 500] [intervals|levels|tests|planner|exact|fleets|real]

Every run is seeded. The real fleets need HUSHWAVE_TEST_DATA.
"""

import argparse
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.stats import norm

from benchmarks.study.processes import arma
from benchmarks.study.simulate import privatized, real_fleets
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

MAX_LAG = 40
KERNELS = {
    "laplace": {"name": "laplace", "c0": 1.2},
    "quantile": {"name": "quantile"},
    "range": {"name": "range", "low": -3.5, "high": 3.5},
}
# The spectrum has a study of its own, so here it is kept cheap.
PLAIN = EstimateOptions(cutoff=0, points=2)
WITHIN = PLAIN.model_copy(update={"within_device": True})


@dataclass(frozen=True)
class Case:
    """AR(1) readings, given to a kernel that expects a mean of 0 and a deviation of 1."""

    kernel: str
    alpha: float
    slots: int = 50_000
    ar: float = 0.6
    devices: int = 1
    missing: float = 0
    mean: float = 0
    deviation: float = 1
    between: float = 0  # the share of the variance in the devices' levels

    def __str__(self):
        extras = [
            f"{name} {getattr(self, name):g}"
            for name in ("missing", "mean", "deviation", "between")
            if getattr(self, name) != getattr(Case, name)
        ]
        size = f"{self.devices:,} × {self.slots:,}" if self.devices > 1 else f"{self.slots:,}"
        return ", ".join([self.kernel, f"α {self.alpha:g}", size, f"AR {self.ar:g}", *extras])

    @property
    def stream(self):
        return Stream(name="study", alpha=self.alpha, kernel=KERNELS[self.kernel], max_lag=MAX_LAG)

    def runs(self, count):
        """Readings, and their reports."""
        return (run[1:] for run in self.runs_with_levels(count))

    def runs_with_levels(self, count):
        rng, process = np.random.default_rng(zlib.crc32(str(self).encode())), arma([self.ar])
        shape = (self.devices, self.slots)
        for _ in range(count):
            # The margin is there to part one device's readings from the next one's.
            readings = process.sample(rng, (self.devices, self.slots + 16))[:, : self.slots]
            levels = rng.normal(0, self.between**0.5, (self.devices, 1))
            readings = self.mean + self.deviation * (levels + (1 - self.between) ** 0.5 * readings)
            readings[rng.random(shape) < self.missing] = np.nan
            yield levels, readings, privatized(self.stream, readings, rng)

    def variance(self):
        """Of the readings as the kernel sees them: `range` clips them."""
        if self.kernel != "range":
            return self.deviation**2
        reach = KERNELS["range"]["high"]
        return 1 + 2 * norm.sf(reach) * (reach**2 - 1) - 2 * reach * norm.pdf(reach)

    def correlations(self):
        return self.between + (1 - self.between) * self.ar ** np.arange(MAX_LAG + 1)


class Shares:
    """Running means by name, over the runs that answered."""

    def __init__(self):
        self._values = defaultdict(list)

    def add(self, name, value):
        self._values[name].append(value)

    def cover(self, name, part, truth, lags=...):
        if part is None:
            return
        columns = (part.value, part.low, part.high, truth)
        value, low, high, truth = (np.asarray(each, float)[lags] for each in columns)
        # An end that is null is open.
        if (known := np.isfinite(value)).any():
            self.add(name, np.mean(~((truth < low) | (high < truth))[known]))

    def means(self):
        return {name: float(np.mean(values)) for name, values in self._values.items()}


def interval_coverage(case, runs):
    shares, correlations, later = Shares(), case.correlations(), slice(1, None)
    for _, reports in case.runs(runs):
        found = estimate(reports, PLAIN)
        shares.add("answered", found.spectrum is not None)
        shares.cover("mean", found.mean, case.mean)
        shares.cover("variance", found.variance, case.variance())
        shares.cover("ρ(1)", found.autocorrelation, correlations, 1)
        shares.cover("ρ(h)", found.autocorrelation, correlations, later)
        shares.cover("γ(h)", found.autocovariance, case.variance() * correlations, later)
    return shares.means()


def fixed_fleet_coverage(case, runs):
    """Against what the levels of each run's devices give, in place of the population's values."""
    shares, within = Shares(), (1 - case.between) * case.ar ** np.arange(MAX_LAG + 1)
    for levels, _, reports in case.runs_with_levels(runs):
        found, covariances = estimate(reports, PLAIN), levels.var() + within
        shares.cover("mean", found.mean, levels.mean())
        shares.cover("variance", found.variance, covariances[0])
        shares.cover("ρ(h)", found.autocorrelation, covariances / covariances[0], slice(1, None))
    return shares.means()


def rejection_rates(case, runs):
    """Of true hypotheses. Only white noise is put to the test of independence."""
    shares, truth = Shares(), case.correlations()[2]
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
                shares.add(name, test.rejected)
    return shares.means()


def planner_aim(kernel, alpha, margin, runs):
    """The margins that follow a plan, over the one that it promised."""
    options = PlanOptions(alpha=alpha, kernel=kernel, margin=margin, mean=20, deviation=3)
    (planned,) = plan(options).kernels
    stream = Stream(name="study", alpha=alpha, kernel=planned.kernel, max_lag=MAX_LAG)
    rng, shares = np.random.default_rng(planned.reports), Shares()
    for _ in range(runs):
        reports = privatized(stream, rng.normal(20, 3, planned.reports), rng)
        found = estimate(reports, PLAIN).autocorrelation
        shares.add("observed / planned", np.mean((found.high - found.low)[1:11]) / 2 / margin)
    return {"reports": planned.reports, **shares.means()}


def exact_gain(kernel, alpha):
    """N·Var(ρ̂(h)) near white noise, from the kernels' tables: the paper's (13), and ours."""
    mechanism = Case("laplace", alpha).stream.mechanism
    outputs = np.arange(mechanism.z2.lowest, mechanism.z2.highest + 1) / 16
    mean_square = np.array(mechanism.output_weights(1), float) / 2**64 @ outputs**2
    paper, ours = (
        (np.pi / 2 * mean_square) ** 2,
        model_for(Case(kernel, alpha).stream).noise_ratio ** 2,
    )
    return {"paper": paper, "ours": ours, "gain": paper / ours}


def raw_statistics(readings, max_lag):
    """The share between devices, and the autocovariance about each device's own mean."""
    levels = np.nanmean(readings, axis=1, keepdims=True)
    within = sample_autocovariance(readings - levels, max_lag)
    return 1 - within[0] / np.nanvar(readings), within


def fleet_errors(case, runs):
    """Against the same statistics of each run's raw readings."""
    shares = Shares()
    for readings, reports in case.runs(runs):
        between, within = raw_statistics(readings.clip(-3.5, 3.5), MAX_LAG)
        found = estimate(reports, WITHIN)
        shares.cover("between covers", found.between_devices, between)
        shares.cover("within covers", found.autocorrelation, within / within[0], slice(1, None))
        shares.add("between bias", found.between_devices.value - between)
        shares.add("within ρ(1) bias", found.autocorrelation.value[1] - within[1] / within[0])
    return shares.means()


def real_coverage(fleet, alpha, runs):
    """Against the clipped raw readings; the error of ρ̂(1..96) is against the unclipped ones."""
    kernel = {"name": "range", "low": 0, "high": fleet.high}
    stream = Stream(
        name="study",
        alpha=alpha,
        kernel=kernel,
        max_lag=96,
        interval_seconds=fleet.interval_seconds,
    )
    clipped, later = fleet.readings.clip(0, fleet.high), slice(1, None)
    covariances, unclipped = (
        sample_autocovariance(clipped, 96),
        sample_autocovariance(fleet.readings, 96),
    )
    between, within = raw_statistics(clipped, 96)
    present = clipped[~np.isnan(clipped)]
    histogram = np.histogram(present, 16, (0, fleet.high))[0] / present.size
    day = 86400 // fleet.interval_seconds
    daily = np.array([np.nanmean(clipped[:, slot::day]) for slot in range(day)])
    rng, shares = np.random.default_rng(round(10 * alpha)), Shares()
    for _ in range(runs):
        reports = privatized(stream, fleet.readings, rng)
        found, curve = estimate(reports, PLAIN), profile(reports).mean
        shares.cover("mean", found.mean, present.mean())
        shares.cover("variance", found.variance, covariances[0])
        shares.cover("ρ(h)", found.autocorrelation, covariances / covariances[0], later)
        shares.cover("histogram", found.histogram, histogram)
        shares.cover("between", found.between_devices, between)
        shares.cover("within", estimate(reports, WITHIN).autocorrelation, within / within[0], later)
        shares.cover("profile", curve, daily)
        shares.add("profile error", _root_mean_square(curve.value - daily))
        if found.autocorrelation is not None:
            errors = found.autocorrelation.value - unclipped / unclipped[0]
            shares.add("ρ error", _root_mean_square(errors[later]))
    return shares.means()


def _root_mean_square(errors):
    return np.sqrt(np.mean(errors**2))


def interval_cases() -> Iterator[Case]:
    for kernel in KERNELS:
        # `range` pays for assuming nothing, so at small α it is given more reports.
        more = 6 if kernel == "range" else 1
        yield Case(kernel, 0.5, 200_000 * more)
        yield Case(kernel, 1, 50_000 * more)
        yield from (Case(kernel, alpha) for alpha in (2, 4, 10))
        yield from (Case(kernel, alpha, ar=0.99) for alpha in (2, 10))
        yield Case(kernel, 4, ar=-0.9)
        yield Case(kernel, 10, 10_000, ar=0.99)
        yield Case(kernel, 4, 3000, ar=0.99)
        yield Case(kernel, 4, 1000, ar=0.9)
        yield Case(kernel, 4, 1000)
        yield Case(kernel, 10, 200)
        yield Case(kernel, 2, missing=0.5)
        yield Case(kernel, 2, 48, devices=1000, between=0.3)
        yield Case(kernel, 4, 300, devices=5)
    for kernel in ("laplace", "quantile"):
        for alpha in (1, 4, 10):
            for mean, deviation in ((1, 1), (0, 0.5), (0, 2), (-0.5, 0.5)):
                yield Case(
                    kernel, alpha, 300_000 if alpha == 1 else 20_000, mean=mean, deviation=deviation
                )


def null_cases() -> Iterator[Case]:
    for kernel in KERNELS:
        yield Case(kernel, 1, 200_000, ar=0)
        yield Case(kernel, 10, 20_000, ar=0, missing=0.5)
        yield Case(kernel, 4, 1000, ar=0)
        yield Case(kernel, 2, 48, ar=0, devices=1000)
        yield Case(kernel, 4, 50_000, ar=0.9)
    yield from (Case(kernel, 4, 50_000, ar=0, mean=1) for kernel in ("laplace", "quantile"))


def fleet_cases() -> Iterator[Case]:
    for kernel in KERNELS:
        for alpha in (2, 6):
            yield Case(kernel, alpha, 48, devices=4000, between=0.3)
            yield Case(kernel, alpha, 20_000, devices=20, between=0.3)


def fixed_fleet_cases() -> Iterator[Case]:
    for kernel in ("quantile", "range"):
        yield Case(kernel, 3, 48, devices=1000, between=0.3)
        yield Case(kernel, 3, 3000, devices=40, between=0.3, missing=0.1)
        yield Case(kernel, 3, 33_000, devices=8, between=0.3)


def studies(runs):
    """Each is a sequence of labelled rows. The larger cases take a share of the runs."""

    def runs_for(fleet):
        return min(max(runs * 150_000 // fleet.readings.size, 1), runs)

    plans = [(1, 0.1), (2, 0.02), (4, 0.02), (10, 0.02), (10, 0.1)]
    return {
        "intervals": ((case, interval_coverage(case, runs)) for case in interval_cases()),
        "levels": ((case, fixed_fleet_coverage(case, runs)) for case in fixed_fleet_cases()),
        "tests": ((case, rejection_rates(case, runs)) for case in null_cases()),
        "planner": (
            (
                f"{kernel}, α {alpha}, margin {margin}",
                planner_aim(kernel, alpha, margin, runs // 10),
            )
            for kernel in KERNELS
            for alpha, margin in plans
        ),
        "exact": (
            (f"{kernel}, α {alpha}", exact_gain(kernel, alpha))
            for kernel in ("laplace", "quantile")
            for alpha in (0.5, 1, 2, 4)
        ),
        "fleets": ((case, fleet_errors(case, runs // 5)) for case in fleet_cases()),
        "real": (
            (f"{fleet.name}, α {alpha}", real_coverage(fleet, alpha, runs_for(fleet)))
            for fleet in real_fleets()
            for alpha in (1, 2, 4)
        ),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("studies", nargs="*", help="by default, all")
    parser.add_argument("--runs", type=int, default=500)
    arguments = parser.parse_args()
    available = studies(arguments.runs)
    if unknown := set(arguments.studies) - set(available):
        parser.error(f"no study named {unknown.pop()}; choose from {', '.join(available)}")
    for name in arguments.studies or available:
        print(f"\n{name}")
        for label, row in available[name]:
            figures = "  ".join(
                f"{key} {value:,.3f}".removesuffix(".000") for key, value in row.items()
            )
            print(f"{label!s:58} {figures}", flush=True)


if __name__ == "__main__":
    main()
