import numpy as np
import pytest
from sqlalchemy import func, select

from hushwave_server.estimation import estimate
from hushwave_server.storage import StreamExists, Unavailable, UnknownStream
from hushwave_server.storage.db import schema
from hushwave_server.storage.fold import tile_writer
from hushwave_shared import limits
from hushwave_shared.queries import Selection
from tests.support.reports import (
    KERNELS,
    append,
    assert_same_sums,
    create,
    exported_rows,
    fleet_reports,
    joined,
    stored_sums,
)

SHAPES = {
    "one long series": {"devices": 1, "slots": 40_000},
    "a few with gaps": {"devices": 60, "slots": 2500, "present": 0.7, "first": 16_000},
    "a fleet": {"devices": 2500, "slots": 30, "first": 1010},
    "thin data": {"devices": 400, "slots": 3000, "present": 0.01},
}


def stored_bytes(store, tables=(schema.tiles, schema.patches)):
    with store.database.read() as connection:
        sizes = (select(func.sum(func.length(table.c.blob))) for table in tables)
        return sum(connection.scalar(size) or 0 for size in sizes)


def numbers_in(value):
    if isinstance(value, dict):
        return [number for each in value.values() for number in numbers_in(each)]
    if isinstance(value, list):
        return [number for each in value for number in numbers_in(each)]
    return [] if isinstance(value, str) else np.asarray(value, dtype=float).ravel().tolist()


