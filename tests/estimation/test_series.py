from datetime import UTC, datetime, timedelta
from itertools import groupby
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from hushwave_server.estimation import ArrayReports, SeriesOptions, series
from hushwave_shared import InvalidInput
from hushwave_shared.errors import LimitExceeded
from hushwave_shared.limits import MAX_INDEX, MAX_SERIES_STEPS
from hushwave_shared.results import Series
from tests.support.reports import KERNELS, make_load_stream, make_stream
from tests.support.study.simulate import privatized, real_fleets

STEP_OF = {
    "slot": lambda time: time.timestamp(),
    "hour": lambda time: (time.date(), time.hour, time.utcoffset()),
    "day": lambda time: time.date(),
    "week": lambda time: time.isocalendar()[:2],
    "month": lambda time: (time.year, time.month),
}


def by(step, reports):
    return series(reports, SeriesOptions(step=step))


def reports_at(stream, index, readings=0.5):
    rng = np.random.default_rng(0)
    readings = np.broadcast_to(readings, np.shape(index))
    return ArrayReports(stream, *stream.privatize(readings, random_bytes=rng.bytes), index)


def coverage(band, truth):
    return np.mean((band.low < truth) & (truth < band.high))


@pytest.mark.usefixtures("real_data")
def test_the_swiss_homes_hourly_load_total_and_peak_day():
    readings = real_fleets()[1].readings.clip(0, 4)
    clock = {"interval_seconds": 900, "origin": "2018-10-29", "timezone": "Europe/Zurich"}
    reports = privatized(make_load_stream(high=4, **clock), readings, np.random.default_rng(0))
    hours, days = by("hour", reports), by("day", reports)
    totals = np.nansum(readings.reshape(len(readings), -1, 4), axis=(0, 2))
    assert 0.92 < coverage(hours.total, totals) < 0.98
    assert 0.92 < coverage(hours.mean, totals / hours.reports) < 0.98
    assert hours.total.value.sum() == pytest.approx(totals.sum(), rel=0.01)
    assert days.total.value.sum() == pytest.approx(hours.total.value.sum())
    top = days.peak.likeliest
    assert days.start[top] == "2018-12-14T23:00:00Z"  # 15 December in Zurich
    assert top in days.peak.bins and len(days.peak.bins) <= 4
    assert days.peak.low < totals.reshape(-1, 24).sum(axis=1)[top] / days.reports[top]


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_bands_hold_each_days_own_mean(kernel):
    rng = np.random.default_rng(0)
    readings = rng.normal(np.repeat(rng.uniform(-0.5, 0.5, 300), 24), 1, (50, 7200)).clip(-3, 3)
    found = series(privatized(make_stream(kernel, alpha=5, interval_seconds=3600), readings, rng))
    assert (found.status, found.devices, found.step) == ("ok", 50, "day")
    assert 0.92 < coverage(found.total, readings.reshape(50, -1, 24).sum(axis=(0, 2))) < 0.99


# Havana's clocks skip and repeat midnight itself, and São Paulo's went back to the day before.
@pytest.mark.parametrize(
    "zone", ["Europe/London", "America/Havana", "America/Sao_Paulo", "Asia/Kolkata"]
)
@pytest.mark.parametrize("step", STEP_OF)
def test_steps_follow_the_wall_clock_through_its_changes(zone, step):
    origin = datetime(2018, 1, 1, tzinfo=ZoneInfo(zone)).astimezone(UTC)
    slots = np.arange(365 * 48)
    times = [origin + timedelta(minutes=30 * slot) for slot in slots.tolist()]
    keys = [STEP_OF[step](time.astimezone(ZoneInfo(zone))) for time in times]
    sizes = np.array([len(list(run)) for _, run in groupby(keys)])
    firsts = sizes.cumsum() - sizes
    found = by(step, reports_at(make_load_stream(origin=origin, timezone=zone), slots))
    assert (found.reports.tolist(), found.index.tolist()) == (sizes.tolist(), firsts.tolist())
    assert found.start == [f"{times[first]:%Y-%m-%dT%H:%M:%SZ}" for first in firsts]


def test_daily_slots_keep_their_month_in_summer_and_winter():
    stream = make_load_stream(origin="2023-07-01", timezone="Europe/Paris", interval_seconds=86400)
    found = by("month", reports_at(stream, np.arange(184)))
    assert found.reports.tolist() == [31, 31, 30, 31, 30, 31]
    assert (found.index[5], found.start[5]) == (153, "2023-11-30T23:00:00Z")


def test_a_stray_clock_adds_a_step_and_moves_nothing_else():
    index = np.arange(48 * 10)
    readings = np.where(index // 48 == 6, 1.5, 0.5)
    strays = [48 * 365 * 500, MAX_INDEX]
    stream = make_load_stream(alpha=8)
    found = series(reports_at(stream, [*index, *strays], [*readings, 1.99, 1.99]))
    assert found.reports.tolist() == [48] * 10 + [1]
    assert (found.start[-1], found.peak.bins) == ("2523-09-02T00:00:00Z", [6])
    assert found.reason == "Reports dated after the year 9999 are left out: 1."
    assert Series.model_validate_json(found.model_dump_json()).start == found.start


def test_the_peak_may_lie_in_the_days_before_the_fleet_grew_but_not_in_its_first_evening():
    slots = np.arange(48 * 10)
    readings = np.tile(
        np.select([slots < 48, slots // 48 == 2, slots // 48 == 8], [1.9, 1.2, 0.8], 0.4), (100, 1)
    )
    readings[10:, : 48 * 5] = readings[:, :40] = np.nan
    found = series(privatized(make_load_stream(alpha=4), readings, np.random.default_rng(0)))
    assert found.reports[[0, 2, 8]].tolist() == [80, 480, 4800]
    assert found.peak.bins == [2]


def test_one_devices_slots_add_up_without_bias_and_have_no_peak():
    found = by("slot", reports_at(make_load_stream(), np.arange(MAX_SERIES_STEPS), 0.2))
    assert found.total.value.sum() == pytest.approx(0.2 * MAX_SERIES_STEPS, rel=0.05)
    assert (found.status, found.peak) == ("ok", None)


def test_too_many_steps_are_refused():
    reports = reports_at(make_load_stream(), np.arange(MAX_SERIES_STEPS + 1))
    with pytest.raises(LimitExceeded, match="at most 100,000 steps; choose a longer step"):
        by("slot", reports)


def test_a_stream_without_a_clock_has_a_series_by_slot_alone():
    reports = reports_at(make_stream(), np.arange(5, 105))
    found = by("slot", reports)
    assert (found.start, found.timezone, found.index[0]) == (None, None, 5)
    with pytest.raises(InvalidInput, match="must be slot"):
        series(reports)


def test_a_step_shorter_than_a_slot_is_refused():
    with pytest.raises(InvalidInput, match="shorter than the stream's slots"):
        by("hour", reports_at(make_load_stream(interval_seconds=7200), np.arange(100)))


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("step", STEP_OF)
@pytest.mark.parametrize(("count", "status"), [(0, "empty"), (3, "insufficient")])
def test_next_to_no_reports_give_no_curve(kernel, step, count, status):
    stream = make_stream(kernel, interval_seconds=60, timezone="Europe/Paris")
    found = by(step, reports_at(stream, np.arange(count)))
    assert (found.status, found.mean, found.total, found.peak) == (status, None, None, None)
    assert found.reports.sum() == count
