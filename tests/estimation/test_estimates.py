import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

from hushwave_server.estimation import (
    ArrayReports,
    EstimateOptions,
    LagTestOptions,
    ProfileOptions,
    estimate,
    independence_test,
    lag_test,
    profile,
)
from hushwave_shared import InvalidInput, Stream
from tests.support.reports import KERNELS, fleet_reports, make_stream
from tests.support.study.processes import arma
from tests.support.study.simulate import privatized, without_scan

AR = arma([0.6])


def reports_of(kernel, alpha, count, mean=0, deviation=1, seed=0, **fields):
    rng = np.random.default_rng(seed)
    stream = Stream(
        name="s", alpha=alpha, kernel=KERNELS.get(str(kernel), kernel), max_lag=20, **fields
    )
    return privatized(stream, mean + deviation * AR.sample(rng, count), rng)


def leaves(part):
    if isinstance(part, dict | list):
        children = part.values() if isinstance(part, dict) else part
        return [leaf for child in children for leaf in leaves(child)]
    return part.tolist() if isinstance(part, np.ndarray) else [part]


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("devices", "slots"), [(70, 300), (2, 2000)])
def test_order_and_repeats_change_no_answer(kernel, devices, slots):
    stream = make_stream(kernel, alpha=9, max_lag=30, interval_seconds=3600)
    columns = fleet_reports(stream, devices, slots, present=0.8)
    shuffled = columns.take(
        np.random.default_rng(0).permutation(np.tile(np.arange(columns.z1.size), 2))
    )

    def answers(columns):
        reports = ArrayReports(stream, columns.z1, columns.z2, columns.index, columns.device)
        found = estimate(reports), estimate(reports, EstimateOptions(within_device=True))
        assert found[0].status == found[1].status == "ok"
        return leaves([each.model_dump() for each in (*found, profile(reports))])

    assert answers(shuffled) == pytest.approx(answers(columns), abs=1e-9, nan_ok=True)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("count", [2000, 9000])
def test_a_stream_is_estimated_from_its_sums_alone(kernel, count):
    reports = reports_of(kernel, 6, count)
    assert estimate(without_scan(reports)).status == "ok"


@pytest.mark.parametrize("kernel", [{"name": "laplace", "c0": 1.2}, {"name": "quantile"}])
@pytest.mark.parametrize("alpha", [1.9, 3, 8])
@pytest.mark.parametrize(("mean", "deviation"), [(1, 1), (-0.5, 0.5), (0, 0.5), (2, 2)])
def test_answers_are_right_when_center_and_scale_are_off(kernel, alpha, mean, deviation):
    kernel = kernel | {"center": 100, "scale": 10}
    reports = reports_of(kernel, alpha, 200_000, 100 + 10 * mean, 10 * deviation)
    # Some five hundred intervals must all hold.
    found = estimate(reports, EstimateOptions(level=1 - 1e-5))
    assert (found.status, found.reason, found.model) == ("ok", None, "gaussian")
    assert found.mean.low < 100 + 10 * mean < found.mean.high < found.mean.low + 4 * deviation
    assert found.variance.low < 100 * deviation**2 < found.variance.high
    correlation, truth = found.autocorrelation, AR.autocovariance(20)
    assert ((correlation.low <= truth + 1e-12) & (truth <= correlation.high + 1e-12)).all()
    assert correlation.value[1] == pytest.approx(0.6, abs=0.08)


@pytest.mark.parametrize(
    ("kernel", "alpha"), [("laplace", 2), ("quantile", 1.9), ("quantile", 3), ("quantile", 8)]
)
@pytest.mark.parametrize(
    ("mean", "deviation", "remedy"),
    [
        (9, 1, "higher center"),
        (-9, 1, "lower center"),
        (0, 0.01, "smaller scale"),
        (0, 1e5, "larger scale"),
    ],
)
def test_far_off_the_variance_is_null_and_the_reason_gives_the_direction(
    kernel, alpha, mean, deviation, remedy
):
    found = estimate(reports_of(kernel, alpha, 50_000, mean, deviation))
    assert (found.variance, found.spectrum, found.reports_needed) == (None, None, None)
    assert remedy in found.reason
    # Signs still tell the correlation, unless all readings share the middle one of three bins.
    if mean or (alpha, deviation) == (3, 0.01):
        assert (found.status, found.autocorrelation) == ("insufficient", None)
    else:
        assert found.status == "partial"
        assert found.autocorrelation.value[1] == pytest.approx(0.6, abs=0.08)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("count", [3, 600])
def test_too_few_reports_give_nulls_and_about_how_many_more_would_do(kernel, count):
    found = estimate(reports_of(kernel, 1, count))
    assert (found.status, found.autocorrelation, found.spectrum) == ("insufficient", None, None)
    assert f"{found.reports_needed:,} more" in found.reason
    correlation = estimate(reports_of(kernel, 1, count + found.reports_needed)).autocorrelation
    assert 0.1 < np.mean(correlation.high - correlation.low) / 2 < 0.5


def test_no_reports_give_an_empty_answer():
    found = estimate(ArrayReports(make_stream(), [], []))
    assert (found.status, found.reports, found.mean) == ("empty", 0, None)
    assert "no reports" in found.reason


