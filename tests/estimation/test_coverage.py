"""Quick versions of benchmarks/coverage.py. A few runs tell little, so cases are pooled."""

import numpy as np
import pytest

from hushwave_server.estimation import estimate
from tests.support.study.coverage import (
    CHEAP_SPECTRUM,
    CoverageCase,
    fixed_fleet_coverage,
    interval_coverage,
    real_coverage,
    rejection_rates,
)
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


def test_intervals_hold_the_truth_about_nineteen_times_in_twenty():
    rows = [interval_coverage(case, runs=60) for case in CASES]
    for name in ("mean", "variance", "ρ(1)", "ρ(h)", "γ(h)"):
        assert 0.92 <= np.mean([row[name] for row in rows]) <= 0.98, name
        assert min(row[name] for row in rows) > 0.82, name
    assert all(row["answered"] > 0.95 for row in rows)


def test_the_spread_of_devices_levels_does_not_widen_the_interval_of_their_mean():
    case = CoverageCase("range", 3, 2500, devices=24, between=0.5)
    means = [estimate(reports, CHEAP_SPECTRUM).mean for _, reports in case.runs(5)]
    assert np.mean([mean.high - mean.low for mean in means]) < 0.05  # with the levels, 0.3
    assert fixed_fleet_coverage(case, runs=40)["mean"] >= 0.85


def test_a_gaussian_kernel_allows_for_a_few_levels_not_being_normal():
    found = fixed_fleet_coverage(
        CoverageCase("quantile", 3, 33_000, devices=4, between=0.4), runs=20
    )
    assert min(found.values()) >= 0.85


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
