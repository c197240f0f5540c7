import numpy as np
import pytest

from hushwave_server.estimation import estimate
from hushwave_server.estimation.dependence import within_devices
from tests.support.reports import make_stream
from tests.support.study.coverage import WITHIN_DEVICE, CoverageCase, fleet_errors, raw_statistics
from tests.support.study.signals import Autoregression
from tests.support.study.simulate import privatized, without_scan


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


def with_gaps(kind):
    """Reports of 60 devices at unequal levels, with slots missing in one of several ways."""
    rng = np.random.default_rng(1)
    levels = np.linspace(-1.2, 1.2, 60)[:, None]
    readings = levels + 0.7 * Autoregression(0.6).sample(rng, 60, 2000)
    slots, chance = np.arange(2000), rng.random(readings.shape)
    missing = {
        "none": False,
        "scattered": chance < 0.2,
        "late starts": slots < 1000 * np.abs(levels),
        "by level": chance < 0.7 * np.abs(levels),
        "at night": slots % 48 < 20,
    }[kind]
    return privatized(make_stream(alpha=7, max_lag=48), np.where(missing, np.nan, readings), rng)


@pytest.mark.parametrize(
    ("kind", "needs_scan"),
    [
        ("none", False),
        ("scattered", False),
        ("late starts", False),
        ("by level", True),
        ("at night", True),
    ],
)
def test_many_reports_are_scanned_only_where_their_gaps_matter(monkeypatch, kind, needs_scan):
    reports = with_gaps(kind)
    scanned = estimate(reports, WITHIN_DEVICE)
    monkeypatch.setattr(within_devices, "_MOST_ALWAYS_SCANNED", 0)
    found = estimate(reports if needs_scan else without_scan(reports), WITHIN_DEVICE)
    tolerance = 1e-9 if needs_scan else 0.012  # what unpaired reports add by chance
    assert found.variance.value == pytest.approx(scanned.variance.value, abs=1e-6)
    assert found.autocorrelation.value == pytest.approx(
        scanned.autocorrelation.value, abs=tolerance, nan_ok=True
    )