@pytest.mark.parametrize("shape", SHAPES)
def test_any_order_and_batching_gives_the_sums_of_the_reports(store, shape):
    stored = create(store, max_lag=300)
    reports = fleet_reports(stored.parameters, **SHAPES[shape])
    rng = np.random.default_rng(1)
    pieces = np.split(np.arange(reports.index.size), np.sort(rng.choice(reports.index.size, 40)))
    rng.shuffle(pieces)
    for start in range(0, len(pieces), 7):
        append(store, stored, *(reports.take(rows) for rows in pieces[start : start + 7]))
        store.describe(stored)

    assert_same_sums(store, stored, reports)
    assert exported_rows(store, stored) == reports.rows()
    assert store.verify(stored) == []


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("seed", range(2))
def test_shuffling_rebatching_and_repeating_change_no_estimate(store, kernel, seed):
    rng = np.random.default_rng(seed)
    tidy, messy = (create(store, kernel, name=name, alpha=4.0, max_lag=40) for name in "ab")
    reports = fleet_reports(tidy.parameters, 40, 1200, present=0.8, seed=seed)
    append(store, tidy, reports)
    count = reports.index.size
    order = rng.permutation(np.concatenate([np.arange(count), rng.choice(count, count // 2)]))
    for rows in np.split(order, np.sort(rng.choice(order.size, 6))):
        append(store, messy, reports.take(rows))
        store.describe(messy)

    with store.reports(tidy) as first, store.reports(messy) as second:
        expected, found = estimate(first), estimate(second)
    assert expected.status == found.status == "ok"
    np.testing.assert_allclose(
        numbers_in(found.model_dump()), numbers_in(expected.model_dump()), rtol=0, atol=1e-9
    )
    info = store.describe(messy)
    assert (info.reports, info.repeats, info.conflicts) == (count, count // 2, 0)


@pytest.mark.parametrize("fold_between", [False, True])
def test_the_first_report_for_a_slot_stands(store, fold_between):
    stored = create(store)
    append(store, stored, ("m", [5, 6, 5], [1, 2, 3], [0, 0, 0]))
    if fold_between:
        store.describe(stored)
    append(store, stored, ("m", [4, 5, 6], [9, 9, 2], [0, 0, 0]))

    assert exported_rows(store, stored) == [("m", 4, 9, 0), ("m", 5, 1, 0), ("m", 6, 2, 0)]
    info = store.describe(stored)
    assert (info.reports, info.devices, info.repeats, info.conflicts) == (3, 1, 3, 2)
    assert (info.first_index, info.last_index, info.pending) == (4, 6, 0)


@pytest.mark.parametrize("kernel", ["range", "laplace"])
def test_a_fleet_that_reports_slot_by_slot_may_be_late_and_repeat_itself(store, kernel):
    stored = create(store, kernel, max_lag=20)
    reports, rival = (fleet_reports(stored.parameters, 900, 12, first=250, seed=s) for s in (0, 1))
    fleet_batches = [(reports, slot) for slot in (251, 250, 252, 257, 253, 256, 255, 261)]
    fleet_batches += [(rival, 252), (reports, 258), (rival, 258), (reports, 259), (reports, 260)]
    with store.database.lock(stored.key):
        append(store, stored, *(each.take(each.index == slot) for each, slot in fleet_batches))
    expected = reports.take(reports.index != 254)

    assert exported_rows(store, stored) == expected.rows()
    assert_same_sums(store, stored, expected)
    assert store.describe(stored).repeats == 1800


def test_reports_far_apart_cost_what_neighbours_cost(store):
    stored = create(store)
    append(store, stored, ("m", [0, 2**40, limits.MAX_INDEX], 7, 1))

    assert [row[1] for row in exported_rows(store, stored)] == [0, 2**40, limits.MAX_INDEX]
    assert stored_bytes(store) < 500
    assert stored_sums(store, stored, Selection(1, 2**41)).reports == 1
    assert stored_sums(store, stored).pairs[:, 1:].sum() == 0


@pytest.mark.parametrize(
    ("kernel", "present", "most"),
    [("range", 1, 1.3), ("quantile", 1, 0.3), ("laplace", 1, 2.7), ("range", 0.1, 2.8)],
)
def test_tiles_take_little_more_than_the_reports(store, kernel, present, most):
    stored = create(store, kernel)
    reports = fleet_reports(stored.parameters, 500, 768, present=present)
    append(store, stored, reports)
    assert store.describe(stored).pending == 0
    assert stored_bytes(store) / reports.index.size < most


@pytest.mark.parametrize(
    "selection",
    [
        Selection(700, 2100),
        Selection(device="meter-3"),
        Selection(255, 257, "meter-299"),
        Selection(device="nobody"),
        Selection(900, 900),
        Selection(0, 0, "meter-3"),
    ],
)
def test_a_selection_gives_the_sums_of_its_reports_alone(store, selection):
    stored = create(store, max_lag=300)
    reports = fleet_reports(stored.parameters, 300, 2200, present=0.2)
    append(store, stored, reports)

    assert_same_sums(store, stored, reports, selection)
    assert exported_rows(store, stored, selection) == reports.select(selection).rows()


def test_a_fold_saved_in_parts_and_interrupted_counts_each_report_once(store, monkeypatch):
    stored = create(store)
    reports = fleet_reports(stored.parameters, 3000, 600, present=0.05)
    save, calls = tile_writer.TileWriter._save, []

    def fail_the_third(*arguments):
        calls.append(None)
        if len(calls) == 3:
            raise Unavailable("interrupted")
        save(*arguments)

    monkeypatch.setattr(tile_writer, "_UNSAVED_BYTES", 0)
    monkeypatch.setattr(tile_writer.TileWriter, "_save", fail_the_third)
    append(store, stored, joined([reports, reports.take(slice(10))]))
    halfway = store.describe(stored)
    assert halfway.reports + halfway.repeats + halfway.pending == reports.index.size + 10

    info = store.describe(stored)
    assert len(calls) > 3
    assert (info.reports, info.repeats, info.pending) == (reports.index.size, 10, 0)
    assert_same_sums(store, stored, reports)


def test_the_version_changes_with_each_batch_and_not_otherwise(store):
    stored = create(store)
    seen = [store.version(stored)]
    for index in range(3):
        append(store, stored, ("m", index, 0, 0))
        assert store.version(stored) not in seen
        with store.reports(stored) as reports:
            assert reports.version == store.version(stored)
            seen.append(reports.version)


def test_a_stream_made_again_shares_nothing_with_the_deleted_one(store):
    old = create(store)
    with pytest.raises(StreamExists):
        create(store)
    append(store, old, ("m", 0, 0, 0))
    store.describe(old)
    append(store, old, ("m", 1, 0, 0))
    store.delete_stream("meters")
    new = create(store)

    with pytest.raises(UnknownStream):
        append(store, old, ("m", 2, 0, 0))
    assert new.id != old.id
    assert store.describe(new).reports == 0
    with store.database.read() as connection:
        for table in schema.STREAM_TABLES:
            assert connection.scalar(select(func.count()).select_from(table)) == 0
