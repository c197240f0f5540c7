import random
from datetime import UTC, datetime, timedelta
from fractions import Fraction

import numpy as np
import pytest

from hushwave_client import errors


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


@pytest.mark.parametrize("window", [None, 10, 10**30])
def test_a_call_that_would_overspend_one_device_records_nothing(reporter_for, window):
    names = [f"d{number}" for number in range(1500)]
    reporter = reporter_for(budget=2, budget_window=window)
    reporter.record_many(np.ones(1500), device=names, index=0)
    reporter.record(1, device="d1400", index=1)
    with pytest.raises(errors.BudgetExceeded, match="d1400"):
        reporter.record_many(np.ones(1500), device=names, index=2)
    assert (reporter.spent("d0"), reporter.spent("d1400")) == (1, 2)


def test_a_window_looks_both_ways(reporter_for):
    reporter = reporter_for(budget=2, budget_window=4)
    reporter.record_many([1, 1], index=[10, 12])
    for index in (9, 11, 13):
        with pytest.raises(errors.BudgetExceeded, match="run of 4 slots"):
            reporter.record(1, index=index)
    assert reporter.record_many([1, 1], index=[8, 14]).recorded == 2


def test_readings_that_cannot_be_placed_in_time_count_in_every_window(reporter_for, mock):
    mock.add_stream("timed", interval_seconds=60)
    reporter_for().record_many([1, 1], index=[0, 5000])
    reporter = reporter_for("timed", budget=3, budget_window=10)
    assert reporter.record_many([1, 1], index=[100, 110]).recorded == 2
    with pytest.raises(errors.BudgetExceeded):
        reporter.record(1, index=111)


@pytest.mark.parametrize("seed", range(3))
def test_windows_over_streams_with_different_clocks_match_a_count_by_hand(reporter_for, mock, seed):
    chance, start, window, budget = random.Random(seed), datetime(2024, 1, 1, tzinfo=UTC), 4, "1.5"
    # α, seconds in a slot, and the origin in seconds from the start.
    clocks = {"a": ("0.3", 60, -4090 * 60), "b": ("0.5", 90, -15.5), "c": ("0.1", 600, 0)}
    reporters, spent, outcomes = {}, set(), set()
    for name, (alpha, interval, origin) in clocks.items():
        origin = (start + timedelta(seconds=origin)).isoformat()
        mock.add_stream(name, alpha=float(alpha), interval_seconds=interval, origin=origin)
        reporters[name] = reporter_for(name, budget=float(budget), budget_window=window)

    def span(name, first, count=1):
        _, interval, origin = clocks[name]
        return origin + first * interval, origin + (first + count) * interval

    def load(readings, device, begin, end):
        return sum(
            Fraction(clocks[name][0])
            for name, whose, index in readings
            if whose == device and span(name, index)[0] < end and span(name, index)[1] > begin
        )

    for _ in range(80):
        name = chance.choice("aabbc")
        _, interval, origin = clocks[name]
        slots = {
            (chance.choice("xy"), int((chance.randrange(3000) - origin) // interval)) for _ in "12"
        }
        new = {(name, *slot) for slot in slots} - spent
        fits = all(
            load(spent | new, device, *span(name, first, window)) <= Fraction(budget)
            for _, device, index in new
            for first in range(index - window + 1, index + 1)
        )
        devices, indices = [each[1] for each in new], [each[2] for each in new]
        try:
            reporters[name].record_many([1] * len(new), device=devices, index=indices)
        except errors.BudgetExceeded:
            assert not fits
        else:
            assert fits
            spent |= new
        outcomes.add(fits)
    assert outcomes == {True, False}
