"""A reporter on a `sketch` stream: which epochs it holds, reports and drops."""

import copy
import pickle
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

from hushwave_client import MEMORY, InvalidInput, errors
from hushwave_client.reporter.privacy import epoch_recorder
from hushwave_shared import limits
from hushwave_shared.errors import LimitExceeded
from hushwave_shared.kernels.sketch import SketchMechanism
from tests.reporter.mock import sketch

EPOCH = 8
NAN = float("nan")


@pytest.fixture(autouse=True)
def homes(mock):
    mock.add_stream("homes", alpha=2.0, kernel=sketch(EPOCH), interval_seconds=3600)


@pytest.fixture
def drawn(monkeypatch):
    """The rows that reach the kernel."""
    rows, draw = [], SketchMechanism.draw

    def watched(self, readings, random_bytes):
        assert self.is_reportable(readings).all()
        rows.extend(np.nan_to_num(readings, nan=-1).tolist())
        return draw(self, readings, random_bytes)

    monkeypatch.setattr(SketchMechanism, "draw", watched)
    return rows


def counts(result):
    return {name: count for name, count in result.as_dict().items() if count}


def test_an_epoch_is_held_until_its_last_slot_and_then_reported_once(reporter_for, mock, drawn):
    with reporter_for() as reporter:
        for index in range(8, 15):
            assert counts(reporter.record(index / 8, index=index)) == {"held": 1}
        assert (reporter.held, reporter.pending, reporter.spent()) == (7, 0, 0)
        assert counts(reporter.record(9, index=15)) == {"recorded": 8, "reports": 1, "clipped": 1}
        assert counts(reporter.record(1, index=12)) == {"already_spent": 1}
        assert (reporter.held, reporter.spent()) == (0, 2)
    assert drawn == [[*(index / 8 for index in range(8, 15)), 9]]
    assert list(mock.accepted()) == [("m1", 1)]


