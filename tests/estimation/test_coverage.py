"""Quick versions of benchmarks/coverage.py. A few runs tell little, so cases are pooled."""

import numpy as np
import pytest

from tests.support.study.coverage import (
    CoverageCase,
    interval_coverage,
    real_coverage,
    rejection_rates,
)
from tests.support.study.signals import Autoregression, Cycle, LongMemory, with_half_life
from tests.support.study.simulate import real_fleets

CASES = [
    CoverageCase("laplace", 2, 20_000, mean=1),
    CoverageCase("laplace", 10, 20_000, ar=0.99),
    CoverageCase("laplace", 5, 1000),
    CoverageCase("quantile", 1.5, 20_000, deviation=2, missing=0.3),
    CoverageCase("quantile", 10, 20_000, ar=-0.9, deviation=0.5),
    CoverageCase("quantile", 4, 48, devices=300, between=0.3),
    CoverageCase("range", 3, 20_000, ar=0.9, missing=0.3),
    CoverageCase("range", 10, 300, devices=3),
]
FLEET = {"devices": 20, "interval_seconds": 1800}
# Each with its runs, and the most that the mean's margin may be over the one its errors call for.
HARD_CASES = {
    "weather": (CoverageCase("range", 4, 1440, shared=Autoregression(0.9), **FLEET), 60, 1.7),
    "daily cycle": (CoverageCase("range", 6, 1440, shared=Cycle(48), **FLEET), 60, 1.4),
    "levels": (CoverageCase("range", 3, 1440, between=0.3, **FLEET), 60, 1.4),
    "long half-life": (CoverageCase("range", 4, 40_000, own=with_half_life(200)), 60, 1.8),
    "long memory": (CoverageCase("range", 4, 30_000, own=LongMemory(0.3)), 100, 2),
    "short and slow": (CoverageCase("quantile", 4, 3000, ar=0.99), 150, 2),
}


@pytest.fixture(scope="module")
def ordinary():
    return [interval_coverage(case, runs=50) for case in CASES]


def test_intervals_hold_the_truth_about_nineteen_times_in_twenty(ordinary):
    for name in ("mean", "variance", "ρ(1)", "ρ(h)", "γ(h)"):
        assert 0.92 <= np.mean([row[name] for row in ordinary]) <= 0.98, name
        assert min(row[name] for row in ordinary) > 0.8, name
    assert all(row["answered"] > 0.95 for row in ordinary)


@pytest.mark.parametrize("name", HARD_CASES)
def test_hard_cases_are_covered_without_needless_width(name):
    case, runs, widest = HARD_CASES[name]
    found = interval_coverage(case, runs)
    assert min(found[part] for part in ("mean", "variance", "ρ(h)", "γ(h)")) >= 0.86
    assert found["ρ(h)"] <= 0.985
    assert found["width"] < widest
    assert found["answered"] > 0.8


def test_slow_dependence_is_found_in_long_memory_and_seldom_elsewhere(ordinary):
    assert np.mean([row["slow"] for row in ordinary]) < 0.08
    assert interval_coverage(HARD_CASES["long memory"][0], runs=20)["slow"] > 0.7


def test_a_gaussian_kernel_allows_for_a_few_levels_not_being_normal():
    found = interval_coverage(CoverageCase("quantile", 3, 33_000, devices=4, between=0.4), runs=20)
    assert min(found.get(part, 1) for part in ("mean", "variance", "ρ(h)")) >= 0.85


def test_devices_that_move_together_are_not_taken_for_dependence_in_time():
    case = CoverageCase("quantile", 4, 600, ar=0, devices=30, shared=Autoregression(0))
    assert rejection_rates(case, runs=30)["independence"] <= 0.15


def test_tests_reject_about_one_true_hypothesis_in_twenty():
    rows = [
        rejection_rates(CoverageCase(name, 4, 9000, ar=0), 130)
        for name in ("laplace", "quantile", "range")
    ]
    for name in ("ρ(2)", "γ(2)", "independence"):
        assert 0.03 <= np.mean([row[name] for row in rows]) <= 0.07, name


@pytest.mark.parametrize(("alpha", "most_error"), [(1, 0.04), (2, 0.015)])
def test_real_homes_give_the_statistics_of_their_raw_readings(real_data, alpha, most_error):
    found = real_coverage(real_fleets(real_data)[0], alpha, runs=1)
    assert found["ρ error"] < most_error
    assert found["profile error"] < 0.016 / alpha
    assert found["mean"] == found["variance"] == found["between"] == 1
    assert min(found[name] for name in ("ρ(h)", "within", "profile")) > 0.85
    assert found["histogram"] >= 12 / 16
