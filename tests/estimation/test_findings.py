import numpy as np
import pytest

from hushwave_server.estimation import (
    ArrayReports,
    EstimateOptions,
    LagTestOptions,
    estimate,
    independence_test,
    lag_test,
    profile,
    series,
)
from hushwave_shared import Stream
from tests.support.reports import make_load_stream, make_stream
from tests.support.study.processes import arma
from tests.support.study.simulate import privatized, real_fleets

QUICK = EstimateOptions(points=2)


def codes(answer):
    """Leaves out the findings about the jackknife, which have tests of their own."""
    return {finding.code for finding in answer.findings} - {"slow-dependence", "short-history"}


def lag_one_test(reports):
    return lag_test(reports, LagTestOptions(lag=1))


def homes(rng, days=60):
    """Skewed load, highest in the evening, with a twentieth of the readings at exactly 0."""
    evening = 1 + np.exp(-(((np.arange(48 * days) % 48 - 37) / 4) ** 2))
    load = 0.12 * evening * np.exp(rng.normal(size=(100, evening.size)))
    return load * (rng.random(load.shape) > 0.05)


def with_solar(load):
    return load - 0.5 * np.sin((np.arange(load.shape[1]) % 48 - 12) * np.pi / 24).clip(0)


@pytest.mark.parametrize("alpha", [1, 2, 8])
@pytest.mark.parametrize(
    ("change", "high", "words"),
    [
        (lambda load: load, 2, None),
        (lambda load: load, 20, None),
        (lambda load: load, 0.4, "above high (0.4). The numbers are of the clipped readings, so a"),
        (with_solar, 2, "only an upper bound. Make a stream with a wider range, such as -2 to 2."),
        (with_solar, 0.3, "neither direction"),
    ],
)
def test_clipping_is_measured_and_found_where_it_matters(alpha, change, high, words):
    rng = np.random.default_rng(0)
    readings = change(homes(rng))
    reports = privatized(make_load_stream(high=high, alpha=alpha), readings, rng)
    found, day = estimate(reports, EstimateOptions(points=2, level=0.999)), profile(reports)
    below, above = found.clipped.below, found.clipped.above
    assert below.low <= np.mean(readings <= 0) <= below.high
    assert above.low <= np.mean(readings >= high) <= above.high < above.low + 0.15
    for answer in (found, day, series(reports)):
        assert codes(answer) == ({"clipped"} if words else set())
        assert not words or (answer.status != "ok" and words in answer.reason)
    assert not words or (day.mean is not None and day.peak is None and day.trough is None)
    is_open = (bool(words) and readings.min() < 0, bool(words) and high < 1)
    assert (found.mean.low is None, found.mean.high is None) == is_open


def test_one_week_of_solar_homes_is_enough_to_find_their_clipping():
    rng, stream = np.random.default_rng(0), make_load_stream(alpha=1)

    def share_found(change):
        weeks = (privatized(stream, change(homes(rng, days=7)[:50]), rng) for _ in range(60))
        return np.mean(["clipped" in codes(profile(reports)) for reports in weeks])

    assert share_found(with_solar) > 0.8
    assert share_found(np.copy) <= 0.05


@pytest.mark.parametrize(("days", "is_dominant"), [(10, False), (300, True)])
def test_a_device_with_much_of_a_fleets_reports_is_blamed_first(days, is_dominant):
    rng = np.random.default_rng(0)
    readings = np.full((30, 48 * days), np.nan)
    readings[:, :480] = homes(rng, days=10)[:30]
    readings[0] = 5
    found = estimate(privatized(make_load_stream(alpha=4), readings, rng), QUICK)
    assert ("dominant-device" in codes(found)) == is_dominant
    assert not is_dominant or found.reason.startswith("One of the 30 devices sent 51% of")


@pytest.mark.usefixtures("real_data")
@pytest.mark.parametrize(
    ("fleet", "change", "high", "is_clipped"),
    [
        (0, np.copy, 2, False),
        (0, with_solar, 2, True),
        (1, np.copy, 4, False),
        (1, np.copy, 1, True),
    ],
)
def test_real_homes_are_called_clipped_only_in_too_narrow_a_range(fleet, change, high, is_clipped):
    data = real_fleets()[fleet]
    stream = make_load_stream(high=high, interval_seconds=data.interval_seconds)
    reports = privatized(stream, change(data.readings), np.random.default_rng(0))
    day = profile(reports)
    for answer in (estimate(reports, QUICK), day):
        expected = ("partial", {"clipped"}) if is_clipped else ("ok", set())
        assert (answer.status, codes(answer)) == expected
    if is_clipped:
        assert day.peak is None
    else:
        assert ["19:00", "02:15"][fleet] in [day.mean.label[each] for each in day.peak.bins]


