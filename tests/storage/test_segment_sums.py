"""Whichever of a segment's blocks are stored, and whatever came since, its sums are a scan's."""

import threading
import time
from unittest.mock import Mock

import numpy as np
import pytest
from sqlalchemy import delete, select, update

from hushwave_server.storage import Damaged
from hushwave_server.storage.catalog import labels
from hushwave_server.storage.db import schema
from hushwave_server.storage.fold import leaves
from hushwave_server.storage.formats import block_sums, segment_sums
from hushwave_server.storage.maintenance import segment_plan, segment_scheduler, segment_writer
from hushwave_server.storage.scan.tile_reader import TileReader
from hushwave_shared import Stream
from hushwave_shared.labels import Condition
from hushwave_shared.queries import Selection
from tests.support.reports import (
    Columns,
    all_sums,
    append,
    create,
    fleet_reports,
    joined,
)
from tests.support.server import wait_until

NORTH = Condition("feeder", "north")
DEVICES, SLOTS, FIRST = 60, 1500, 900
IN_NORTH = [f"meter-{number}" for number in range(0, DEVICES, 3)]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(leaves, "_FEWEST_REPORTS_TO_CUT", 2000)
    monkeypatch.setattr(leaves, "_MOST_LEAF_REPORTS", 600)
    monkeypatch.setattr(segment_plan, "_REPORTS_FOR_A_NUMBER", 0.01)
    monkeypatch.setattr(segment_writer, "_REPORTS_IN_A_STEP", 30_000)


@pytest.fixture
def eager(monkeypatch):
    """The background thread sums every stream, and hardly pauses. List this before `store`."""
    monkeypatch.setattr(segment_plan, "FEWEST_STREAM_REPORTS", 0)
    monkeypatch.setattr(segment_scheduler, "_PAUSE_SECONDS", 0.02)
    monkeypatch.setattr(segment_scheduler, "_LONGEST_ROUND_SECONDS", 0.05)
    monkeypatch.setattr(segment_scheduler, "_REST_PER_SECOND_OF_WORK", 0)
    monkeypatch.setattr(segment_writer, "_LOCK_PATIENCE_SECONDS", 0.05)


def label(store, stored, names, value="north"):
    store.set_labels(stored, {name: {"feeder": value} for name in names})


def fill(store, kernel="range", present=0.9, max_lag=40, name="meters"):
    stored = create(store, kernel, max_lag=max_lag, name=name)
    reports = fleet_reports(stored.parameters, DEVICES, SLOTS, present=present, first=FIRST)
    append(store, stored, reports)
    label(store, stored, IN_NORTH)
    return stored, reports


def leaves_of(store, stored):
    store.describe(stored)
    with store.database.read() as connection:
        return block_sums.read_outline(connection, stored.key).directory.leaves


def store_north(store, stored):
    while segment_writer.store_some(store.database, stored, NORTH, leaves_of(store, stored)):
        pass


def stored_keys(store):
    with store.database.read() as connection:
        return sorted(connection.scalars(select(schema.segment_sums.c.key)))


def share_stored(store, stored):
    """The share of the segment's reports that a question takes from stored sums."""
    with store.reports(stored, Selection(where=(NORTH,))) as reports:
        blocks, is_stored = reports._blocks
        return blocks.counts[is_stored].sum() / reports.device_levels().reports


def assert_right(store, stored, reports, names=IN_NORTH, windows=((0, 2**41), (1111, 2222))):
    for start, stop in windows:
        own = reports.take(np.isin(reports.device, names)).select(Selection(start, stop))
        expected = all_sums(own.reports(stored.parameters))
        with store.reports(stored, Selection(start, stop, where=(NORTH,))) as selected:
            # Before any scan of the whole selection, which would then serve in their place.
            selected.device_totals()
            found = all_sums(selected)
        assert found.keys() == expected.keys()
        for name, sums in expected.items():
            np.testing.assert_array_equal(found[name], sums, f"{name} from {start}")


@pytest.mark.parametrize(
    ("kernel", "present", "max_lag"),
    [("range", 1, 300), ("laplace", 0.5, 3), ("quantile", 0.9, 40)],
)
def test_a_stored_segment_has_the_sums_of_its_devices_alone(store, kernel, present, max_lag):
    stored, reports = fill(store, kernel, present, max_lag)
    store_north(store, stored)

    assert share_stored(store, stored) > 0.95
    assert_right(store, stored, reports)
    assert store.verify(stored) == []


def test_a_sketch_segment_has_the_sums_of_its_devices_alone(store):
    kernel = {"name": "sketch", "low": -3, "high": 3, "epoch": 8}
    stream = Stream.model_validate({"name": "s", "alpha": 2, "kernel": kernel, "max_lag": 4})
    stored, rng = store.stream(store.create_stream(stream).name), np.random.default_rng(0)
    z1, z2 = stream.privatize(rng.normal(size=(DEVICES * 200, 8)), random_bytes=rng.bytes)
    names = np.repeat([f"meter-{number}" for number in range(DEVICES)], 200).astype(object)
    reports = Columns(names, np.tile(np.arange(200), DEVICES), z1, z2)
    append(store, stored, reports)
    label(store, stored, IN_NORTH)
    store_north(store, stored)

    assert share_stored(store, stored) > 0.9
    assert_right(store, stored, reports, windows=[(0, 2**41), (17, 150)])


