from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from hushwave_server.estimation import ArrayReports, ProfileOptions, profile
from hushwave_shared import InvalidInput
from hushwave_shared.limits import MAX_INDEX
from tests.support.reports import KERNELS, make_stream
from tests.support.study.simulate import privatized

ORIGIN = datetime(2023, 1, 1, tzinfo=UTC)


def local_times(zone, interval, slots):
    return [
        (ORIGIN + timedelta(0, interval * slot)).astimezone(ZoneInfo(zone)) for slot in range(slots)
    ]


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_daily_curve_and_its_band_hold_the_true_means(kernel):
    rng = np.random.default_rng(0)
    curve = 0.3 + 0.8 * np.cos(np.arange(48) * 2 * np.pi / 48)
    readings = np.tile(curve, (10, 300)) + rng.normal(0, 0.7, (10, 14_400))
    stream = make_stream(kernel, alpha=3, interval_seconds=1800)
    found = profile(privatized(stream, readings, rng))
    assert (found.status, found.timezone, found.devices) == ("ok", "UTC", 10)
    assert found.mean.value == pytest.approx(curve, abs=0.25)
    assert np.mean((found.mean.low < curve) & (curve < found.mean.high)) > 0.85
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
