"""A cycle is named when it is there, and not when weather or gaps only make it seem so."""

from functools import partial

import numpy as np
import pytest

from hushwave_server.demo.simulators import Households
from tests.support.study.cycles import (
    DAY,
    WEEK,
    autoregression,
    estimate_of,
    grid_demand,
    labels,
    named_by_run,
    shared_weather,
    sine,
    solar,
)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def gap_messages(answer):
    return [finding.message for finding in answer.findings if finding.code == "regular-gaps"]


@pytest.mark.parametrize(("days", "runs"), [(30, 20), (2, 40)])
def test_weather_that_a_fleet_shares_is_no_cycle(days, runs):
    named = named_by_run(partial(shared_weather, devices=40, days=days), runs, alpha=4)
    assert sum(map(bool, named)) <= 1


def test_short_bursts_from_many_devices_still_show_a_tone(rng):
    phases = rng.uniform(0, 2 * np.pi, (100, 1))
    answer = estimate_of(1 + 0.8 * np.sin(2 * np.pi * np.arange(64) / 8 + phases), rng, alpha=4)
    assert "short-history" in [finding.code for finding in answer.findings]
    assert labels(answer) == ["4 h"]


def test_a_daily_cycle_shows_through_shared_weather(rng):
    readings = shared_weather(rng, devices=40) + 0.2 * sine(30 * DAY, DAY)
    assert labels(estimate_of(readings, rng)) == ["24 h"]


@pytest.mark.parametrize("slots_a_half_hour", [1, 2])
def test_grid_demand_has_its_week_named_at_the_default_max_lag(rng, slots_a_half_hour):
    readings = grid_demand(rng).repeat(slots_a_half_hour)
    answer = estimate_of(readings, rng, interval_seconds=1800 // slots_a_half_hour)
    assert sorted(labels(answer)) == ["12 h", "24 h", "7 d"]


@pytest.mark.parametrize("days", [3.5, 6, 8, 9, 14, 60])
def test_drift_and_other_slow_cycles_are_not_called_a_week(rng, days):
    readings = grid_demand(rng, weekend_drop=0)
    readings += 0.25 * sine(readings.size, days * DAY)
    assert "7 d" not in labels(estimate_of(readings, rng, alpha=4))


@pytest.mark.parametrize("days", [6.5, 7.5])
def test_a_cycle_near_a_week_keeps_its_own_period(rng, days):
    readings = grid_demand(rng, weekend_drop=0)
    readings += 0.25 * sine(readings.size, days * DAY)
    peak = max(estimate_of(readings, rng, alpha=4).spectrum.peaks, key=lambda p: p.period_slots)
    assert peak.period_slots == pytest.approx(days * DAY, rel=0.02)
    assert float(peak.label.removesuffix(" d")) == pytest.approx(days, abs=0.15)


@pytest.mark.parametrize(("hours", "weather"), [(24, 0.3), (22, 0.1), (26, 0.1)])
def test_a_day_is_named_where_max_lag_holds_less_than_two(rng, hours, weather):
    readings = 1 + 0.3 * sine(50_000, 12 * hours) + weather * autoregression(rng, 0.995, 50_000)
    assert labels(estimate_of(readings, rng, interval_seconds=300)) == [f"{hours} h"]


@pytest.mark.parametrize("cutoff", [None, 200])
@pytest.mark.parametrize("slots_seen", [12, 26, 32])
def test_meters_that_are_silent_at_night_get_a_finding_and_no_cycle(rng, slots_seen, cutoff):
    answer = estimate_of(solar(rng, slots_seen), rng, cutoff=cutoff)
    (message,) = gap_messages(answer)
    assert "every 24 h" in message
    assert message in answer.reason
    assert answer.status != "ok"
    assert not labels(answer)


@pytest.mark.parametrize("slots_seen", [38, 44, 47])
def test_a_short_nightly_gap_leaves_the_day_and_adds_no_harmonics(rng, slots_seen):
    assert labels(estimate_of(solar(rng, slots_seen, devices=10), rng, alpha=8)) == ["24 h"]


def test_a_cycle_out_of_step_with_the_gaps_is_still_named(rng):
    readings = 1 + 0.5 * sine(60 * DAY, 10.6) + 0 * solar(rng)
    assert labels(estimate_of(readings, rng)) == ["5.3 h"]


def test_silent_weekends_leave_the_daily_cycle(rng):
    readings = Households(rng, 30).advance(10 * WEEK).clip(0, 2)
    readings[:, np.arange(10 * WEEK) % WEEK >= 5 * DAY] = np.nan
    answer = estimate_of(readings, rng)
    assert "every 7 d" in gap_messages(answer)[0]
    assert set(labels(answer)[:2]) == {"24 h", "12 h"}


@pytest.mark.parametrize("outage_slots", [1, 20, 150])
def test_gaps_at_random_are_no_pattern(rng, outage_slots):
    for _ in range(4):
        readings = 1 + 0.6 * sine(6000, DAY) + 0.3 * sine(6000, DAY / 2)
        readings[(rng.random(6000 // outage_slots) < 0.3).repeat(outage_slots)] = np.nan
        answer = estimate_of(readings, rng, alpha=6)
        assert not gap_messages(answer)
        assert labels(answer)[:2] == ["24 h", "12 h"]
