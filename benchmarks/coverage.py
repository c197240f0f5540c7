"""How often the intervals hold the truth, how often tests reject it, and the planner's error.

    python -m benchmarks.coverage [--runs 500] [intervals|levels|tests|planner|exact|fleets|real]

Every run is seeded. The real fleets need HUSHWAVE_TEST_DATA.
"""

import argparse
from collections.abc import Iterator

from tests.support.study.coverage import (
    KERNELS,
    CoverageCase,
    exact_gain,
    fixed_fleet_coverage,
    fleet_errors,
    interval_coverage,
    planner_accuracy,
    real_coverage,
    rejection_rates,
)
from tests.support.study.simulate import real_fleets


def interval_cases() -> Iterator[CoverageCase]:
    for kernel in KERNELS:
        # `range` assumes no distribution and so is noisier: at small α it needs more reports.
        more = 6 if kernel == "range" else 1
        yield CoverageCase(kernel, 0.5, 200_000 * more)
        yield CoverageCase(kernel, 1, 50_000 * more)
        yield from (CoverageCase(kernel, alpha) for alpha in (2, 4, 10))
        yield from (CoverageCase(kernel, alpha, ar=0.99) for alpha in (2, 10))
        yield CoverageCase(kernel, 4, ar=-0.9)
        yield CoverageCase(kernel, 10, 10_000, ar=0.99)
        yield CoverageCase(kernel, 4, 3000, ar=0.99)
        yield CoverageCase(kernel, 4, 1000, ar=0.9)
        yield CoverageCase(kernel, 4, 1000)
        yield CoverageCase(kernel, 10, 200)
        yield CoverageCase(kernel, 2, missing=0.5)
        yield CoverageCase(kernel, 2, 48, devices=1000, between=0.3)
        yield CoverageCase(kernel, 4, 300, devices=5)
    for kernel in ("laplace", "quantile"):
        for alpha in (1, 4, 10):
            for mean, deviation in ((1, 1), (0, 0.5), (0, 2), (-0.5, 0.5)):
                yield CoverageCase(
                    kernel, alpha, 300_000 if alpha == 1 else 20_000, mean=mean, deviation=deviation
                )


def null_cases() -> Iterator[CoverageCase]:
    """The cases on which the significance tests are given true hypotheses."""
    for kernel in KERNELS:
        yield CoverageCase(kernel, 1, 200_000, ar=0)
        yield CoverageCase(kernel, 10, 20_000, ar=0, missing=0.5)
        yield CoverageCase(kernel, 4, 1000, ar=0)
        yield CoverageCase(kernel, 2, 48, ar=0, devices=1000)
        yield CoverageCase(kernel, 4, 50_000, ar=0.9)
    yield from (CoverageCase(kernel, 4, 50_000, ar=0, mean=1) for kernel in ("laplace", "quantile"))


def fleet_cases() -> Iterator[CoverageCase]:
    for kernel in KERNELS:
        for alpha in (2, 6):
            yield CoverageCase(kernel, alpha, 48, devices=4000, between=0.3)
            yield CoverageCase(kernel, alpha, 20_000, devices=20, between=0.3)


def fixed_fleet_cases() -> Iterator[CoverageCase]:
    for kernel in ("quantile", "range"):
        yield CoverageCase(kernel, 3, 48, devices=1000, between=0.3)
        yield CoverageCase(kernel, 3, 3000, devices=40, between=0.3, missing=0.1)
        yield CoverageCase(kernel, 3, 33_000, devices=8, between=0.3)


def studies(runs):
    """Each study by name, as lazy (label, figures) rows. Costly cases get fewer runs."""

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
                planner_accuracy(kernel, alpha, margin, runs // 10),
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