def test_a_stored_segment_scans_only_its_newest_block(store, monkeypatch):
    stored, _ = fill(store)
    store_north(store, stored)
    starts, scan = [], TileReader.scan
    monkeypatch.setattr(
        TileReader,
        "scan",
        lambda self, start, *rest: starts.append(start) or scan(self, start, *rest),
    )

    with store.reports(stored, Selection(where=(NORTH,))) as reports:
        count = reports.device_levels().reports
        assert reports.sums_by_time().reports == reports.marginal_sums().reports == count
        assert sum(part.counts.sum() for part in reports.totals_by_slot()) == count
    assert min(starts) > FIRST + SLOTS - 120


def test_late_reports_count_at_once_and_spoil_only_the_blocks_that_they_reach(store):
    stored = create(store, max_lag=40)
    reports = fleet_reports(stored.parameters, DEVICES, SLOTS, first=FIRST)
    # The last of a block, so that its pairs lie in the next ones.
    is_late = (reports.index == 1535) & (reports.device == "meter-3")
    append(store, stored, reports.take(~is_late))
    label(store, stored, IN_NORTH)
    store_north(store, stored)
    append(store, stored, reports.take(is_late))

    assert 0.85 < share_stored(store, stored) < 0.95
    assert_right(store, stored, reports)
    store_north(store, stored)
    assert share_stored(store, stored) > 0.95
    assert_right(store, stored, reports)


def test_a_new_device_spoils_no_earlier_block_and_a_stray_clock_completes_none(store):
    stored, reports = fill(store)
    store_north(store, stored)
    keys = stored_keys(store)
    newcomer = fleet_reports(stored.parameters, 1, 5, first=FIRST + SLOTS - 5)
    stray = fleet_reports(stored.parameters, 1, 2, first=2**40)
    newcomer = newcomer._replace(device=np.full(5, "new", dtype=object))
    append(store, stored, newcomer, stray)
    label(store, stored, ["new"])

    assert share_stored(store, stored) > 0.95
    assert_right(store, stored, joined([reports, newcomer, stray]), [*IN_NORTH, "new"])
    store_north(store, stored)
    assert stored_keys(store) == keys


def test_a_change_of_labels_counts_at_once(store):
    stored, reports = fill(store)
    store_north(store, stored)
    label(store, stored, ["meter-0"], "south")
    label(store, stored, ["meter-1"])
    names = ["meter-1", *IN_NORTH[1:]]

    assert share_stored(store, stored) == 0
    assert_right(store, stored, reports, names)
    store_north(store, stored)
    assert share_stored(store, stored) > 0.95
    assert_right(store, stored, reports, names)


def test_a_segment_that_joined_late_is_not_scanned_for_the_time_before(store):
    stored = create(store, max_lag=40)
    reports = fleet_reports(stored.parameters, DEVICES, SLOTS, first=FIRST)
    reports = reports.take((reports.index > 1800) | ~np.isin(reports.device, IN_NORTH))
    append(store, stored, reports)
    label(store, stored, IN_NORTH)
    store_north(store, stored)

    with store.reports(stored, Selection(where=(NORTH,))) as selected:
        assert selected._blocks[0].starts[0] > 1700
    assert_right(store, stored, reports)


def test_an_erasure_deletes_the_sums_that_include_what_it_erases(store):
    stored, reports = fill(store, present=1)
    store_north(store, stored)
    keys = stored_keys(store)
    store.erase_before(stored, FIRST + 1)
    assert set(stored_keys(store)) < set(keys)
    assert 0.85 < share_stored(store, stored) < 0.95
    assert_right(store, stored, reports.take(reports.index > FIRST))

    store_north(store, stored)
    store.erase_device(stored, "meter-3")
    assert stored_keys(store) == []
    assert_right(store, stored, reports.take(reports.index > FIRST), [*IN_NORTH[:1], *IN_NORTH[2:]])


def test_sums_made_during_an_erasure_are_not_stored(store, monkeypatch):
    stored, _ = fill(store)
    lock = store.database.lock

    def erase_first(key, patience=None):
        if threading.current_thread() is threading.main_thread():
            monkeypatch.setattr(store.database, "lock", lock)
            store.erase_device(stored, "meter-3")
        return lock(key, patience)

    earlier = leaves_of(store, stored)
    monkeypatch.setattr(store.database, "lock", erase_first)
    segment_writer.store_some(store.database, stored, NORTH, earlier)
    assert store.describe(stored).devices == DEVICES - 1
    assert stored_keys(store) == []


def test_blocks_that_reports_are_still_coming_for_are_left_for_later(store):
    stored = create(store, max_lag=40)
    reports = fleet_reports(stored.parameters, DEVICES, SLOTS, first=FIRST)
    append(store, stored, reports.take(reports.device != "meter-1"))
    label(store, stored, IN_NORTH)
    earlier = leaves_of(store, stored)
    append(store, stored, reports.take(reports.device == "meter-1"))
    store.describe(stored)

    assert not segment_writer.store_some(store.database, stored, NORTH, earlier)
    assert stored_keys(store) == []


