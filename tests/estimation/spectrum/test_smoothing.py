"""The smoothed autocorrelation is sharper where noise is large, and never much worse."""

import numpy as np
import pytest

from hushwave_server.demo.simulators import Households, sample_autocovariance
from tests.support.study import cycles
from tests.support.study.processes import SEASONAL, arma, sea_waves
from tests.support.study.simulate import real_fleets
from tests.support.study.smoothing import (
    SIMULATED_READINGS,
    error_ratios,
    of_meters,
    of_process,
    of_readings,
)

HARD_CASES = [
    of_process(sea_waves(), 10_000, "range"),
    of_process(sea_waves(), 10_000, "quantile"),
    of_process(arma([0.99]), 20_000),
    *SIMULATED_READINGS,
]
HOMES = of_readings("homes", lambda rng: Households(rng, 50).advance(60 * cycles.DAY))


@pytest.mark.parametrize("alpha", [3, 4, 8])
@pytest.mark.parametrize("case", HARD_CASES, ids=lambda case: case.name)
def test_smoothing_is_never_a_tenth_worse_than_none(case, alpha):
    assert error_ratios(case, alpha, runs=2).max() <= 1.1


@pytest.mark.parametrize("case", [of_process(SEASONAL), HOMES], ids=lambda case: case.name)
def test_smoothing_takes_out_most_of_heavy_noise(case):
    assert error_ratios(case, 1, runs=3).max() <= 0.6


def test_one_real_home_is_twice_as_sharp(real_data):
    assert error_ratios(of_meters(real_fleets(real_data)[2]), 1, runs=6).max() <= 0.5


def test_levels_taken_out_within_devices_are_not_mistaken_for_noise():
    rng = np.random.default_rng(0)
    waves = 0.1 * sea_waves().sample(rng, (10, 3000))
    readings = waves + np.linspace(0.5, 1.5, 10)[:, None]
    found = cycles.estimate_of(readings, rng, alpha=10, within_device=True).autocorrelation
    raw = sample_autocovariance(waves, 512)
    smoothed, value = (
        np.linalg.norm(each - raw / raw[0]) for each in (found.smoothed, found.value)
    )
    assert smoothed <= 1.1 * value


def test_options_choose_its_lags_and_do_not_change_it():
    readings = cycles.grid_demand(np.random.default_rng(0), years=0.5)
    whole, part = (
        cycles.estimate_of(readings, np.random.default_rng(1), **options).autocorrelation.smoothed
        for options in ({}, {"max_lag": 20, "cutoff": 5, "level": 0.5, "points": 9})
    )
    np.testing.assert_allclose(part, whole[:21])
