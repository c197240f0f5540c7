from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from hushwave_server.estimation import ArrayReports, ProfileOptions, profile
from hushwave_shared import InvalidInput
from hushwave_shared.limits import MAX_INDEX
from tests.support.reports import KERNELS, make_load_stream, make_stream
from tests.support.study.simulate import privatized, real_fleets

ORIGIN = datetime(2023, 1, 1, tzinfo=UTC)
WEEKLY = ProfileOptions(period="week")


def local_times(zone, interval, slots):
    return [
        (ORIGIN + timedelta(0, interval * slot)).astimezone(ZoneInfo(zone)) for slot in range(slots)
    ]


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_daily_curve_and_its_band_hold_the_true_means(kernel):
    rng = np.random.default_rng(0)
    curve = 0.3 + 0.8 * np.cos(np.arange(48) * 2 * np.pi / 48)
    readings = np.tile(curve, (10, 300)) + rng.normal(0, 0.7, (10, 14_400))
    curve = readings.clip(-3, 3).reshape(-1, 48).mean(axis=0)
    stream = make_stream(kernel, alpha=4, interval_seconds=1800)
    found = profile(privatized(stream, readings, rng))
    assert (found.status, found.timezone, found.devices) == ("ok", "UTC", 10)
    assert found.mean.value == pytest.approx(curve, abs=0.25)
    assert np.mean((found.mean.low < curve) & (curve < found.mean.high)) > 0.85
    assert curve.argmax() in found.peak.bins and curve.argmin() in found.trough.bins
    assert (found.mean.seconds[37], found.mean.label[37]) == (66_600, "18:30")
    assert (found.mean.reports == 3000).all()


