"""What the jackknife leaves out together, as seen in the answers."""

import numpy as np
import pytest

from hushwave_server.estimation import ArrayReports, LagTestOptions, estimate, lag_test
from tests.support.reports import make_stream
from tests.support.study.coverage import CHEAP_SPECTRUM, CoverageCase
from tests.support.study.signals import Cycle, LongMemory


def first_reports(case):
    return next(case.runs(1))[1]


def codes(answer):
    return [finding.code for finding in answer.findings]


def margin(interval):
    return (interval.high - interval.low) / 2


@pytest.mark.parametrize(
    ("devices", "slots", "interval_seconds", "is_short"),
    [
        (300, 48, None, True),
        (100, 192, 900, True),  # two days
        (100, 192, 3600, False),  # eight days
        (3, 100, None, False),  # too few devices to group
    ],
)
def test_a_large_fleet_with_a_short_history_is_told_so(devices, slots, interval_seconds, is_short):
    case = CoverageCase("range", 8, slots, devices=devices, interval_seconds=interval_seconds)
    reports = first_reports(case)
    for answer in (estimate(reports, CHEAP_SPECTRUM), lag_test(reports, LagTestOptions(lag=1))):
        assert answer.status == "ok"
        assert ("short-history" in codes(answer)) == is_short


def test_a_stray_clock_moves_no_interval():
    case = CoverageCase("range", 6, 5000)
    ((readings, _),) = case.runs(1)
    z1, z2 = case.stream.privatize(readings[0], random_bytes=np.random.default_rng(0).bytes)
    usual, stray = (
        estimate(ArrayReports(case.stream, z1, z2, np.r_[np.arange(4999), last]), CHEAP_SPECTRUM)
        for last in (4999, 10**9)
    )
    assert margin(stray.mean) == pytest.approx(margin(usual.mean), rel=0.01)
    assert stray.autocorrelation.high == pytest.approx(usual.autocorrelation.high, abs=0.002)


@pytest.mark.parametrize(
    ("period", "repeats", "interval_seconds"),
    [(48, 30, 1800), (144, 14, 600), (168, 12, 3600), (30, 50, None)],
)
def test_a_steady_cycle_does_not_pass_for_chance(period, repeats, interval_seconds):
    fields = {"devices": 60, "ar": 0, "interval_seconds": interval_seconds}
    cycling, level = (
        estimate(first_reports(CoverageCase("range", 8, period * repeats, shared=each, **fields)))
        for each in (Cycle(period), None)
    )
    assert margin(cycling.mean) < 2 * margin(level.mean)
    assert "slow-dependence" not in codes(cycling)


def test_a_history_that_ends_within_a_cycle_allows_for_that():
    stream, rng = make_stream(alpha=8, max_lag=48, interval_seconds=1800), np.random.default_rng(0)
    readings = np.sin(2 * np.pi * np.arange(10 * 48 + 24) / 48) + rng.normal(0, 0.3, (200, 504))
    mean = estimate(ArrayReports(stream, *stream.privatize(readings, random_bytes=rng.bytes))).mean
    assert mean.value == pytest.approx(0.03, abs=0.005)
    assert mean.low < 0 and margin(mean) < 0.1


def test_slow_dependence_widens_intervals_and_withholds_nothing():
    found = estimate(first_reports(CoverageCase("range", 4, 30_000, own=LongMemory(0.4))))
    assert (found.status, codes(found)) == ("ok", ["slow-dependence"])
    assert found.mean.low < 0 < found.mean.high
