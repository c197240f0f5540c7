"""Without the export grant, no answer is narrowed to a few devices of a fleet."""

import numpy as np
import pytest

from hushwave_server import estimation
from hushwave_server.estimation.binned.few_devices import FewDevices
from hushwave_server.estimation.dependence.few_devices import without_lags_of_few_devices
from hushwave_server.estimation.dependence.statistics import Statistics
from hushwave_server.reports.source import ArrayReports
from hushwave_shared.queries import SeriesOptions
from tests.api.calls import (
    CLOCK,
    assert_problem,
    filled_stream,
    holder_of,
    label,
    path,
    send,
    sketched_stream,
)
from tests.support.reports import KERNELS, fleet_reports, joined, make_load_stream

QUESTIONS = ("/estimate?", "/profile?", "/series?", "/tests/lag?lag=1&", "/tests/independence?")


@pytest.fixture(scope="module")
def reader(server):
    return holder_of(server, role="read")


@pytest.fixture(scope="module")
def fleet(server):
    """One home reports from slot 0, eight more from 500, a tenth from 600, and 30 from 700."""
    stream = server.create_stream(alpha=4.0, kernel=KERNELS["range"], max_lag=8, **CLOCK)
    columns = fleet_reports(stream, 30, 1000)
    number = np.array([int(name.split("-")[1]) for name in columns.device])
    first = np.select([number < 1, number < 9, number < 10], [0, 500, 600], 700)
    send(server, stream, columns.take(columns.index >= first))
    labels = {
        f"meter-{n}": {"feeder": "abc"[n // 10], "odd": str(n % 2), "pump": str(n < 9)}
        for n in range(30)
    }
    label(server, stream, labels | {f"silent-{n}": {"feeder": "d"} for n in range(9)})
    label(server, stream, {"meter-29": {"feeder": "d"}})
    return stream


@pytest.mark.parametrize(
    ("selection", "field"),
    [
        ("to=500", "to"),
        ("from=500&to=600", "from"),
        ("to=601&where=odd:0", "where"),
        ("where=pump:True", "where"),
        ("where=feeder:a&where=odd:1", "where"),
        ("where=feeder:d", "where"),
    ],
)
def test_few_devices_need_the_grant_even_for_a_cached_answer(
    server, fleet, reader, selection, field
):
    exporter = holder_of(server, role="read", export=True)
    for question in QUESTIONS:
        target = path(fleet, question + selection)
        known = {"If-None-Match": server.http.get(target, headers=exporter).headers["etag"]}
        for headers in (reader, reader | known):
            assert_problem(server.http.get(target, headers=headers), 403, "forbidden", field)


@pytest.mark.parametrize(
    "selection", ["", "from=600&to=700", "where=feeder:b", "where=odd:1", "from=5000"]
)
def test_ten_devices_or_none_are_answered_as_for_anyone(server, fleet, reader, selection):
    for question in set(QUESTIONS) - {"/series?"}:
        target = path(fleet, question + selection)
        assert server.http.get(target, headers=reader).json() == server.http.get(target).json()


def test_each_side_of_a_comparison_needs_its_ten_devices(server, fleet, reader):
    def compare(selections):
        return server.http.get(path(fleet, f"/compare?{selections}"), headers=reader)

    assert compare("where=feeder:b&other_where=feeder:a").status_code == 200
    for selections, field in [
        ("where=pump:True&other_where=feeder:b", "where"),
        ("where=feeder:b&other_where=feeder:a&other_where=odd:1", "other_where"),
        ("from=700&other_to=500", "other_to"),
        ("where=feeder:b&other_device=meter-0", "other_device"),
    ]:
        assert_problem(compare(selections), 403, "forbidden", field)


def test_a_lone_home_s_window_cannot_be_stretched_to_pass(server, reader):
    stream, _ = filled_stream(server, 1, 500)
    send(server, stream, fleet_reports(stream, 20, 100, first=500))
    response = server.http.get(path(stream, "/estimate?to=501"), headers=reader)
    assert_problem(response, 403, "forbidden", "to")
    assert "one device's" in response.text


@pytest.mark.parametrize(("every", "shown_lags"), [(4, [0, 4, 8]), (9, [0])])
def test_the_lags_at_which_one_home_alone_has_pairs_are_left_out(server, reader, every, shown_lags):
    stream = server.create_stream(alpha=4.0, kernel=KERNELS["range"], max_lag=8)
    columns = fleet_reports(stream, 12, 3000)
    send(server, stream, columns.take((columns.index % every == 0) | (columns.device == "meter-0")))

    def ask(question, headers=reader):
        return server.http.get(path(stream, question), headers=headers).json()

    whole, shown = ask("/estimate", {}), ask("/estimate")
    assert None not in whole["autocorrelation"]["value"]
    assert f"{9 - len(shown_lags)} of the lags are left out" in shown["reason"]
    assert ask("/tests/lag?lag=1")["estimate"] is None
    assert ask("/tests/independence?max_lag=3")["p_value"] is None
    if shown_lags == [0]:
        assert shown["autocorrelation"] is shown["autocovariance"] is shown["spectrum"] is None
    else:
        for name in ("autocorrelation", "autocovariance"):
            values = enumerate(whole[name]["value"])
            assert shown[name]["value"] == [each if h in shown_lags else None for h, each in values]


@pytest.mark.parametrize("max_lag", [40, 600])
def test_the_withheld_lags_are_those_that_a_count_by_hand_finds(max_lag):
    rng = np.random.default_rng(0)
    lengths = (rng.random((300, 1)) ** 20 * 1.5 * max_lag).astype(int)
    since_start = np.arange(5000) - rng.integers(0, 3000, (300, 1))
    is_present = (since_start >= 0) & (since_start <= lengths) & (rng.random((300, 5000)) < 0.8)
    device, index = is_present.nonzero()
    stream, ones = make_load_stream(max_lag=max_lag), np.ones_like(index)
    reports = ArrayReports(stream, ones, ones, index, device.astype(str).astype(object))
    reports.least_devices = 20
    by_hand = np.array(
        [(is_present[:, h:] & is_present[:, : 5000 - h]).sum(axis=1) for h in range(max_lag + 1)]
    )
    pairs = by_hand.sum(axis=1)
    is_shown = ((by_hand > 0).sum(axis=1) >= 20) & (2 * by_hand.max(axis=1) <= pairs)
    assert 1 < is_shown.sum() < max_lag
    shown = without_lags_of_few_devices(reports, Statistics(pairs, 300))
    assert shown.pairs.tolist() == (pairs * is_shown).tolist()


def test_a_small_stream_is_no_fleet(server, reader):
    stream, _ = filled_stream(server, 9, 100, **CLOCK)
    label(server, stream, {"meter-0": {"room": "hall"}})
    for rest in ("/estimate?to=50", "/profile?to=99", "/estimate?where=room:hall", "/labels"):
        response = server.http.get(path(stream, rest), headers=reader)
        assert response.status_code == 200
        assert response.json() == server.http.get(path(stream, rest)).json()


@pytest.mark.parametrize("reporting", [0, 12])
def test_a_rare_value_is_neither_listed_nor_guessed(server, reader, reporting):
    stream = filled_stream(server, reporting, 10)[0] if reporting else server.create_stream()
    streets = {f"meter-{n}": {"street": "High St" if n else "Lone Farm"} for n in range(12)}
    label(server, stream, streets)
    listing = server.http.get(path(stream, "/labels"), headers=reader).json()
    assert listing == {"labels": {"street": {"High St": 11}}, "unlisted": {"street": 1}}
    right, wrong = (
        server.http.get(path(stream, f"/estimate?where=street:{guess}"), headers=reader)
        for guess in ("Lone Farm", "Elm St")
    )
    assert_problem(right, 403, "forbidden", "where")
    assert right.text == wrong.text and "High St" in right.text and "Lone" not in right.text


def test_a_profile_leaves_out_the_bins_in_which_one_home_alone_reported(server, reader):
    stream = server.create_stream(alpha=4.0, kernel=KERNELS["range"], **CLOCK)
    columns = fleet_reports(stream, 12, 48 * 100)
    send(server, stream, columns.take((columns.index % 48 >= 6) | (columns.device == "meter-0")))
    whole = server.http.get(path(stream, "/profile"))
    known = {"If-None-Match": whole.headers["etag"]}
    shown = server.http.get(path(stream, "/profile"), headers=reader | known).json()
    assert None not in whole.json()["mean"]["value"]
    assert shown["mean"]["value"] == [None] * 6 + whole.json()["mean"]["value"][6:]
    assert shown["mean"]["reports"][:7] == [0] * 6 + [1200]
    assert shown["status"] == "partial" and "6 of the 48 bins" in shown["reason"]
    for rest, field in [
        ("/profile?hours=0-3", "hours"),
        ("/series?hours=1-2", "hours"),
        ("/compare?hours=12-15&other_hours=0-3", "other_hours"),
    ]:
        assert server.http.get(path(stream, rest)).status_code == 200
        assert_problem(server.http.get(path(stream, rest), headers=reader), 403, "forbidden", field)


def test_a_series_leaves_out_the_steps_of_a_few_homes():
    stream = make_load_stream(-3, 3)
    parts = [
        fleet_reports(stream, 1, 48),
        fleet_reports(stream, 9, 48, first=48),
        fleet_reports(stream, 10, 48, first=96),
        # Never ten in a slot, but many in the day.
        fleet_reports(stream, 40, 48, first=144, present=0.05),
        # Ten in the last slot, and one home for the rest of the day.
        fleet_reports(stream, 1, 47, first=192),
        fleet_reports(stream, 10, 1, first=239),
    ]
    device, index, z1, z2 = joined(parts)
    reports = ArrayReports(stream, z1, z2, index, device)
    whole = estimation.series(reports, SeriesOptions(step="day"))
    reports.least_devices = 10
    shown = estimation.series(reports, SeriesOptions(step="day"))
    assert shown.index.tolist() == [96, 144] and "3 of the 5 steps" in shown.reason
    assert shown.mean.value == pytest.approx(whole.mean.value[2:4])


def test_a_sketch_s_steps_count_only_the_devices_that_answered_with_a_reading(server, reader):
    stream, _ = sketched_stream(server, devices=100, epochs=4)
    for step in ("day", "hour"):
        target = path(stream, f"/series?step={step}")
        whole, shown = (server.http.get(target, headers=each).json() for each in ({}, reader))
        # An epoch is two days, so each report of a step is of another device.
        counts = dict(zip(whole["index"], whole["reports"], strict=True))
        assert shown["index"] == [index for index, count in counts.items() if count >= 10]
        assert bool(shown["index"]) == (step == "day")


@pytest.mark.parametrize("keys_of", [lambda slots: slots // 40, lambda slots: slots % 700])
def test_the_withheld_bins_are_those_that_a_count_by_hand_finds(keys_of):
    rng = np.random.default_rng(0)
    slots = rng.choice(400, 12)[:, None] * 3000 + np.arange(300)
    shares = rng.random((300, 1)) ** 30 * rng.random(12).repeat(300) ** 4
    device, column = (rng.random(shares.shape) < shares).nonzero()
    index, ones = slots.ravel()[column], np.ones_like(column)
    reports = ArrayReports(make_load_stream(), ones, ones, index, device.astype(str).astype(object))
    reports.least_devices = 20
    few_devices = FewDevices(reports, keys_of)
    assert sum(chunk.counts.sum() for chunk in few_devices.totals_by_slot()) == index.size
    keys = keys_of(index)
    counts = {key: np.unique(device[keys == key], return_counts=True)[1] for key in np.unique(keys)}
    expected = [key for key, n in counts.items() if n.size < 20 or 2 * n.max() > n.sum()]
    assert 0 < len(expected) < len(counts)
    withheld, _ = few_devices.withheld(*np.unique(keys, return_counts=True), "bins")
    assert withheld.tolist() == expected


def test_slots_of_many_homes_show_a_day_only_if_they_outweigh_its_slots_of_one():
    # Home 0 reports alone in a day's first slots, and then twelve homes report in its last.
    days = [(alone, together) for alone in (0, 9, 10, 11, 19, 20, 21, 40) for together in (1, 2, 5)]
    is_present = np.zeros((12, len(days), 48), dtype=np.bool_)
    for day, (alone, together) in enumerate(days):
        is_present[0, day, :alone] = is_present[:, day, -together:] = True
    device, index = is_present.reshape(12, -1).nonzero()
    ones, names = np.ones_like(index), device.astype(str).astype(object)
    reports = ArrayReports(make_load_stream(), ones, ones, index, names)
    reports.least_devices = 10
    shown = [48 * day for day, (alone, together) in enumerate(days) if alone <= 10 * together]
    assert estimation.series(reports, SeriesOptions(step="day")).index.tolist() == shown


@pytest.mark.parametrize(("long_runs", "last_shown"), [(12, 39), (9, 29)])
def test_a_window_shorter_than_the_longest_lag_keeps_the_lags_that_enough_homes_reach(
    long_runs, last_shown
):
    is_present = np.arange(40) < np.where(np.arange(30) < long_runs, 40, 30)[:, None]
    device, index = is_present.nonzero()
    stream, ones = make_load_stream(max_lag=48), np.ones_like(index)
    reports = ArrayReports(stream, ones, ones, index + 1001, device.astype(str).astype(object))
    reports.least_devices = 10
    pairs = reports.sums_by_time().pairs.sum(axis=0)
    shown = without_lags_of_few_devices(reports, Statistics(pairs, 30))
    assert shown.pairs.nonzero()[0].tolist() == list(range(last_shown + 1))
