import pickle
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from hushwave_client import MEMORY, InvalidInput

ORIGIN = "2024-01-01T00:00:00Z"
TIMES = pd.date_range(ORIGIN, periods=3, freq="h")
TEXT_TIMES = [time.isoformat() for time in TIMES]
TABLE = np.array([[0.0, 2.0, np.nan], [2.0, 0.0, 2.0]])
FRAME = pd.DataFrame(TABLE, index=["a", "b"], columns=TIMES)
MASKED = np.ma.masked_equal([[0, 2, -1], [2, 0, 2]], -1)
LONG = {"index": [0, 1, 2, 0, 1, 2], "device": list("aaabbb")}
BACKWARDS = {"index": [2, 1, 0, 2, 1, 0], "device": list("bbbaaa")}

SHAPES = {
    "table": lambda to: to.record_many(TABLE, device=["a", "b"], index=range(3)),
    "table by time": lambda to: to.record_many(TABLE, device=np.array(["a", "b"]), at=TIMES),
    "lists": lambda to: to.record_many(
        [[0, Decimal(2), None], [2, False, 2]], device=("a", "b"), index=[0, 1, 2]
    ),
    "masked": lambda to: to.record_many(MASKED, device=["a", "b"], index=range(3)),
    "masked rows": lambda to: to.record_many({"a": MASKED[0], "b": MASKED[1]}, index=range(3)),
    "masked values": lambda to: to.record_many([*MASKED[0], *MASKED[1]], **LONG),
    "NA among objects": lambda to: to.record_many(np.array([0, 2, pd.NA, 2, 0, 2]), **LONG),
    "NA in mappings": lambda to: [
        to.record(dict(FRAME[time].astype("Float64")), at=time) for time in TIMES
    ],
    "mapping of series": lambda to: to.record_many(dict(FRAME.T), at=TIMES),
    "frame": lambda to: to.record_many(FRAME),
    "frame with times down": lambda to: to.record_many(FRAME.T),
    "frame by index": lambda to: to.record_many(pd.DataFrame(TABLE, index=["a", "b"])),
    "frame with names across": lambda to: to.record_many(pd.DataFrame(TABLE.T, columns=["a", "b"])),
    "frame with text times": lambda to: to.record_many(FRAME.set_axis(TEXT_TIMES, axis=1)),
    "frame with text times down": lambda to: to.record_many(FRAME.T.set_axis(TEXT_TIMES)),
    "frame renamed": lambda to: to.record_many(FRAME.set_axis(["x", "y"]), device=["a", "b"]),
    "frame with other labels": lambda to: to.record_many(
        pd.DataFrame(TABLE, columns=["t0", "t1", "t2"]), device=["a", "b"], index=range(3)
    ),
    "nullable frame": lambda to: to.record_many(FRAME.astype("Int64")),
    "integer frames": lambda to: [
        to.record_many(FRAME[TIMES[:2]].astype(int)),
        to.record_many(pd.Series({"b": 2}), at=TIMES[2], device=["b"]),
    ],
    "local times": lambda to: to.record_many(
        FRAME.T.tz_convert("Europe/Paris").tz_localize(None).T
    ),
    "columns": lambda to: to.record_many(TABLE.ravel(), **LONG),
    "columns backwards": lambda to: to.record_many(TABLE.ravel()[::-1], **BACKWARDS),
    "pandas columns": lambda to: to.record_many(
        pd.Series(TABLE.ravel()).astype("Float64"), **pd.DataFrame(LONG)
    ),
    "categorical": lambda to: to.record_many(
        TABLE.ravel(), index=LONG["index"], device=pd.Series(LONG["device"], dtype="category")
    ),
    "series by time": lambda to: [to.record_many(FRAME.loc[name], device=name) for name in "ab"],
    "series by device": lambda to: [to.record_many(FRAME[time], at=time) for time in TIMES],
    "mappings": lambda to: [to.record_many(dict(FRAME[time]), at=time) for time in TIMES],
    "mappings to record": lambda to: [to.record(dict(FRAME[time]), at=time) for time in TIMES],
    "one by one": lambda to: [
        to.record(np.float32(value), index=np.int64(slot), device="ab"[row])
        for (row, slot), value in np.ndenumerate(TABLE)
    ],
    "one by one by time": lambda to: [
        to.record(value, at=datetime(2024, 1, 1, slot, 59, tzinfo=UTC), device="ab"[row])
        for (row, slot), value in np.ndenumerate(TABLE)
    ],
}


