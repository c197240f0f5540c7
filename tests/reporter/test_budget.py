import random
import shutil
from datetime import UTC, datetime, timedelta
from fractions import Fraction

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from hushwave_client import MEMORY, InvalidInput, errors


def test_a_budget_is_counted_exactly_and_across_restarts(reporter_for, mock):
    mock.add_stream("homes", alpha=0.1)
    for index in range(3):
        with reporter_for(budget=0.3) as reporter:
            assert reporter.record(1, index=index).recorded
    with reporter_for(budget=0.3) as reporter:
        assert reporter.spent() == 0.3
        with pytest.raises(errors.BudgetExceeded, match=r"'m1'.*0\.4.*0\.3"):
            reporter.record(1, index=3)
        assert reporter.record(1, index=2).already_spent
        assert reporter.record(None, index=3).missing
        assert reporter.record(1, index=3, device="m2").recorded
        assert (reporter.spent(), reporter.spent("m2"), reporter.spent("new")) == (0.3, 0.1, 0)


def test_a_budget_covers_every_stream_and_what_was_spent_without_one(reporter_for, mock):
    mock.add_stream("gas", alpha=0.1 + 0.2)
    reporter_for("gas").record_many(np.ones(999), index=range(999))
    reporter_for("gas").record(1, index=999)
    with pytest.raises(errors.BudgetExceeded):
        reporter_for(budget=301).record(1, index=0)
    assert reporter_for(budget=301.0000001).record(1, index=0).recorded


def test_a_call_that_would_overspend_one_device_records_nothing(reporter_for):
    names = [f"d{number}" for number in range(1500)]
    reporter = reporter_for(budget=2)
    reporter.record_many(np.ones(1500), device=names, index=0)
    reporter.record(1, device="d1400", index=1)
    with pytest.raises(errors.BudgetExceeded, match="d1400"):
        reporter.record_many(np.ones(1500), device=names, index=2)
    assert (reporter.spent("d0"), reporter.spent("d1400")) == (1, 2)


def reported(mock, devices, slots):
    """Devices by slots, with 1 where a report came. The devices are named by their numbers."""
    table = np.zeros((devices, slots), dtype=int)
    for device, index in mock.accepted():
        table[int(device), index] = 1
    return table


def most_in_a_window(table, window):
    return sliding_window_view(table, window, axis=-1).sum(axis=-1).max()


@pytest.mark.parametrize("budget", [1, 7, 24, 40])
def test_a_window_budget_gives_every_slot_the_same_chance(reporter_for, mock, monkeypatch, budget):
    monkeypatch.setattr("secrets.randbits", lambda bits: 1)
    mock.add_stream("homes", interval_seconds=1800)
    names, readings = [str(number) for number in range(1100)], np.ones((1100, 98))
    with reporter_for(state=MEMORY, budget=budget, budget_window="24h") as reporter:
        result = reporter.record_many(readings, device=names, index=range(98))
    assert (result.recorded, result.skipped) == (1100 * 2 * budget, 1100 * (98 - 2 * budget))
    table, chance = reported(mock, 1100, 98), budget / 49
    assert most_in_a_window(table, 48) == budget
    assert np.abs(table.mean(axis=0) - chance).max() < 4 * np.sqrt(chance * (1 - chance) / 1100)


def test_one_device_comes_to_report_at_every_time_of_day_alike(reporter_for, mock):
    mock.add_stream("homes", interval_seconds=1800)
    with reporter_for(device="0", budget=4, budget_window=timedelta(days=1)) as reporter:
        reporter.record_many(np.ones(49 * 48), index=range(49 * 48))
    assert set(reported(mock, 1, 49 * 48).reshape(49, 48).sum(axis=0)) == {4}


def test_the_choice_of_slots_depends_on_neither_readings_nor_calls_nor_runs(
    reporter_for, mock, state
):
    options = {"budget": 3, "budget_window": 10}
    reporter_for(**options).close()
    twin = shutil.copy(state, state.with_name("twin"))
    readings = np.random.default_rng(0).normal(size=100)
    with reporter_for(**options) as reporter:
        chosen = [i for i in range(100)[::-1] if reporter.record(readings[i], index=i).recorded]
    with reporter_for(**options) as reporter:
        again = reporter.record_many(-readings, index=range(100))
        assert (again, again.skipped) == ((0, len(chosen), 0), 100 - len(chosen))
    mock.requests.clear()
    with reporter_for(state=twin, **options) as reporter:
        reporter.record_many(np.zeros(100), index=range(100))
    assert {index for _, index in mock.accepted()} == set(chosen)


