"""How often the intervals hold the truth, how often tests reject it, and the planner's error.

    python -m benchmarks.coverage [--runs 100] [study ...]

The studies are intervals, slow, fleets, models, held-out, tests, levels, planner, exact and real.
Every run is seeded. The real fleets need HUSHWAVE_TEST_DATA.
"""

import argparse

from tests.support.study.coverage import (
    KERNELS,
    SHAPES,
    CoverageCase,
    RunMeans,
    exact_gain,
    fleet_errors,
    interval_coverage,
    planner_accuracy,
    real_coverage,
    rejection_rates,
)
from tests.support.study.signals import (
    Autoregression,
    Blend,
    Cycle,
    LongMemory,
    Switching,
    with_half_life,
)
from tests.support.study.simulate import real_fleets

HALF_HOURLY = {"interval_seconds": 1800}
WEATHER = Autoregression(0.9)
GAUSSIAN_KERNELS = ("laplace", "quantile")


def each_kernel(*arguments, kernels=KERNELS, **fields) -> list[CoverageCase]:
    return [CoverageCase(kernel, *arguments, **fields) for kernel in kernels]


def interval_cases() -> dict[str, list[CoverageCase]]:
    return {
        "AR 0.6 and −0.9, α 1 to 10": [
            *each_kernel(1, 50_000, kernels=GAUSSIAN_KERNELS),
            *each_kernel(2, 20_000),
            *each_kernel(10, 10_000, ar=-0.9),
        ],
        "200 to 1,000 reports, AR 0.6 and 0.9": [
            *each_kernel(4, 1000, ar=0.9),
            *each_kernel(10, 200),
        ],
        "half the slots missing": each_kernel(2, 30_000, missing=0.5),
        "center a deviation off, or scale a factor of two": [
            case
            for mean, deviation in ((1, 1), (0, 0.5), (0, 2))
            for case in each_kernel(
                4, 20_000, kernels=GAUSSIAN_KERNELS, mean=mean, deviation=deviation
            )
        ],
    }


def slow_cases() -> dict[str, list[CoverageCase]]:
    return {
        "AR 0.99, 10,000 reports": each_kernel(4, 10_000, ar=0.99),
        "AR 0.99, 3,000 reports": each_kernel(4, 3000, ar=0.99),
        "half-life 720": each_kernel(2, 144_000, own=with_half_life(720)),
        "half-life 5,000": [CoverageCase("range", 2, 1_000_000, own=with_half_life(5000))],
        "long memory, d = 0.3": each_kernel(2, own=LongMemory(0.3)),
    }


def fleet_cases() -> dict[str, list[CoverageCase]]:
    def fleet(alpha, devices, slots, kernels=("range",), **fields):
        return each_kernel(alpha, slots, kernels=kernels, devices=devices, **HALF_HOURLY, **fields)

    both = ("quantile", "range")
    return {
        "weather, 200 × 30 days": fleet(2, 200, 1440, both, shared=WEATHER),
        "weather, 50 × 7 days": fleet(2, 50, 336, shared=WEATHER),
        "shared long memory, 20 × 30 days": fleet(4, 20, 1440, shared=LongMemory(0.3)),
        "daily cycle, 50 × 30 days": fleet(4, 50, 1440, shared=Cycle(48)),
        "unequal levels, 40 × 30 days": fleet(3, 40, 1440, both, between=0.3),
        "unequal levels, 500 × 1 day": fleet(3, 500, 48, both, between=0.3),
    }


def wrong_model_cases() -> dict[str, list[CoverageCase]]:
    return {
        f"{shape} readings, {kernel}": [CoverageCase(kernel, 4, 30_000, shape=shape)]
        for shape in SHAPES
        for kernel in KERNELS
    }


def held_out_cases() -> dict[str, list[CoverageCase]]:
    """No constant was chosen on these."""
    scales = Blend(tuple(map(with_half_life, (3, 60, 1200))))
    fronts = Blend((with_half_life(24), Cycle(24), Cycle(168)))
    ten_minutes = {"interval_seconds": 600, "shared": Blend((Cycle(144), with_half_life(12)))}
    cases = {
        "three half-lives, 3 to 1,200": CoverageCase("range", 3, 60_000, own=scales),
        "on and off, in spells of 500": CoverageCase("range", 3, 40_000, own=Switching(500)),
        "d = 0.35 under AR −0.5, with gaps": CoverageCase(
            "range", 5, 40_000, own=Blend((LongMemory(0.35), Autoregression(-0.5))), missing=0.3
        ),
        "flat readings with d = 0.25": CoverageCase(
            "range", 3, 40_000, own=LongMemory(0.25), shape="flat"
        ),
        "shared spells of 30": CoverageCase("range", 3, 2000, devices=25, shared=Switching(30)),
        "hourly fronts, days and weeks": CoverageCase(
            "range", 3, 2200, devices=25, between=0.2, shared=fronts, interval_seconds=3600
        ),
        "ten-minute cycle and weather, with gaps": CoverageCase(
            "range", 3, 2500, devices=20, missing=0.1, **ten_minutes
        ),
    }
    return {name: [case] for name, case in cases.items()}


def null_cases() -> list[CoverageCase]:
    """The cases on which the significance tests are given true hypotheses."""
    return [
        *each_kernel(2, 20_000, ar=0, missing=0.3),
        *each_kernel(4, 1000, ar=0),
        CoverageCase("quantile", 4, 10_000, ar=0.9, mean=1),
        CoverageCase("quantile", 2, 48, ar=0, devices=300),
        CoverageCase("range", 4, 600, ar=0, devices=30, shared=Autoregression(0)),
    ]


def pooled(measure, cases, runs):
    """Each figure's mean over the cases. A lone case gets twice the runs, unless it is large."""
    tally = RunMeans()
    for case in cases:
        is_cheap = len(cases) == 1 and case.devices * case.slots < 100_000
        for name, value in measure(case, 2 * runs if is_cheap else runs).items():
            tally.add(name, value)
    return tally.means()


def studies(runs):
    """Each study by name, as lazy (label, figures) rows. Costly cases get fewer runs."""

    def rows(measure, groups, runs=runs):
        return ((label, pooled(measure, cases, runs)) for label, cases in groups.items())

    levels = {
        f"{devices:,} × {slots:,}": each_kernel(3, slots, devices=devices, between=0.3)
        for devices, slots in ((1000, 48), (20, 3000))
    }
    return {
        "intervals": rows(interval_coverage, interval_cases()),
        "slow": rows(interval_coverage, slow_cases()),
        "fleets": rows(interval_coverage, fleet_cases()),
        "models": rows(interval_coverage, wrong_model_cases(), runs // 4),
        "held-out": rows(interval_coverage, held_out_cases()),
        "tests": rows(rejection_rates, {"true hypotheses": null_cases()}),
        "levels": rows(fleet_errors, levels, runs // 4),
        "planner": (
            (f"{kernel}, α {alpha}, margin {margin}", planner_accuracy(kernel, alpha, margin, 10))
            for kernel in KERNELS
            for alpha, margin in ((1, 0.1), (4, 0.02), (10, 0.1))
        ),
        "exact": (
            (f"{kernel}, α {alpha}", exact_gain(kernel, alpha))
            for kernel in GAUSSIAN_KERNELS
            for alpha in (0.5, 1, 2, 4)
        ),
        "real": (
            (f"{fleet.name}, α {alpha}", real_coverage(fleet, alpha, max(runs // 25, 1)))
            for fleet in real_fleets()
            for alpha in (1, 4)
        ),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("studies", nargs="*", help="by default, all")
    parser.add_argument("--runs", type=int, default=100)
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