@pytest.fixture
def reporter(reporter_for, mock):
    mock.add_stream("homes", origin=ORIGIN, interval_seconds=3600, timezone="Europe/Paris")
    return reporter_for(state=MEMORY)


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_puts_each_reading_in_its_slot(reporter, mock, monkeypatch, shape):
    # With no noise, the level of a reading at either end of the range shows.
    monkeypatch.setattr("os.urandom", bytes)
    SHAPES[shape](reporter)
    reporter.flush()
    levels = {slot: z2 for slot, (_, z2) in mock.accepted().items()}
    assert levels == {("a", 0): 0, ("a", 1): 1, ("b", 0): 1, ("b", 1): 0, ("b", 2): 1}


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        ([0, 1], {"device": ["a", "b"], "index": [0, 1]}),
        (["night", "day"], {"device": ["a", "b"], "index": [0, 1]}),
        (TEXT_TIMES[:2], {"at": TIMES[:2]}),
        (TEXT_TIMES[:2], {"index": [0, 1]}),
    ],
)
def test_a_square_frame_is_read_the_way_its_labels_run(reporter, mock, monkeypatch, rows, options):
    monkeypatch.setattr("os.urandom", bytes)
    reporter.record_many(pd.DataFrame({"a": [2, 2], "b": [0, 0]}, index=rows), **options)
    reporter.flush()
    levels = {slot: z2 for slot, (_, z2) in mock.accepted().items()}
    assert levels == {("a", 0): 1, ("a", 1): 1, ("b", 0): 0, ("b", 1): 0}


@pytest.mark.parametrize("missing", [pd.NA, np.ma.masked])
def test_one_missing_reading_is_skipped_and_counted(reporter, missing):
    assert reporter.record(missing, index=0) == (0, 0, 1)


def test_clipped_readings_are_counted(reporter):
    result = reporter.record_many([-0.1, 0, 2, np.inf, None], index=range(5))
    assert repr(pickle.loads(pickle.dumps(result))) == (
        "Recorded(recorded=4, already_spent=0, missing=1, skipped=0, clipped=2, "
        "held=0, too_sparse=0, reports=4)"
    )
    assert [reporter.record(value, index=5 + value).clipped for value in (2, 3)] == [0, 1]


def test_nothing_to_record_is_no_error(reporter):
    assert reporter.record_many([], index=[]) == reporter.record_many({}, index=0) == (0, 0, 0)
    assert reporter.record_many([None, None], index=[0, 1]) == (0, 0, 2)


def test_the_labels_of_a_series_over_time_never_become_devices(reporter, mock):
    reporter.record_many(pd.Series(1.0, index=TEXT_TIMES), at=TEXT_TIMES)
    reporter.flush()
    assert set(mock.accepted()) == {("m1", 0), ("m1", 1), ("m1", 2)}


def test_a_list_of_devices_may_be_reused_and_changed(reporter, mock):
    names = ["a", "b"]
    reporter.record_many([1, 1], device=names, index=0)
    names[0] = "c"
    reporter.record_many([1, 1], device=names, index=1)
    reporter.flush()
    assert set(mock.accepted()) == {("a", 0), ("b", 0), ("c", 1), ("b", 1)}


@pytest.mark.parametrize(
    ("field", "readings", "options"),
    [
        ("index", [1], {}),
        ("index", [1], {"index": 0, "at": ORIGIN}),
        ("index", [1], {"index": -1}),
        ("index", [1], {"index": True}),
        ("index", [1], {"index": 1.5}),
        ("index", [1], {"index": 2**70}),
        ("index", [1, 2], {"index": [0]}),
        ("index", [1, 2], {"index": [0, [1]]}),
        ("index", [1, 2], {"index": range(10**11)}),
        ("index", [1, 2], {"index": 0}),
        ("index", TABLE, {"index": [0, 1], "device": ["a", "b"]}),
        ("index", pd.Series([1.0, 2.0]), {}),
        ("at", [1], {"at": "2023-12-31T23:59:59Z"}),
        ("at", [1], {"at": "2024-10-27T02:30:00"}),
        ("at", [1], {"at": 1704067200}),
        ("at", [1], {"at": np.ma.array([ORIGIN], mask=True)}),
        ("index", [1, 2], {"index": np.ma.masked_equal([0, 9], 9)}),
        ("device", TABLE, {"index": range(3), "device": ["a", "b", "c"]}),
        ("device", TABLE, {"index": range(3)}),
        ("device", [1, 2], {"index": 0, "device": ["a", None]}),
        ("device", [1, 2], {"index": 0, "device": pd.Categorical(["a", None])}),
        ("device", [1, 2], {"index": 0, "device": ["a", "b\nc"]}),
        ("device", [1, 2], {"index": 0, "device": {"a", "b"}}),
        ("device", {1: 1.0}, {"index": 0}),
        ("device", {"a": 1.0}, {"index": 0, "device": "b"}),
        ("device", pd.DataFrame({"kWh": 1.0}, index=TIMES), {}),
        ("device", pd.Series({"kWh": 1.0}), {"index": 0}),
        ("device", FRAME, {"device": ["b", "a"]}),
        ("device", FRAME.T, {"device": ["b", "c"]}),
        ("device", FRAME[TIMES[0]], {"index": 0, "device": ["b", "a"]}),
        ("device", [1, 2], {"index": 0, "device": {"b": "y", "a": "x"}}),
        ("readings", {"a": FRAME.loc["a"], "b": FRAME.loc["b"].shift(freq="h")}, {"at": TIMES}),
        ("readings", [None, np.complex128(1j)], {"index": [0, 1]}),
        ("readings", ["1"], {"index": 0}),
        ("readings", np.ones((1, 1, 1)), {"index": 0}),
    ],
)
def test_bad_input_names_its_field_and_records_nothing(reporter, field, readings, options):
    with pytest.raises(InvalidInput) as caught:
        reporter.record_many(readings, **options)
    assert caught.value.field == field
    assert reporter.pending == 0
