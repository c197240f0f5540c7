from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from pydantic import ValidationError

from hushwave_server.estimation import (
    ArrayReports,
    CompareOptions,
    ProfileOptions,
    SeriesOptions,
    compare,
    profile,
    series,
)
from hushwave_shared import InvalidInput
from tests.support.reports import KERNELS, make_load_stream, make_stream
from tests.support.study.epochs import sketch_stream
from tests.support.study.simulate import privatized

# Three weeks around the autumn change of the clocks.
ORIGIN, ZONE = datetime(2024, 10, 14, tzinfo=UTC), "Europe/Zurich"
CLOCK = {"origin": ORIGIN, "timezone": ZONE, "interval_seconds": 1800}
TIMES = [(ORIGIN + timedelta(0, 1800 * slot)).astimezone(ZoneInfo(ZONE)) for slot in range(1008)]
DAY, HOUR = np.array([(time.weekday(), time.hour + time.minute / 60) for time in TIMES]).T


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    ("part", "is_in"),
    [
        ({"days": "mon-fri", "hours": "17-20"}, (DAY < 5) & (HOUR >= 17) & (HOUR < 20)),
        ({"days": "Saturday-Mon,wed"}, np.isin(DAY, [5, 6, 0, 2])),
        ({"hours": "22-6,7:30-9"}, (HOUR >= 22) | (HOUR < 6) | ((HOUR >= 7.5) & (HOUR < 9))),
    ],
)
def test_part_of_the_week_answers_as_a_stream_of_those_slots_alone(kernel, part, is_in):
    rng, stream = np.random.default_rng(0), make_stream(kernel, alpha=6, **CLOCK)
    z1, z2 = stream.privatize(rng.normal(size=(60, 1008)), random_bytes=rng.bytes)
    whole = ArrayReports(stream, z1, z2)
    alone = ArrayReports(stream, z1[:, is_in], z2[:, is_in], np.flatnonzero(is_in))
    assert series(whole, SeriesOptions(**part)).model_dump_json() == series(alone).model_dump_json()
    found, wanted = profile(whole, ProfileOptions(**part)), profile(alone)
    assert found.mean.model_dump_json() == wanted.mean.model_dump_json()
    assert (found.reports, found.overall) == (60 * is_in.sum(), wanted.overall)
    assert found.status == "ok", "bins that were not asked for need no reason"


def test_counts_and_findings_speak_of_the_selection():
    readings = np.tile(np.where(DAY < 5, 0.5, 3.0), (30, 1))
    readings[20:, DAY < 5] = np.nan
    reports = privatized(make_load_stream(alpha=4, **CLOCK), readings, np.random.default_rng(0))
    weekdays, weekends = (profile(reports, ProfileOptions(days=d)) for d in ("mon-fri", "sat,sun"))
    assert (weekdays.devices, weekdays.findings) == (20, [])
    assert weekdays.overall.low < 0.5 < weekdays.overall.high
    assert (weekends.devices, [each.code for each in weekends.findings]) == (30, ["clipped"])


def test_a_sketch_s_sampled_readings_go_by_their_own_slots():
    rng, stream = np.random.default_rng(0), sketch_stream(alpha=4, **CLOCK)
    epochs = np.tile(np.where(DAY < 5, 1.0, -1.0).reshape(3, 336), (1500, 1, 1))
    reports = ArrayReports(stream, *stream.privatize(epochs, random_bytes=rng.bytes))
    found = profile(reports, ProfileOptions(days="sat,sun"))
    assert found.overall.value == pytest.approx(-1, abs=0.15)
    assert found.mean.reports.sum() == pytest.approx(4500 * 0.4 * 2 / 7, rel=0.15)
    assert (found.reports, found.devices) == (4500, 1500)


@pytest.mark.parametrize(
    ("part", "is_in"),
    [
        ({}, DAY >= 0),
        ({"days": "sat,sun"}, DAY >= 5),
        ({"days": "mon", "hours": "0-1"}, (DAY == 0) & (HOUR < 1)),
        ({"hours": "7:30-8:30"}, (HOUR >= 7.5) & (HOUR < 8.5)),
    ],
)
def test_a_sketch_s_epochs_are_counted_if_they_reach_into_the_part(part, is_in):
    stream = sketch_stream(epoch=12, **CLOCK)
    reports = ArrayReports(stream, *stream.privatize(np.zeros((50, 84, 12))))
    found, count = series(reports, SeriesOptions(**part)), 50 * is_in.reshape(84, 12).any(1).sum()
    assert (found.selected_reports, found.devices) == (count, 50)
    assert compare(reports, reports, CompareOptions(**part)).other_reports == count


@pytest.mark.parametrize(
    "part",
    [{"days": ""}, {"days": "mon-fry"}, {"days": "mon-tue-wed"}]
    + [{"hours": hours} for hours in ("17", "17-17", "5pm-8pm", "17-25", "1-x-3", "24-0")],
)
def test_days_and_hours_that_cannot_be_read_are_refused_with_an_example(part):
    with pytest.raises(ValidationError, match=r"write .* as (mon-fri|17-)"):
        SeriesOptions(**part)


@pytest.mark.parametrize(
    ("interval", "part", "message"),
    [
        (None, {"days": "mon"}, "days: needs a stream with a clock"),
        (3600, {"hours": "17:30-20"}, "hours: would cut through"),
        (86400, {"hours": "17-20"}, "hours: would cut through"),
        (7 * 86400, {"days": "mon"}, "days: cannot be told apart"),
    ],
)
def test_slots_that_cannot_tell_the_days_or_hours_are_refused(interval, part, message):
    reports = ArrayReports(make_stream(interval_seconds=interval), [], [])
    with pytest.raises(InvalidInput, match=message):
        series(reports, SeriesOptions(step="slot", **part))
