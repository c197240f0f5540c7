"""Answers about a `sketch` stream, against the statistics of the raw readings."""

import numpy as np
import pytest

from hushwave_server.estimation import (
    ArrayReports,
    EstimateOptions,
    LagTestOptions,
    PlanOptions,
    estimate,
    independence_test,
    lag_test,
    plan,
    profile,
    series,
)
from hushwave_server.estimation.spectrum import Dependence, estimate_spectrum
from tests.end_to_end.test_manual import blocks_of
from tests.support.study.epochs import (
    autoregressive,
    coverage,
    covered,
    defined_autocorrelation,
    defined_statistics,
    households,
    own_autocorrelations,
    reported,
    sketch_stream,
)

WEEK = np.arange(336)
HOURLY = {"low": 0, "high": 1.5, "interval_seconds": 3600}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def codes(answer):
    return [finding.code for finding in answer.findings]


def test_a_million_reports_show_no_bias(rng):
    stream = sketch_stream(4.0, epoch=16, low=-2, high=3, max_lag=6)
    # Strong cycles among weak ones, with gaps and constant epochs: where definitions differ most.
    swing, phase = rng.choice([0, 5], (5000, 1)), rng.uniform(0, 7, (5000, 1))
    epochs = swing * np.sin(np.arange(16) + phase) + rng.exponential(size=(5000, 16))
    epochs[::7], epochs[::3, 11:] = 0.3, np.nan
    answer = estimate(
        reported(stream, np.tile(epochs, (200, 1)), rng), EstimateOptions(level=0.999)
    )

    assert (answer.reports, answer.autocorrelation.value[0]) == (10**6, 1)
    truths = defined_statistics(stream, epochs)
    # The cycles are clipped at both ends, so the mean has no interval. Its error is about 0.003.
    assert answer.mean.value == pytest.approx(truths.pop("mean"), abs=0.01)
    for name, truth in truths.items():
        assert covered(getattr(answer, name), truth).all(), name
    band = answer.autocorrelation
    assert (band.high - band.low).max() < 0.02
    assert np.abs(band.value - own_autocorrelations(epochs, 6).mean(axis=0)).max() > 0.04


@pytest.mark.parametrize(("alpha", "count"), [(1.0, 10_000), (6.0, 1500)])
def test_intervals_cover(rng, alpha, count):
    stream = sketch_stream(alpha, epoch=24, **HOURLY)
    shares = coverage(stream, households(rng, count, 24, 24), runs=40)
    for name in ("autocorrelation", "profile"):
        assert 0.92 <= shares.pop(name) <= 0.98
    # Each of the others has but one independent error in a run.
    assert 0.9 <= np.mean(list(shares.values())) <= 0.995


def test_households_show_their_day_and_say_what_was_measured(rng):
    stream, epochs = sketch_stream(3.0, 168, max_lag=48, **HOURLY), households(rng, 15_000, 168, 24)
    reports, clipped = reported(stream, epochs, rng), epochs.clip(0, 1.5)
    answer = estimate(reports)
    assert (answer.status, codes(answer)) == ("ok", ["within-epoch"])
    assert "within an epoch of 7 d" in answer.findings[0].message
    assert [peak.label for peak in answer.spectrum.peaks] == ["24 h"]
    truth, band = defined_autocorrelation(epochs, 48), answer.autocorrelation
    assert np.std(band.smoothed - truth) < 0.7 * np.std(band.value - truth)
    assert answer.quantiles.value[0] == pytest.approx(np.median(clipped), abs=0.04)
    assert answer.clipped.above.low <= np.mean(epochs >= 1.5) <= answer.clipped.above.high
    shares = np.histogram(clipped, answer.histogram.edges)[0] / clipped.size
    assert answer.histogram.value == pytest.approx(shares, abs=0.1)

    assert 6 in profile(reports).peak.bins
    by_day = series(reported(stream, epochs[:4000], rng))
    assert (by_day.total, by_day.status) == (None, "partial")
    assert "no total" in by_day.reason