class Model:
    """The rules of docs/reporter.md, one epoch at a time."""

    def __init__(self):
        self.open, self.spent, self.drawn = {}, set(), []

    def record(self, cells):
        present = [(device, index) for device, index, value in cells if not np.isnan(value)]
        held = {(d, e * EPOCH + place) for (d, e), row in self.open.items() for place in row}
        if len(set(present) - held) < len(present):
            return None
        result, latest = Counter(missing=len(cells) - len(present)), {}
        for device, index, value in cells:
            latest[device] = max(index, latest.get(device, 0))
            if not np.isnan(value):
                self.open.setdefault((device, index // EPOCH), {})[index % EPOCH] = value
        for key, row in list(self.open.items()):
            if key in self.spent:
                result["already_spent"] += len(row)
            elif latest.get(key[0], 0) < (key[1] + 1) * EPOCH - 1:
                result["held"] += sum((device, index // EPOCH) == key for device, index in present)
                continue
            elif 2 * len(row) < EPOCH:
                result["too_sparse"] += len(row)
            else:
                result.update(recorded=len(row), reports=1)
                self.spent.add(key)
                self.drawn.append([row.get(place, -1) for place in range(EPOCH)])
            del self.open[key]
        return +result


@pytest.mark.parametrize("at_once", [5, 2**16])
def test_any_mix_of_calls_in_any_order_follows_the_rules(
    reporter_for, mock, drawn, monkeypatch, at_once
):
    monkeypatch.setattr(epoch_recorder, "_READINGS_AT_ONCE", at_once)
    random, model, seen = np.random.default_rng(at_once), Model(), Counter()
    reporter = reporter_for(state=MEMORY)
    for step in range(600):
        rows, columns = random.integers(1, 5), random.integers(1, 8)
        devices = random.choice(list("abcdef"), rows, replace=step % 9 == 0)
        indices = step + random.choice([0, 0, 0, 0, 8, 30]) + random.permutation(10)[:columns]
        values = random.integers(0, 2**12, (rows, columns)) / 2**11
        values[random.random(values.shape) < 0.15] = NAN
        cells = [(devices[r], int(indices[c]), values[r, c]) for r, c in np.ndindex(values.shape)]
        form = random.choice(["table", "column", "one", "one"])
        cells = cells[:1] if form == "one" else [cells[n] for n in random.permutation(len(cells))]
        device, index, value = zip(*cells, strict=True)
        result, before = None, len(drawn)
        with suppress(errors.DuplicateReading):
            if form == "table":
                result = counts(reporter.record_many(values, device=devices, index=indices))
            elif form == "column":
                result = counts(reporter.record_many(value, device=device, index=index))
            else:
                result = counts(reporter.record(value[0], device=device[0], index=index[0]))
        if result is None:  # A call that raises stores no draw, so nobody has seen one.
            del drawn[before:]
        assert result == model.record(cells)
        assert reporter.held == sum(map(len, model.open.values()))
        seen.update(list(result or ["duplicate"]))
    reporter.close()
    assert sorted(drawn) == sorted(model.drawn)
    assert set(mock.accepted()) == model.spent
    assert min(seen[each] for each in ("reports", "too_sparse", "already_spent", "duplicate")) > 9


def test_steps_tables_and_frames_give_the_kernel_the_same_rows(reporter_for, drawn):
    table = np.arange(48, dtype=np.float32).reshape(3, 16) / 32
    names = ["c", "a", "b"]
    times = pd.date_range("1970-01-01", periods=16, freq="h", tz="UTC")
    for calls in (
        [{"readings": table, "device": names, "index": range(16)}],
        [{"readings": pd.DataFrame(table.T, times, names)}],
        [{"readings": dict(zip(names, table[:, n], strict=True)), "index": n} for n in range(16)],
    ):
        with reporter_for(state=MEMORY) as reporter:
            assert sum(reporter.record_many(**call).reports for call in calls) == 6
            assert reporter.record_many([], index=[]) == (0, 0, 0)
            assert reporter.record_many(table[:, :0], device=names, index=[]) == (0, 0, 0)
        assert sorted(drawn) == table.reshape(-1, EPOCH).tolist()
        drawn.clear()


def test_a_reading_dated_far_ahead_does_not_silence_the_device(reporter_for):
    reporter = reporter_for()
    reporter.record(0.4, index=10**9)
    assert sum(reporter.record(0.4, index=index).reports for index in range(16)) == 2


def test_close_says_what_went_unreported_and_a_later_run_completes_it(reporter_for, mock, caplog):
    with reporter_for() as reporter:
        reporter.record_many(np.ones(8), index=range(8))
        reporter.record_many(np.ones(10), index=[6, 7, 8, 9, 10, 16, 17, 18, 19, 20])
    assert "5 in epochs still open" in caplog.text
    assert "3 in epochs that closed with under half" in caplog.text
    assert "2 in epochs already spent" in caplog.text
    assert reporter.held == 0
    with pytest.raises(errors.StateError, match="closed"):
        reporter.record(1, index=21)
    with reporter_for() as reporter:
        assert reporter.record_many(np.ones(24), index=range(24)) == (16, 8, 0)
    assert sorted(mock.accepted()) == [("m1", 0), ("m1", 1), ("m1", 2)]


def test_no_value_decides_what_is_held_or_sent(reporter_for, mock):
    stories = []
    for values in ([0.5], [0], [np.inf, -np.inf, 1e308, 5e-324], [1e-200, 1e39]):
        with reporter_for(state=MEMORY) as reporter, np.errstate(all="raise"):
            table = np.resize(values, (40, 13))
            names = [f"m{number}" for number in range(40)]
            results = [reporter.record_many(table, device=names, index=range(13))]
            results += [reporter.record(values[0], index=index) for index in (13, 14, 15)]
        stories.append([counts(each) | {"clipped": 0} for each in results])
        stories[-1].append(sorted(mock.accepted()))
        mock.requests.clear()
    assert stories == [stories[0]] * 4


@pytest.mark.parametrize("held", range(EPOCH))
def test_a_constant_epoch_stays_constant_however_its_calls_are_cut(reporter_for, drawn, held):
    reporter = reporter_for()
    for part in (range(held), range(held, EPOCH)):
        reporter.record_many([0.1] * len(part), index=part)
    assert drawn == [[float(np.float32(0.1))] * EPOCH]


def test_a_narrow_range_far_from_zero_keeps_its_digits(reporter_for, mock, drawn):
    mock.add_stream("fine", kernel=sketch(4) | {"low": 1e9, "high": 1e9 + 1})
    values = [1e9 + share for share in (0.1, 0.2, 0.7, 0.4)]
    reporter = reporter_for("fine")
    for index, value in enumerate(values):
        reporter.record(value, index=index)
    assert drawn == [values]


def test_a_call_that_fails_leaves_the_open_epochs_as_they_were(reporter_for, mock, drawn):
    reporter = reporter_for(outbox_limit=1)
    reporter.record_many(np.ones((2, 7)), device=["a", "b"], index=range(7))
    with pytest.raises(errors.OutboxFull, match="2 more"):
        reporter.record_many({"a": 2, "b": 2, "c": 2}, index=8)
    assert (reporter.held, reporter.spent("a")) == (14, 0)
    assert reporter.record(0.5, index=7, device="b").recorded == 8
    assert drawn[-1] == [1] * 7 + [0.5]


def test_a_call_can_wait_for_room_for_all_the_epochs_that_it_closes(reporter_for):
    reporter = reporter_for(outbox_limit=1, wait_for_room=True)
    for first in (16, 8, 0):
        reporter.record_many(np.ones(4), index=range(first, first + 4))
    reporter.record_many(np.ones(8), index=range(8), device="other")
    assert reporter.record(1, index=24).reports == 3


def test_open_epochs_are_bounded_and_closed_ones_make_room(reporter_for, monkeypatch):
    monkeypatch.setattr(limits, "MAX_HELD_BYTES", 3 * (4 * EPOCH + 32))
    reporter = reporter_for()
    for index in range(0, 40, 4):
        reporter.record_many(dict.fromkeys("abc", 1), index=index)
    with pytest.raises(LimitExceeded, match="at most 3 open epochs"):
        reporter.record(1, index=0, device="d")
    assert reporter.record_many(np.ones((4, 8)), device=list("defg"), index=range(8)).reports == 4
    assert reporter.held == 6


def test_two_reporters_on_one_state_report_an_epoch_once(reporter_for, mock):
    first, second = reporter_for(), reporter_for()
    for reporter in (first, second):
        reporter.record_many(np.ones(7), index=range(7))
    assert counts(first.record(1, index=7)) == {"recorded": 8, "reports": 1}
    assert counts(second.record(1, index=8)) == {"already_spent": 7, "held": 1}
    first.flush()
    assert (list(mock.accepted()), second.spent()) == ([("m1", 0)], 2)


def test_threads_keep_each_device_s_readings_apart(reporter_for, drawn):
    reporter = reporter_for(state=MEMORY)

    def meter(number):
        for index in range(10 * EPOCH):
            reporter.record(float(number), index=index, device=f"m{number}")

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(meter, range(12)))
    assert sorted(drawn) == [[number] * EPOCH for number in range(12) for _ in range(10)]


def test_a_forked_child_leaves_the_open_epochs_to_its_parent(run_program, mock):
    run_program("""
        with make(state=hushwave_client.MEMORY) as reporter:
            reporter.record_many([1] * 7, index=range(7))
            if not os.fork():
                reporter.record_many([1] * 8, index=range(8), device="child")
                os._exit(reporter.record(1, index=7).too_sparse != 1)
            assert os.wait()[1] == 0
            assert reporter.record(1, index=7).recorded == 8
    """)
    assert sorted(mock.accepted()) == [("child", 0), ("m1", 0)]


def test_a_pool_s_workers_deliver_the_epochs_that_they_close(run_program, mock):
    run_program("""
        import multiprocessing
        reporter = functools.cache(make)

        def meter(name):
            for index in range(12):
                reporter().record(1, index=index, device=name)

        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(meter, "abc")
    """)
    assert sorted(mock.accepted()) == [("a", 0), ("b", 0), ("c", 0)]


def test_a_crash_keeps_closed_epochs_and_leaves_open_ones_free(run_program, reporter_for, mock):
    run_program("make().record_many([1] * 13, index=range(13)); os._exit(9)", status=9)
    with reporter_for() as reporter:
        assert reporter.record_many(np.ones(16), index=range(16)) == (8, 8, 0)
    assert sorted(mock.accepted()) == [("m1", 0), ("m1", 1)]


def test_held_readings_cannot_be_pickled_or_copied(reporter_for):
    reporter = reporter_for()
    reporter.record(0.4, index=0)
    for each in (reporter, reporter._recorder, reporter.record):
        with pytest.raises(TypeError, match="cannot be copied or pickled"):
            pickle.dumps(each)
    with pytest.raises(TypeError, match="cannot be copied or pickled"):
        copy.deepcopy(reporter)


@pytest.mark.parametrize(
    ("lie", "refusal"),
    [
        ({"kernel": sketch(4)}, errors.AlphaTooHigh),
        ({"kernel": sketch(2000), "interval_seconds": 1}, errors.AlphaTooHigh),
        ({"kernel": {"name": "range", "low": 0, "high": 2}}, errors.AlphaTooHigh),
        ({"interval_seconds": None}, InvalidInput),
    ],
)
def test_a_device_can_insist_on_the_length_of_an_epoch(reporter_for, mock, lie, refusal):
    reporter_for(min_epoch="8h").close()
    mock.streams["other"] = mock.streams["homes"] | lie | {"name": "other"}
    with pytest.raises(refusal, match="min_epoch"):
        reporter_for("other", min_epoch="8h")
    mock.go_down()
    with pytest.raises(errors.AlphaTooHigh, match=r"α = 2 for an epoch of 8 h; 2,190 a year.*9 h"):
        reporter_for(min_epoch="9h")


def test_a_stream_that_comes_back_with_a_shorter_epoch_is_refused(reporter_for, mock):
    reporter_for().close()
    mock.streams["homes"]["kernel"] = sketch(4)
    with pytest.raises(errors.StreamChanged, match="kernel"):
        reporter_for()


def test_a_lifetime_budget_is_charged_once_for_an_epoch_beside_other_streams(reporter_for, mock):
    mock.add_stream("plain")
    reporter_for("plain").record(1, index=0)
    reporter = reporter_for(budget=5)
    assert reporter.record_many(np.ones(20), index=range(20)).reports == 2
    with pytest.raises(errors.BudgetExceeded, match=r"7\.0"):
        reporter.record(1, index=23)
    assert (reporter.spent(), reporter.held) == (5, 4)


@pytest.mark.parametrize(
    ("epoch", "interval", "hours", "budget", "share"),
    [(8, 3600, 8, 4, 1), (8, 3600, 4, 2, 1 / 2), (8, 3600, 25, 4, 1 / 2), (4, 60, 1, 8, 1 / 4)],
)
def test_a_window_counts_every_epoch_that_it_touches(
    reporter_for, mock, epoch, interval, hours, budget, share
):
    mock.add_stream("homes", alpha=2.0, kernel=sketch(epoch), interval_seconds=interval)
    with reporter_for(budget=budget, budget_window=f"{hours}h") as reporter:
        result = reporter.record_many(np.ones(400 * epoch), index=range(400 * epoch))
    assert result.recorded + result.skipped == 400 * epoch
    assert result.reports == pytest.approx(400 * share, rel=0.07)
    window, numbers = hours * 3600 // interval, np.array([index for _, index in mock.accepted()])
    starts = np.arange(400 * epoch)[:, None]
    touched = (starts // epoch <= numbers) & (numbers <= (starts + window - 1) // epoch)
    assert 2 * touched.sum(axis=1).max() == budget


def test_a_stream_of_readings_leaves_a_sketch_its_share_of_a_window(reporter_for, mock):
    mock.add_stream("plain", interval_seconds=1800)
    both = [reporter_for(name, budget=10, budget_window="8h") for name in ("homes", "plain")]
    for hour in range(20 * EPOCH):
        both[1].record_many([1, 1], index=[2 * hour, 2 * hour + 1])
        both[0].record(1, index=hour)
    for reporter in both:
        reporter.close()
    sent = {
        name: np.array([i for p in mock.posts if p.stream == name for (_, i), _ in p.reports()])
        for name in ("homes", "plain")
    }
    epochs, slots = (np.unique(each) for each in sent.values())
    assert epochs.size == 20
    assert slots.size > 70
    for start in range(40 * EPOCH):
        touched = (start // 16 <= epochs) & (epochs <= (start + 15) // 16)
        assert 2 * touched.sum() + ((start <= slots) & (slots < start + 16)).sum() <= 10
