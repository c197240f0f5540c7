import numpy as np
import pytest

from hushwave_server.estimation import estimate
from tests.support.reports import make_stream
from tests.support.study.coverage import WITHIN_DEVICE, CoverageCase, fleet_errors, raw_statistics
from tests.support.study.simulate import privatized


@pytest.mark.parametrize("kernel", ["laplace", "quantile", "range"])
@pytest.mark.parametrize(("devices", "slots"), [(3000, 48), (12, 20_000)])
def test_fleet_statistics_match_those_of_the_raw_readings(kernel, devices, slots):
    errors = fleet_errors(
        CoverageCase(kernel, 3, slots, devices=devices, between=0.3, missing=0.1), runs=3
    )
    assert abs(errors["between bias"]) < (0.01 if kernel == "range" or slots == 48 else 0.04)
    assert abs(errors["within ρ(1) bias"]) < 0.02
    assert errors["within covers"] > 0.88


def test_small_devices_may_differ_in_level_from_large_ones():
    rng = np.random.default_rng(0)
    readings = rng.normal(-2, 0.5, (305, 4000))
    readings[5:, :48] += 1.5
    readings[5:, 48:] = np.nan
    between, within = raw_statistics(readings, 0)
    found = estimate(privatized(make_stream(alpha=7, max_lag=3), readings, rng), WITHIN_DEVICE)
    assert found.between_devices.value == pytest.approx(between, abs=0.015)
    assert found.variance.value == pytest.approx(within[0], rel=0.05)
    assert found.within_device


def test_one_device_has_no_share_between_and_nothing_to_take_out():
    ((_, reports),) = CoverageCase("range", 4, 20_000).runs(1)
    whole, within = estimate(reports), estimate(reports, WITHIN_DEVICE)
    assert whole.between_devices is None
    assert within.autocorrelation.value == pytest.approx(whole.autocorrelation.value, abs=1e-3)


def test_devices_that_never_change_have_no_dependence_within():
    rng = np.random.default_rng(0)
    readings = np.repeat(rng.uniform(-2, 2, (200, 1)), 100, axis=1)
    found = estimate(privatized(make_stream(alpha=4, max_lag=5), readings, rng), WITHIN_DEVICE)
    assert found.between_devices.value > 0.95
    assert (found.status, found.autocorrelation) == ("insufficient", None)
    assert "within a device" in found.reason