def test_a_series_puts_each_sampled_reading_on_its_own_day(rng):
    stream = sketch_stream(4.0, 168, origin="2024-01-01T00:00:00Z", **HOURLY)
    days = np.linspace(0.1, 1.4, 14)
    epochs = np.broadcast_to(days.repeat(24).reshape(2, 168), (4000, 2, 168))
    answer = series(ArrayReports(stream, *stream.privatize(epochs, random_bytes=rng.bytes)))
    assert (answer.start[0], answer.index[-1]) == ("2024-01-01T00:00:00Z", 13 * 24)
    assert answer.mean.value == pytest.approx(days, abs=0.07)


@pytest.mark.parametrize("missing", [WEEK % 2 == 0, WEEK % 48 < 24, WEEK % 48 < 12])
def test_epochs_with_regular_gaps_are_left_out_and_reported(rng, missing):
    stream, epochs = sketch_stream(4.0, max_lag=60), autoregressive(rng, 4000, 336, 0.7)
    patterned = np.where(missing, np.nan, np.sin(2 * np.pi * WEEK / 48) + epochs / 4)
    alone = estimate(reported(stream, patterned, rng))
    assert (alone.status, alone.autocorrelation, alone.spectrum) == ("insufficient", None, None)
    assert alone.reason.startswith("All or nearly all of the epochs have slots missing")
    assert alone.reports_needed is None
    assert alone.mean.value == pytest.approx(np.nanmean(patterned), abs=0.2)

    mixed = estimate(reported(stream, np.vstack([epochs, patterned]), rng))
    assert (mixed.status, codes(mixed)[0], mixed.spectrum.peaks) == ("partial", "regular-gaps", [])
    assert mixed.autocorrelation.value == pytest.approx(
        defined_autocorrelation(epochs, 60), abs=0.13
    )


@pytest.mark.parametrize("max_lag", [96, 168])
@pytest.mark.parametrize(
    ("coefficient", "labels"), [(0, []), (0.5, []), (0.9, []), (0.98, []), (None, ["24 h"])]
)
def test_neither_centring_nor_short_gaps_make_a_cycle(rng, coefficient, labels, max_lag):
    """With the errors of a million reports, drawn directly."""
    epochs = autoregressive(rng, 1500, 336, coefficient or 0)
    if coefficient is None:
        epochs = np.where(WEEK % 48 < 6, np.nan, np.sin(2 * np.pi * WEEK / 48 + 1.2) + epochs / 3)
    noise = rng.normal(0, 0.004, (17, max_lag + 1)) * (np.arange(max_lag + 1) > 0)
    correlation = defined_autocorrelation(epochs, max_lag) + noise[0]
    pairs = np.full(max_lag + 1, 500_000)
    dependence = Dependence(correlation, noise[1:] / 4, 1, np.zeros(16), pairs, 15, epoch_slots=336)
    spectrum, _ = estimate_spectrum(dependence, np.linspace(0, np.pi, 257), 0.95, None, 1800)
    assert [peak.label for peak in spectrum.peaks] == labels


def test_one_week_of_a_signal_that_all_devices_share_seldom_makes_a_cycle(rng):
    named = 0
    for week in autoregressive(rng, 20, 336, 0):
        noise = rng.normal(0, 0.01, (17, 97)) * (np.arange(97) > 0)
        correlation = defined_autocorrelation(week[None], 96) + noise[0]
        parts = correlation, noise[1:] / 4, 1, np.zeros(16), np.full(97, 50_000), 15
        dependence = Dependence(*parts, history_slots=336, epoch_slots=336)
        spectrum, _ = estimate_spectrum(dependence, np.linspace(0, np.pi, 257), 0.95, None, 1800)
        named += bool(spectrum.peaks)
    assert named <= 5


@pytest.mark.parametrize(("days", "is_short"), [(1, True), (30, False)])
def test_an_answer_says_when_its_days_are_too_few_to_be_sure_of_a_habit(rng, days, is_short):
    stream = sketch_stream(4.0, 24, **HOURLY)
    z1, z2 = stream.privatize(households(rng, 600, 24, 6), random_bytes=rng.bytes)
    answer = estimate(ArrayReports(stream, z1.reshape(-1, days), z2.reshape(-1, days)))
    assert any("few days" in finding.message for finding in answer.findings) == is_short


