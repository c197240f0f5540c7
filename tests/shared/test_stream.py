from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from hushwave_shared import InvalidInput
from hushwave_shared.queries import Selection, SelectionQuery
from tests.support.reports import make_stream

CLOCK = {"origin": "2024-01-01T00:00:00Z", "interval_seconds": 1800}
LONDON = make_stream(**CLOCK, timezone="Europe/London")
NOON_IN_JULY = (182 * 24 + 11) * 2


@pytest.mark.parametrize(
    "time",
    [
        "2024-07-01T12:00",
        "2024-07-01T11:29:59Z",
        "2024-07-01 13:00+02:00",
        datetime(2024, 7, 1, 12),
        datetime(2024, 7, 1, 11, tzinfo=UTC),
        np.datetime64("2024-07-01T12:00"),
        pd.Timestamp("2024-07-01T20:00", tz="Asia/Tokyo"),
        pd.to_datetime(["2024-07-01T20:00"]).tz_localize("Asia/Tokyo"),
        pd.Series(pd.to_datetime(["2024-07-01T12:00"])),
        pa.array([datetime(2024, 7, 1, 11, tzinfo=UTC)]),
        pa.chunked_array([[datetime(2024, 7, 1, 11, tzinfo=UTC)]]),
        pd.Series([datetime(2024, 7, 1, 11, tzinfo=UTC)], dtype="timestamp[us, tz=UTC][pyarrow]"),
    ],
)
def test_every_form_of_a_time_finds_the_same_slot(time):
    assert LONDON.index_at(time).ravel().tolist() == [NOON_IN_JULY]


@pytest.mark.parametrize(
    ("stream", "time", "cause"),
    [
        (LONDON, "2024-03-31T01:30", "clock change"),
        (LONDON, "2024-10-27T01:30", "clock change"),
        (LONDON, pd.Timestamp("2024-03-31 01:00"), "clock change"),
        (LONDON, pd.Timestamp("2024-10-27 01:30"), "clock change"),
        (LONDON, [pd.Timestamp("2024-03-31 01:30")], "clock change"),
        (LONDON, pd.to_datetime(["2024-03-31 01:30"]), "clock change"),
        (LONDON, datetime(2024, 3, 31, 1, 30, tzinfo=ZoneInfo("Europe/London")), "clock change"),
        (LONDON, 1719831600, "must be a time"),
        (LONDON, pd.NaT, "must be a time"),
        (make_stream(**CLOCK), "2024-07-01T12:00", "no zone"),
        (make_stream(), "2024-07-01T12:00Z", "no clock"),
    ],
)
def test_a_time_that_names_no_single_slot_is_refused(stream, time, cause):
    with pytest.raises(InvalidInput, match=cause):
        stream.index_at(time)


@pytest.mark.parametrize("kind", [datetime, pd.Timestamp])
def test_a_time_with_a_zone_names_its_pass_of_a_repeated_hour(kind):
    twice = [
        datetime(2024, 10, 27, hour, tzinfo=UTC).astimezone(ZoneInfo("Europe/London"))
        for hour in (0, 1)
    ]
    first, second = LONDON.index_at([each if kind is datetime else kind(each) for each in twice])
    assert second - first == 2


@pytest.mark.parametrize("zone", ["localtime", "posixrules", "Factory", "right/UTC", "posix/UTC"])
def test_a_new_stream_takes_no_zone_that_differs_between_machines(zone):
    with pytest.raises(ValueError, match="IANA"):
        make_stream(timezone=zone).check_new()


def test_a_stored_stream_keeps_a_zone_of_the_machine_s_own():
    stream = make_stream(**CLOCK, timezone="localtime")
    assert stream.index_at("2024-01-01T01:00Z") == 2
    assert 0 < stream.index_at("2024-01-02T00:00") < 96


@pytest.mark.parametrize(
    ("interval", "max_lag"), [(None, 512), (3600, 512), (900, 768), (600, 1152), (60, 512)]
)
def test_the_default_longest_lag_reaches_a_week_where_it_can(interval, max_lag):
    assert make_stream(interval_seconds=interval).max_lag == max_lag


def test_a_clock_change_never_moves_a_daily_reading_to_another_day():
    daily = make_stream(origin="2024-01-01", interval_seconds=86400, timezone="Europe/London")
    days = ["2024-03-31", "2024-04-01T12:00", "2024-04-02T00:00Z", "2024-11-01"]
    assert daily.index_at(days).tolist() == [90, 91, 92, 305]
    with pytest.raises(InvalidInput, match="give noon"):
        daily.index_at("2024-04-01")
    assert SelectionQuery(start="2024-04-01").selection(daily).start == 91


def test_a_window_holds_the_slots_that_start_in_it():
    query = SelectionQuery(start="2024-01-01T00:10Z", stop="2024-01-01T02:00Z")
    assert query.selection(LONDON) == Selection(1, 4)