def centered_reports(readings, alpha, rng):
    kernel = {"name": "quantile", "center": np.nanmean(readings), "scale": np.nanstd(readings)}
    stream = Stream(name="s", alpha=alpha, kernel=kernel, max_lag=2, interval_seconds=1800)
    return privatized(stream, readings, rng)


def tone(rng):
    return np.sin(np.arange(100_000) / 3)


@pytest.mark.parametrize(("make", "alpha"), [(homes, 4), (homes, 8), (tone, 5), (tone, 8)])
def test_what_rests_on_a_normal_law_is_withheld_where_the_counts_reject_it(make, alpha):
    rng = np.random.default_rng(0)
    reports = centered_reports(make(rng), alpha, rng)
    found, day, test = estimate(reports), profile(reports), lag_one_test(reports)
    for answer in (found, day, test):
        assert (answer.status, codes(answer)) == ("insufficient", {"not-gaussian"})
        assert answer.reason.startswith("The readings are not Gaussian")
    withheld = found.mean, found.variance, found.quantiles, found.autocorrelation, found.spectrum
    assert {*withheld, found.reports_needed, day.mean, test.p_value} == {None}
    assert independence_test(reports).rejected  # which assumes no law


@pytest.mark.usefixtures("real_data")
def test_real_homes_are_not_gaussian():
    rng = np.random.default_rng(0)
    for fleet in real_fleets():
        found = estimate(centered_reports(fleet.readings[:50, :20_000], 4, rng), QUICK)
        assert (codes(found), found.variance) == ({"not-gaussian"}, None)


@pytest.mark.parametrize("alpha", [1, 3, 4])
def test_a_law_that_the_counts_cannot_check_is_said_to_be_assumed(alpha):
    rng = np.random.default_rng(0)
    reports = centered_reports(tone(rng), alpha, rng)
    for answer in (estimate(reports, QUICK), lag_one_test(reports), profile(reports)):
        assert codes(answer) == {"assumed-gaussian"}
        assert "Gaussian" not in (answer.reason or "")


def test_the_papers_method_says_what_it_assumes_and_stays_ok():
    rng = np.random.default_rng(0)
    reports = privatized(make_stream("laplace", max_lag=2), rng.normal(size=20_000), rng)
    found = estimate(reports, EstimateOptions(method="paper"))
    assert (found.status, codes(found)) == ("ok", {"assumed-gaussian"})


@pytest.mark.parametrize(("memory", "devices", "slots"), [(0.99, 1, 10_000), (0.9, 10, 2_000)])
def test_dependent_gaussian_readings_are_seldom_called_otherwise(memory, devices, slots):
    rng, process = np.random.default_rng(0), arma([memory])
    alarms = 0
    for alpha in [4, 6, 8] * 14:
        readings = np.array([process.sample(rng, slots) + rng.normal() for _ in range(devices)])
        alarms += "not-gaussian" in codes(estimate(centered_reports(readings, alpha, rng), QUICK))
    assert alarms <= 2


def test_a_gaussian_kernel_gives_the_quantiles_of_its_law():
    rng = np.random.default_rng(0)
    readings = rng.normal(10, 2, 200_000)
    band = estimate(centered_reports(readings, 4, rng), EstimateOptions(level=0.999)).quantiles
    truth = np.quantile(readings, band.probability)
    assert ((band.low < truth) & (truth < band.high) & (band.high < band.low + 0.5)).all()


@pytest.mark.parametrize(("rerun", "expected"), [(20_000, {"conflicts"}), (100, set())])
def test_a_rerun_into_the_same_stream_is_found_by_every_question(rerun, expected):
    rng, stream = np.random.default_rng(0), make_stream(alpha=4, interval_seconds=1800, max_lag=2)
    z1, z2 = stream.privatize(rng.normal(size=20_000 + rerun), random_bytes=rng.bytes)
    reports = ArrayReports(stream, z1, z2, np.arange(z1.size) % 20_000)
    for question in (estimate, profile, series, lag_one_test, independence_test):
        answer = question(reports)
        assert (codes(answer), answer.status) == (expected, "partial" if expected else "ok")
        assert not expected or "The first ones stand" in answer.reason