@pytest.mark.parametrize("harm", ["damaged", "missing", "swapped"])
def test_verify_finds_a_bad_row_and_repairs_it(store, harm):
    stored, reports = fill(store)
    store_north(store, stored)
    table, key = schema.segment_sums, segment_sums.segment_key(NORTH)
    other = select(table.c.blob).where(table.c.key == key + 5).scalar_subquery()
    change = {
        "damaged": update(table).values(blob=b"0123456789"),
        "missing": delete(table),
        "swapped": update(table).values(blob=other),
    }[harm]
    with store.database.write() as writer:
        writer.execute(change.where(table.c.key == key + 3))

    if harm != "swapped":
        with pytest.raises(Damaged, match="segment_sums"):
            assert_right(store, stored, reports)
    assert store.verify(stored, repair=True) == [
        "1 row(s) of segment_sums differ from what the tiles give"
    ]
    assert store.verify(stored) == []
    assert_right(store, stored, reports)


def test_only_the_largest_segments_are_stored(store, monkeypatch):
    stored, _ = fill(store)
    names = [f"meter-{number}" for number in range(DEVICES)]
    store.set_labels(
        stored, {name: {"land": "ch", "odd": str(at % 2)} for at, name in enumerate(names)}
    )
    monkeypatch.setattr(segment_plan, "_MOST_FLEETS", 2)

    with store.database.read() as connection:
        largest = segment_plan.largest_segments(connection, stored.key, DEVICES)
    assert largest == [("land", "ch"), ("odd", "0"), ("odd", "1")]


def test_labels_of_devices_that_never_report_crowd_out_no_segment(store):
    stored, _ = fill(store)
    store.set_labels(stored, {f"meter-{at}": {"feeder": str(at % 10)} for at in range(2000)})

    with store.database.read() as connection:
        largest = segment_plan.largest_segments(connection, stored.key, DEVICES)
    assert largest == [("feeder", str(value)) for value in range(10)]


def test_a_running_store_sums_a_segment_by_itself_and_drops_it_with_its_label(eager, store):
    stored, reports = fill(store)
    wait_until(lambda: share_stored(store, stored) > 0.95)
    assert_right(store, stored, reports)

    store.remove_label(stored, "feeder")
    wait_until(lambda: not stored_keys(store))


def test_a_stream_with_endless_work_keeps_no_later_one_waiting(eager, store, monkeypatch):
    store_some, has_begun = segment_writer.store_some, threading.Event()

    def never_finish_the_first(database, stream, *rest):
        if stream.parameters.name != "first":
            return store_some(database, stream, *rest)
        has_begun.set()
        time.sleep(0.01)
        return True

    monkeypatch.setattr(segment_writer, "store_some", never_finish_the_first)
    fill(store, name="first")
    wait_until(has_begun.is_set)
    later, _ = fill(store)
    wait_until(lambda: share_stored(store, later) > 0.95)


def test_a_locked_stream_keeps_no_other_waiting_and_is_summed_afterwards(eager, store):
    locked, _ = fill(store, name="locked")
    with store.database.lock(locked.key):
        with store.database.write() as writer:
            labels.set_values(writer, locked.key, {"feeder": {b"meter-1": "north"}})
        other, _ = fill(store)
        wait_until(lambda: share_stored(store, other) > 0.95)
    wait_until(lambda: share_stored(store, locked) > 0.95)


def test_a_damaged_stream_is_not_tried_again_until_it_is_repaired(eager, store, monkeypatch):
    stored = create(store, max_lag=40)
    append(store, stored, fleet_reports(stored.parameters, DEVICES, SLOTS, first=FIRST))
    store.erase_before(stored, FIRST + 1)  # which moves the patches into their tiles
    with store.database.write() as writer:
        writer.execute(update(schema.tiles).values(blob=b"0123456789"))
    looks, tries = (
        Mock(wraps=function) for function in (block_sums.read_outline, segment_writer.store_some)
    )
    monkeypatch.setattr(segment_scheduler, "read_outline", looks)
    monkeypatch.setattr(segment_writer, "store_some", tries)
    label(store, stored, IN_NORTH)

    wait_until(lambda: looks.call_count > 10)
    # Once before its blocks were known to be quiet, and once after.
    assert tries.call_count == 2
    store.verify(stored, repair=True)
    wait_until(lambda: tries.call_count > 2)


def test_a_repair_straight_after_the_first_sums_has_them_made_again(store):
    stored, _ = fill(store)
    scheduler = segment_scheduler.SegmentScheduler(store.database, lambda: True)
    scheduler.close()  # so that its thread leaves the passes to this test
    for _ in range(2):
        list(scheduler._pass(stored))
    with store.database.write() as writer:
        writer.execute(update(schema.segment_sums).values(blob=b"0123456789"))
    assert store.verify(stored, repair=True)
    list(scheduler._pass(stored))
    assert share_stored(store, stored) > 0.95