def test_independent_readings_pass_both_tests_though_centring_correlates_them(rng):
    stream, independence, lag = sketch_stream(4.0, epoch=12), [], []
    for _ in range(60):
        reports = reported(stream, rng.lognormal(size=(6000, 12)), rng)
        independence.append(independence_test(reports).rejected)
        lag.append((tested := lag_test(reports, LagTestOptions(lag=2))).rejected)
    assert tested.estimate.high < 0
    assert max(np.mean(independence), np.mean(lag)) <= 0.12

    reports = reported(stream, autoregressive(rng, 6000, 12, 0.2), rng)
    for answer in (independence_test(reports), lag_test(reports, LagTestOptions(lag=1))):
        assert (answer.rejected, answer.status, codes(answer)) == (True, "ok", ["within-epoch"])


@pytest.mark.parametrize("alpha", [0.05, 2.0, 10.0])
@pytest.mark.parametrize("count", [0, 1, 40, 100, 400])
def test_few_reports_give_an_answer_or_a_reason(rng, alpha, count):
    stream = sketch_stream(alpha, epoch=24, **HOURLY)
    reports = reported(stream, households(rng, count, 24, 24), rng)
    answer = estimate(reports)
    assert answer.reports == count
    assert (answer.autocorrelation is None) == (answer.status in ("empty", "insufficient"))
    assert (answer.reports_needed or 0) > 0 or answer.status != "insufficient"
    for other in (profile(reports), series(reports), independence_test(reports)):
        assert other.status == "ok" or other.reason


def test_the_reports_asked_for_are_enough(rng):
    stream = sketch_stream(0.5, epoch=24, low=-2.5, high=2.5)
    needed = estimate(reported(stream, autoregressive(rng, 300, 24, 0.5), rng)).reports_needed
    answer = estimate(reported(stream, autoregressive(rng, 300 + needed, 24, 0.5), rng))
    assert needed < 40_000
    assert answer.autocorrelation is not None


def test_constant_epochs_answer_and_give_no_dependence(rng):
    epochs = rng.uniform(0, 1.5, (20_000, 1)).repeat(24, axis=1)
    answer = estimate(reported(sketch_stream(epoch=24, **HOURLY), epochs, rng))
    assert (answer.status, answer.autocorrelation) == ("insufficient", None)
    assert "seem constant" in answer.reason
    assert answer.mean.value == pytest.approx(0.75, abs=0.03)


def test_a_range_far_too_wide_costs_the_scale_and_not_the_correlation(rng):
    epochs = autoregressive(rng, 8000, 24, 0.6)
    answer = estimate(reported(sketch_stream(epoch=24, low=-500, high=500), epochs, rng))
    assert (answer.status, answer.autocovariance, answer.spectrum) == ("partial", None, None)
    assert "narrower" in answer.reason
    assert answer.autocorrelation.value == pytest.approx(
        defined_autocorrelation(epochs, 12), abs=0.12
    )


def test_the_planned_epochs_give_the_wanted_margin(rng):
    (planned,) = plan(PlanOptions(alpha=2, margin=0.08, kernel="sketch")).kernels
    epochs = households(rng, planned.reports, planned.kernel.epoch, 48)
    band = estimate(reported(sketch_stream(), epochs, rng)).autocorrelation
    assert np.mean((band.high - band.low)[1:]) / 2 == pytest.approx(0.08, rel=0.35)


def test_the_manuals_example_prints_what_it_says(rng, monkeypatch, capsys):
    monkeypatch.setattr("os.urandom", rng.bytes)
    ((_, code),) = blocks_of("docs/sketch.md", "python")
    exec(code, {})
    shown = [line.split("  # ")[1] for line in code.splitlines() if line.startswith("print")]
    assert capsys.readouterr().out.splitlines() == shown