@pytest.mark.parametrize(
    ("zone", "interval"),
    [
        ("Europe/London", 1800),
        ("America/New_York", 3600),
        ("Australia/Lord_Howe", 1800),
        ("Asia/Kolkata", 3600),
    ],
)
@pytest.mark.parametrize("period", ["day", "week"])
def test_bins_follow_the_wall_clock_through_its_changes(zone, interval, period):
    times = local_times(zone, interval, 365 * 86400 // interval)
    labels = np.array(
        [f"{time:%a %H:%M}" if period == "week" else f"{time:%H:%M}" for time in times]
    )
    peak = next(
        label
        for label in labels
        if label.endswith("18:30" if zone != "America/New_York" else "18:00")
    )
    stream = make_stream(alpha=10, origin=ORIGIN, interval_seconds=interval, timezone=zone)
    reports = privatized(stream, 2.0 * (labels == peak), np.random.default_rng(0))
    curve = profile(reports, ProfileOptions(period=period)).mean
    assert dict(zip(curve.label, curve.reports, strict=True)) == dict(
        zip(*np.unique(labels, return_counts=True), strict=True)
    )
    assert curve.value == pytest.approx(2.0 * (np.array(curve.label) == peak), abs=0.2)


def test_daily_slots_keep_their_weekday_in_summer_and_winter():
    stream = make_stream(
        alpha=10, origin="2023-07-03T00:00:00", timezone="Europe/Paris", interval_seconds=86400
    )
    reports = privatized(stream, np.tile(np.arange(7) / 3, 100), np.random.default_rng(0))
    curve = profile(reports, ProfileOptions(period="week")).mean
    assert curve.label[:2] == ["Mon 00:00", "Tue 00:00"]
    assert curve.value == pytest.approx(np.arange(7) / 3, abs=0.1)


def test_quick_slots_share_bins_even_at_the_last_index():
    rng = np.random.default_rng(0)
    stream = make_stream(alpha=8, interval_seconds=7, timezone="Europe/Paris")
    z1, z2 = stream.privatize(rng.normal(size=30_000), random_bytes=rng.bytes)
    found = profile(ArrayReports(stream, z1, z2, MAX_INDEX - np.arange(30_000)))
    assert (found.status, found.mean.seconds.size, found.mean.reports.sum()) == ("ok", 288, 30_000)


def test_hours_without_reports_are_null():
    rng = np.random.default_rng(0)
    readings = np.where(np.arange(24_000) % 24 < 6, np.nan, rng.normal(size=24_000))
    found = profile(privatized(make_stream("quantile", interval_seconds=3600), readings, rng))
    assert (found.status, found.reason) == ("partial", "6 of 24 bins have too few reports.")
    assert (np.isnan(found.mean.value) == (np.arange(24) < 6)).all()


@pytest.mark.parametrize(("interval", "message"), [(None, "clock"), (86400, "at most 12 h")])
def test_a_stream_that_cannot_tell_the_time_of_day_is_refused(interval, message):
    with pytest.raises(InvalidInput, match=message):
        profile(ArrayReports(make_stream(interval_seconds=interval), [], []))


def holds(extreme, truth, pick):
    low, high = extreme.low or -np.inf, extreme.high or np.inf
    return pick(truth) in extreme.bins and low <= truth[pick(truth)] <= high


@pytest.mark.parametrize(("alpha", "homes"), [(1, 50), (2, 50), (4, 50), (8, 5), (10, 50)])
def test_a_constant_signal_has_no_peak_and_its_thin_bins_add_up_without_bias(alpha, homes):
    rng, stream = np.random.default_rng(0), make_load_stream(alpha=alpha)
    weeks = [
        profile(privatized(stream, np.full((homes, 336), 0.19), rng), WEEKLY) for _ in range(20)
    ]
    assert all(week.peak is None and week.trough is None for week in weeks)
    value, low, high = (
        np.array([getattr(week.mean, end) for week in weeks]) for end in ("value", "low", "high")
    )
    assert value.mean() == pytest.approx(0.19, rel=0.03)
    assert 0.93 < np.mean((low < 0.19) & (high > 0.19)) < 0.99


@pytest.mark.parametrize("height", [0.5, 1.2])
def test_a_named_peak_holds_the_true_time_and_height(height):
    rng, stream = np.random.default_rng(1), make_load_stream(alpha=2)
    truth = 0.2 + height * np.exp(-(((np.arange(48) - 37) / 4) ** 2))
    days = [profile(privatized(stream, np.tile(truth, (400, 1)), rng)) for _ in range(60)]
    named = [holds(day.peak, truth, np.argmax) for day in days if day.peak]
    assert len(named) > 50 and np.mean(named) >= 0.9


@pytest.mark.usefixtures("real_data")
def test_one_week_of_real_homes_names_no_false_peak():
    rng, stream = np.random.default_rng(0), make_load_stream(alpha=4)
    homes = real_fleets()[0].readings.clip(0, 2)
    right = []
    for week in np.split(homes[:, : 30 * 336], 30, axis=1):
        reports = privatized(stream, week, rng)
        for options, bins in ((WEEKLY, 336), (ProfileOptions(), 48)):
            if peak := profile(reports, options).peak:
                right.append(holds(peak, np.nanmean(week.reshape(-1, bins), axis=0), np.argmax))
    assert len(right) > 20 and np.mean(right) >= 0.9


def test_a_peak_that_reaches_the_top_of_the_range_has_no_upper_bound():
    rng = np.random.default_rng(0)
    readings = np.tile(np.where(np.arange(48) == 9, 7.0, 0.5), (2000, 1))
    peak = profile(privatized(make_load_stream(alpha=4), readings, rng)).peak
    assert (peak.bins, peak.high) == ([9], None) and peak.low > 1.9


@pytest.mark.parametrize("kernel", ["laplace", "quantile"])
def test_a_gaussian_bin_far_from_the_center_is_null_for_that_reason(kernel):
    rng, hours = np.random.default_rng(0), np.arange(24)
    readings = rng.normal(np.select([hours == 18, hours == 3], [8, -8]), 1, (5000, 24))
    found = profile(privatized(make_stream(kernel, alpha=4, interval_seconds=3600), readings, rng))
    assert np.isnan(found.mean.value).nonzero()[0].tolist() == [3, 18]
    assert np.nanmax(np.abs(found.mean.value)) < 0.2
    assert (found.status, found.peak, found.trough) == ("partial", None, None)
    assert "1 of 24 bins lie too far above center" in found.reason
    assert "1 of 24 bins lie too far below center" in found.reason
    assert "too few" not in found.reason


def test_gaussian_bins_may_differ_in_their_deviation():
    rng = np.random.default_rng(0)
    readings = rng.normal(0.5, np.linspace(0.4, 1.2, 48), (4000, 48))
    stream = make_stream("quantile", alpha=4, interval_seconds=1800)
    curve, truth = profile(privatized(stream, readings, rng)).mean, readings.mean(axis=0)
    assert np.mean((curve.low < truth) & (truth < curve.high)) > 0.85


@pytest.mark.parametrize(("alpha", "days"), [(2, 1000), (8, 100)])
def test_laplace_bins_whose_deviation_follows_their_mean_are_covered_or_withheld(alpha, days):
    rng, stream = (
        np.random.default_rng(0),
        make_stream("laplace", alpha=alpha, interval_seconds=1800),
    )
    cycle, covered = np.cos(np.arange(48) * 2 * np.pi / 48), []
    for _ in range(20):
        readings = rng.normal(0.3 + 0.6 * cycle, 0.8 + 0.4 * cycle, (days, 48))
        if curve := profile(privatized(stream, readings.ravel(), rng)).mean:
            misses = np.abs(curve.value - readings.mean(axis=0)) / (curve.high - curve.value)
            covered += list(misses[~np.isnan(misses)] < 1)
    assert len(covered) > 50 and np.mean(covered) > 0.92