@pytest.mark.parametrize("interval", [1, 7, 1800])
def test_the_length_of_a_slot_does_not_void_a_window(reporter_for, mock, interval):
    mock.add_stream("homes", interval_seconds=interval)
    seconds = np.arange(0, 3 * 7200, interval)
    with reporter_for(device="0", budget=2, budget_window=np.timedelta64(2, "h")) as reporter:
        reporter.record_many(np.ones(seconds.size), index=seconds // interval)
    starts = np.array(sorted(index * interval for _, index in mock.accepted()))
    assert starts.size >= 4
    assert (starts[2:] - starts[:-2]).min() >= 7200


def test_a_window_is_a_duration_exactly_if_the_stream_is_timed(reporter_for, mock):
    mock.add_stream("timed", interval_seconds=1800)
    for slots in (48, "48"):
        with pytest.raises(InvalidInput, match=r'budget_window.*duration.*"1d"'):
            reporter_for("timed", budget=24, budget_window=slots)
    with pytest.raises(InvalidInput, match="no clock"):
        reporter_for(budget=24, budget_window="24h")


@pytest.mark.parametrize(("window", "recorded"), [(1, 100), (2, 100), (10**30, 0)])
def test_the_shortest_and_longest_windows(reporter_for, window, recorded):
    reporter = reporter_for(budget=2, budget_window=window)
    assert reporter.record_many(np.ones(100), index=range(100)).recorded == recorded


def test_a_window_too_poor_for_one_reading_raises(reporter_for):
    with pytest.raises(errors.BudgetExceeded, match="α = 1 for a reading"):
        reporter_for(budget=0.5, budget_window=10).record(1, index=0)


def test_a_window_looks_both_ways_at_what_was_spent_without_it(reporter_for):
    reporter_for().record_many([1, 1, 1], index=[10, 11, 12])
    reporter = reporter_for(budget=3, budget_window=4)
    assert reporter.record_many([1, 1], index=[9, 13]).skipped == 2


def test_two_streams_take_equal_turns_all_day(reporter_for, mock):
    names = [str(number) for number in range(200)]
    for name in ("homes", "gas"):
        mock.add_stream(name, interval_seconds=3600)
    reporters = [reporter_for(name, budget=12, budget_window="1d") for name in ("homes", "gas")]
    shares = np.array(
        [
            [to.record_many(np.ones(200), device=names, index=i).recorded / 200 for to in reporters]
            for i in range(72)
        ]
    )
    assert np.abs(shares[48:].reshape(4, 6, 2).mean(axis=1) - 0.245).max() < 0.07


def test_a_stream_that_always_comes_second_is_not_starved(reporter_for, mock):
    names = [str(number) for number in range(100)]
    for name in ("homes", "gas"):
        mock.add_stream(name, interval_seconds=1800)
    reporters = [reporter_for(name, budget=24, budget_window="24h") for name in ("homes", "gas")]

    def reports_a_device(reporter, day):
        slots = range(48 * day, 48 * day + 48)
        return reporter.record_many(np.ones((100, 48)), device=names, index=slots).recorded / 100

    days = [[reports_a_device(reporter, day) for reporter in reporters] for day in range(4)]
    assert days[-1] == pytest.approx([11.75, 11.75], abs=0.5)
    # The turns of a stream that has stopped go back to the other.
    assert [reports_a_device(reporters[0], day) for day in (4, 5, 6)][-1] > 23


def test_readings_that_cannot_be_placed_in_time_count_in_every_window(reporter_for, mock):
    mock.add_stream("timed", interval_seconds=60)
    reporter_for().record_many([1, 1], index=[0, 5000])
    reporter = reporter_for("timed", budget=3, budget_window="2m")
    assert [reporter.record(1, index=i).recorded for i in (100, 101, 102)] == [1, 0, 1]


@pytest.mark.parametrize("seed", range(3))
def test_no_span_of_time_is_overspent_by_streams_with_different_clocks(reporter_for, mock, seed):
    chance, start, span, budget = random.Random(seed), datetime(2024, 1, 1, tzinfo=UTC), 250, "1.5"
    # α, seconds in a slot, and the origin in seconds from the start.
    clocks = {"a": ("0.3", 60, -4090 * 60), "b": ("0.5", 90, -15.5), "c": ("0.1", 600, 0)}
    reporters = {}
    for name, (alpha, interval, origin) in clocks.items():
        origin = (start + timedelta(seconds=origin)).isoformat()
        mock.add_stream(name, alpha=float(alpha), interval_seconds=interval, origin=origin)
        reporters[name] = reporter_for(name, budget=float(budget), budget_window=f"{span}s")
    offers = [
        (name, first + int(-origin // interval))
        for name, (_, interval, origin) in clocks.items()
        for first in range(0, 6000 // interval, 2)
    ]
    chance.shuffle(offers)
    for name, first in offers:
        reporters[name].record_many(np.ones((2, 2)), device=["x", "y"], index=[first, first + 1])
    for reporter in reporters.values():
        reporter.flush()
    spent = {
        (device, clocks[post.stream][2] + index * clocks[post.stream][1], clocks[post.stream][0])
        for post in mock.posts
        for (device, index), _ in post.reports()
    }
    loads = [
        sum(Fraction(alpha) for who, at, alpha in spent if who == device and 0 <= at - begin < span)
        for device, begin, _ in spent
    ]
    assert 1 < max(loads) <= Fraction(budget)