def test_lags_without_pairs_are_null():
    found = estimate(reports_of("quantile", 4, (3000, 8)))
    correlation = found.autocorrelation
    assert (found.status, correlation.pairs[7], correlation.pairs[8]) == ("partial", 3000, 0)
    assert np.isfinite(correlation.low[:8]).all() and np.isnan(correlation.value[8:]).all()
    assert "13 lags, from 8 on" in found.reason


def test_devices_with_one_report_each_give_a_mean_and_no_dependence():
    found = estimate(reports_of("range", 4, (5000, 1), mean=1))
    assert found.mean.low < 1 < found.mean.high
    assert (found.status, found.reports_needed) == ("insufficient", None)
    assert "No device has two reports" in found.reason


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_higher_level_widens_every_interval_and_moves_no_value(kernel):
    reports = reports_of(kernel, 3, 50_000)
    narrow, wide = (estimate(reports, EstimateOptions(level=level)) for level in (0.5, 0.99))
    for name in ("mean", "variance", "autocorrelation", "autocovariance", "spectrum"):
        inner, outer = getattr(narrow, name), getattr(wide, name)
        assert inner.value == pytest.approx(outer.value, abs=1e-9)
        assert np.sum(outer.high - outer.low) > 2 * np.sum(inner.high - inner.low) > 0


def test_hertz_gives_the_density_that_welch_does():
    rng = np.random.default_rng(0)
    readings, stream = (
        AR.sample(rng, 200_000),
        make_stream("quantile", alpha=8, interval_seconds=60),
    )
    options = EstimateOptions(units="hertz", points=33, cutoff=25)
    spectrum = estimate(privatized(stream, readings, rng), options).spectrum
    frequencies, density = signal.welch(readings, fs=1 / 60, nperseg=64, detrend=False)
    assert (spectrum.units, spectrum.cutoff) == ("hertz", 25)
    assert spectrum.frequency == pytest.approx(frequencies)
    assert spectrum.value == pytest.approx(density, rel=0.15)


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"max_lag": 21}, "max_lag"),
        ({"cutoff": 21}, "cutoff"),
        ({"s": 2}, "s"),
        ({"units": "hertz"}, "units"),
        ({"method": "paper", "within_device": True}, "within_device"),
    ],
)
def test_options_that_do_not_fit_the_stream_are_refused(options, field):
    with pytest.raises(InvalidInput) as caught:
        estimate(reports_of("laplace", 1, 10), EstimateOptions(**options))
    assert caught.value.field == field


@settings(max_examples=120, deadline=None, derandomize=True, database=None)
@given(
    kernel=st.sampled_from(sorted(KERNELS)),
    alpha=st.sampled_from([0.05, 1, 2, 4, 10]),
    devices=st.sampled_from([1, 2, 40]),
    slots=st.sampled_from([1, 2, 33, 400]),
    stride=st.sampled_from([1, 2, 32768]),
    pattern=st.sampled_from(["honest", "constant", "by device", "alternating", "uniform"]),
    level=st.sampled_from([1e-9, 0.95, 1 - 1e-12]),
    seed=st.integers(0, 99),
)
def test_any_reports_give_ordered_intervals_or_nulls_with_a_reason(
    kernel, alpha, devices, slots, stride, pattern, level, seed
):
    rng = np.random.default_rng(seed)
    stream = make_stream(kernel, alpha=alpha, max_lag=6, interval_seconds=21600)
    z1, z2 = stream.privatize(rng.normal(size=(devices, slots)), random_bytes=rng.bytes)
    if pattern != "honest":
        shape = {"constant": (1, 1), "by device": (devices, 1), "alternating": (1, 2)}
        z1, z2 = (
            np.tile(rng.integers(z.lowest, z.highest + 1, shape.get(pattern, z1.shape)), z1.shape)[
                :devices, :slots
            ]
            / z.steps_per_unit
            for z in (stream.mechanism.z1, stream.mechanism.z2)
        )
    reports = ArrayReports(stream, z1, z2, stride * np.arange(slots))
    methods = ["efficient", "paper"] if kernel == "laplace" else ["efficient"]
    answers = [
        estimate(reports, EstimateOptions(level=level, within_device=True)),
        profile(reports, ProfileOptions(level=level)),
        independence_test(reports),
        *(estimate(reports, EstimateOptions(level=level, method=each)) for each in methods),
        *(lag_test(reports, LagTestOptions(lag=1, level=level, method=each)) for each in methods),
    ]
    for answer in answers:
        assert (answer.status == "ok") == (answer.reason is None)
        assert type(answer).model_validate_json(answer.model_dump_json()).status == answer.status
        parts = answer.model_dump()
        for name, part in (parts | (parts.pop("clipped", None) or {})).items():
            if isinstance(part, dict) and "value" in part:
                low, value, high = (np.array(part[end], float) for end in ("low", "value", "high"))
                assert not ((low > value) | (value > high) | np.isinf(value)).any()
                assert answer.status != "ok" or name == "quantiles" or np.isfinite(value).all()


def test_a_notebook_needs_no_server_packages():
    script = """
import sys
sys.modules.update(dict.fromkeys(["fastapi", "sqlalchemy", "alembic", "uvicorn", "pandas"]))
import numpy as np
from hushwave_server.estimation import ArrayReports, estimate
from hushwave_shared import Stream
stream = Stream(name="s", alpha=8, kernel={"name": "quantile"})
readings = np.random.default_rng(0).normal(size=100_000)
print(estimate(ArrayReports(stream, *stream.privatize(readings))).status)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "ok\n"
