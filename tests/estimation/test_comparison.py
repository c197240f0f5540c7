import numpy as np
import pytest

from hushwave_server.estimation import ArrayReports, CompareOptions, compare
from tests.support.reports import KERNELS, make_load_stream, make_stream
from tests.support.study.epochs import autoregressive, reported, sketch_stream
from tests.support.study.simulate import privatized

DAILY = 0.5 * np.cos(np.arange(48) * 2 * np.pi / 48)


def holds(part, truth):
    return (part.low <= truth) & (truth <= part.high)


@pytest.mark.parametrize(("alpha", "homes"), [(2, 20), (10, 5)])
def test_the_same_readings_privatized_apart_differ_once_in_twenty(alpha, homes):
    rng, stream = np.random.default_rng(0), make_load_stream(alpha=alpha, max_lag=1)
    readings = rng.lognormal(np.tile(DAILY, 7) - 1.5, 0.7, (homes, 336))
    weekdays = CompareOptions(days="mon-fri")  # which saves estimating the autocorrelation
    runs = [
        compare(privatized(stream, readings, rng), privatized(stream, readings, rng), weekdays)
        for _ in range(200)
    ]
    assert 0.02 <= np.mean([each.rejected for each in runs]) <= 0.085
    assert 0.91 <= np.mean([holds(each.mean, 0) for each in runs]) <= 0.985
    assert 0.935 <= np.mean([holds(each.profile, 0) for each in runs]) <= 0.965


@pytest.mark.parametrize("kernel", KERNELS)
def test_each_difference_is_the_first_less_the_other(kernel):
    rng = np.random.default_rng(0)
    stream = make_stream(kernel, alpha=6, interval_seconds=1800, max_lag=24)
    first, other = 0.3 + autoregressive(rng, 60, 2400, 0.6), autoregressive(rng, 50, 2400, 0.2)
    found = compare(privatized(stream, first, rng), privatized(stream, other, rng))
    first, other, lags = first.clip(-3, 3), other.clip(-3, 3), np.arange(25)
    by_bin = first.reshape(-1, 48).mean(axis=0) - other.reshape(-1, 48).mean(axis=0)
    assert (found.status, found.devices, found.other_devices) == ("ok", 60, 50)
    assert (found.tested, found.rejected) == ("profile", True)
    assert found.mean.value == pytest.approx(by_bin.mean(), abs=0.02)
    assert found.mean.value == pytest.approx(found.first.mean.value - found.other.mean.value)
    assert holds(found.profile, by_bin).mean() > 0.85
    assert holds(found.autocorrelation, 0.6**lags - 0.2**lags).mean() > 0.8
    assert found.autocorrelation.low[1] > 0.3


def test_a_shift_of_an_hour_is_found_though_the_means_are_equal():
    rng, stream = np.random.default_rng(0), make_load_stream(alpha=2, max_lag=4)
    readings = rng.lognormal(np.tile(DAILY, 28) - 1.2, 0.5, (100, 1344))
    found = compare(*(privatized(stream, np.roll(readings, by, 1), rng) for by in (0, 2)))
    assert found.p_value < 1e-4 and holds(found.mean, 0)


def test_sketches_are_compared_by_their_sampled_readings_and_their_epochs():
    rng, stream = np.random.default_rng(0), sketch_stream(4, 48, interval_seconds=1800)
    first = reported(stream, 0.5 + autoregressive(rng, 8000, 48, 0.7), rng)
    found = compare(first, reported(stream, autoregressive(rng, 8000, 48, 0), rng))
    assert (found.status, found.rejected) == ("ok", True)
    assert found.mean.value == pytest.approx(0.5, abs=0.12)
    assert found.autocorrelation.value[1] == pytest.approx(0.65, abs=0.12)
    assert [each.code for each in found.findings] == ["within-epoch", "these-readings"]


def test_without_a_clock_or_a_common_bin_the_means_are_tested():
    rng = np.random.default_rng(0)
    untimed = [privatized(make_stream(alpha=4), rng.normal(by, 1, 9000), rng) for by in (0.3, 0)]
    timed = privatized(make_load_stream(alpha=4), np.tile(0.7 + DAILY, (40, 7)), rng)
    night_less_noon = CompareOptions(hours="23-1", other_hours="11-13")
    for found in (compare(*untimed), compare(timed, timed, night_less_noon)):
        assert (found.tested, found.rejected, found.profile) == ("mean", True, None)
        assert found.mean.low > 0


def test_findings_and_reasons_name_their_selection():
    rng, stream = np.random.default_rng(0), make_load_stream(alpha=4, max_lag=4)
    usual, high = (privatized(stream, rng.uniform(0.2, top, (30, 672)), rng) for top in (1.5, 4))
    found = compare(usual, high)
    assert (found.status, found.findings[0].code) == ("partial", "clipped")
    assert found.reason.startswith("In the other selection: ")
    nothing = ArrayReports(stream, [], [])
    found = compare(usual, nothing)
    assert (found.status, found.p_value, found.mean) == ("insufficient", None, None)
    assert found.reason == "The other selection has no reports: select others."
    assert compare(nothing, nothing).status == "empty"
