"""Whichever blocks, pages and patches happen to be stored, the answers are those of a scan."""

import numpy as np
import pytest
from sqlalchemy import func, select

from hushwave_server.reports import summing
from hushwave_server.reports.rows import join_rows
from hushwave_server.storage import Store
from hushwave_server.storage.db import schema
from hushwave_server.storage.fold import leaves, sums_writer, tally, tile_writer
from hushwave_server.storage.formats.block_sums import read_outline
from hushwave_server.storage.scan import stored_reports
from hushwave_server.storage.scan.tile_reader import TileReader
from hushwave_shared.queries import EVERYTHING, Selection
from tests.support.reports import (
    append,
    assert_same_sums,
    create,
    fleet_reports,
    joined,
    stored_sums,
)

SHAPES = {
    "one long series": {"devices": 1, "slots": 60_000, "first": 2**19 - 40_000},
    "a few with gaps": {"devices": 20, "slots": 5000, "present": 0.6, "first": 63_000},
    "a fleet": {"devices": 330, "slots": 2300, "present": 0.1, "first": 31_000},
    "a short history": {"devices": 1500, "slots": 30, "first": 1010},
}


@pytest.fixture
def store(sqlite_url):
    """The arithmetic is the same on both databases, and test_fold.py runs on both."""
    with Store(sqlite_url) as opened:
        yield opened


@pytest.fixture
def small_blocks(monkeypatch):
    """Give small streams all that large ones have: many leaves, parents, and pages of slots."""
    monkeypatch.setattr(leaves, "_FEWEST_REPORTS_TO_CUT", 2000)
    monkeypatch.setattr(leaves, "_MOST_LEAF_REPORTS", 400)
    monkeypatch.setattr(leaves, "_RESCANNED_REPORTS", 0)
    monkeypatch.setattr(sums_writer, "_REPORTS_FOR_A_SLOT_NUMBER", 4)
    monkeypatch.setattr(sums_writer, "_MOST_REPORTS_BY_DEVICE", 20_000)


def outline_of(store, stored):
    with store.database.read() as connection:
        return read_outline(connection, stored.key)


def rows_in(store, table):
    with store.database.read() as connection:
        return connection.scalar(select(func.count()).select_from(table))


def windows(reports, rng, count):
    for _ in range(count):
        yield Selection(*sorted(rng.choice(reports.index, 2).tolist()))
    yield Selection(start=int(rng.choice(reports.index)))
    yield Selection(stop=int(rng.choice(reports.index)))


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("order", ["by time", "by device", "shuffled"])
@pytest.mark.parametrize("shape", SHAPES)
def test_every_window_has_the_sums_of_a_scan_through_folds_and_erasures(
    store, shape, order, monkeypatch
):
    rng = np.random.default_rng([len(shape), len(order)])
    stored = create(store, max_lag=int(rng.choice([3, 40, 270])))
    reports = fleet_reports(stored.parameters, **SHAPES[shape])
    stray = fleet_reports(stored.parameters, 1, 2, first=2**40)
    count = reports.index.size
    if order == "shuffled":
        monkeypatch.setattr(tile_writer, "_UNSAVED_BYTES", 50_000)
        monkeypatch.setattr(tally, "_NUMBERS_AT_ONCE", 50_000)
        monkeypatch.setattr(stored_reports, "_KEPT_BYTES", 100_000)
    rows = {
        "by time": np.argsort(reports.index, kind="stable"),
        "by device": np.arange(count),
        "shuffled": rng.permutation(count),
    }[order]
    cuts = np.sort(np.append(rng.choice(count, 4), count - rng.choice(300, 2)))
    for part in (*map(reports.take, np.split(rows, cuts)), stray):
        append(store, stored, part)
        store.describe(stored)
    everything = joined([reports, stray])

    assert store.verify(stored) == []
    for selection in (EVERYTHING, Selection(device="meter-0"), *windows(reports, rng, 2)):
        assert_same_sums(store, stored, everything, selection)

    before = int(np.quantile(reports.index, 0.7))
    store.erase_before(stored, before)
    store.erase_device(stored, "meter-1")
    left = everything.take((everything.index >= before) & (everything.device != "meter-1"))
    assert store.verify(stored) == []
    for selection in (EVERYTHING, *windows(left, rng, 0)):
        assert_same_sums(store, stored, left, selection)


@pytest.mark.usefixtures("small_blocks")
def test_a_whole_stream_is_answered_without_a_scan_from_few_blocks(store, monkeypatch):
    stored = create(store, max_lag=10)
    reports = fleet_reports(stored.parameters, 40, 4096)
    for part in np.array_split(np.argsort(reports.index, kind="stable"), 7):
        append(store, stored, reports.take(part))
        store.describe(stored)
    directory = outline_of(store, stored).directory
    monkeypatch.setattr(
        stored_reports.StoredReports, "_read", lambda self, start, stop: [None] * (start < stop)
    )

    with store.reports(stored) as found:
        pieces = found.sums_by_time()
        assert pieces.reports == found.device_levels().reports == reports.index.size
        assert sum(part.counts.sum() for part in found.totals_by_slot()) == pieces.reports
    piece_of_leaf = np.searchsorted(pieces.starts, directory.leaves.starts, "right") - 1
    assert len(directory.cover(piece_of_leaf)) <= 2 * len(pieces.table) < len(directory.leaves) / 4


@pytest.mark.parametrize("most_joined_slots", [2**19, 2**10])
def test_a_few_devices_give_each_slot_once_however_long_their_history(
    store, small_blocks, monkeypatch, most_joined_slots
):
    monkeypatch.setattr(summing, "_MOST_JOINED_SLOTS", most_joined_slots)
    monkeypatch.setattr(summing, "_SLOTS_IN_CACHE", 512)
    stored = create(store, max_lag=2)
    reports = fleet_reports(stored.parameters, 6, 5000, first=700)
    append(store, stored, reports)

    with store.reports(stored) as found:
        indices = np.concatenate([part.indices for part in found.totals_by_slot()])
    assert indices.tolist() == list(range(700, 5700))
    assert_same_sums(store, stored, reports, Selection(1000, 5000))


def test_a_slot_of_a_fleet_is_appended_and_only_many_rewrite_its_tiles(store):
    stored = create(store, max_lag=20)
    reports = fleet_reports(stored.parameters, 3000, 100, first=256)
    tile_counts, patch_counts = [], []
    for slot in range(256, 356):
        append(store, stored, reports.take(reports.index == slot))
        store.describe(stored)
        tile_counts.append(rows_in(store, schema.tiles))
        patch_counts.append(rows_in(store, schema.patches))
        if slot == 280:
            assert_same_sums(store, stored, reports.take(reports.index <= slot))

    assert max(tile_counts[:50]) == 0 < tile_counts[-1]
    assert max(patch_counts) <= 16
    assert store.verify(stored) == []
    assert_same_sums(store, stored, reports, Selection(260, 350))


def test_a_fold_in_many_parts_goes_through_a_fleets_patch_only_a_few_times(store, monkeypatch):
    monkeypatch.setattr(tile_writer, "MOST_REMEMBERED_BYTES", 0)
    monkeypatch.setattr(tile_writer, "_TILES_AT_ONCE", 8)
    stored = create(store, max_lag=20)
    reports = fleet_reports(stored.parameters, 3000, 2, first=256)
    append(store, stored, reports.take(reports.index == 256))
    store.describe(stored)
    sizes, patched_keys = [], tile_writer.patched_keys

    def counting(patches):
        patches = list(patches)
        sizes.extend(patch.keys.size for patch in patches)
        return patched_keys(patches)

    monkeypatch.setattr(tile_writer, "patched_keys", counting)
    append(store, stored, reports.take(reports.index == 257))
    assert store.describe(stored).reports == 6000
    assert sum(sizes) < 6 * 3000


def test_a_scan_of_some_devices_gives_just_their_rows(store):
    stored = create(store, max_lag=2)
    parts = [
        fleet_reports(stored.parameters, 600, 300, first=0),
        fleet_reports(stored.parameters, 600, 600, present=0.2, first=512),
        fleet_reports(stored.parameters, 600, 1, first=2**30),
    ]
    for part in parts:
        append(store, stored, part)
        store.describe(stored)
    reader = TileReader(store.database.read, stored)
    everything = join_rows(list(reader.scan()))
    chosen = np.unique(everything.devices)[3::10]

    for start, stop in ((0, 2**31), (100, 700)):
        found = join_rows(list(reader.scan(start, stop, chosen)))
        expected = everything[np.isin(everything.devices, chosen)].between(start, stop)
        assert np.array_equal(found.keys, expected.keys)
        assert np.array_equal(found.codes, expected.codes)


def test_erasing_every_report_leaves_no_row_of_reports_or_sums(store):
    stored = create(store, max_lag=5)
    reports = fleet_reports(stored.parameters, 100, 2001)
    for part in (reports.index < 2000, reports.index == 2000):
        append(store, stored, reports.take(part))
        store.describe(stored)
    tables = (schema.tiles, schema.patches, *schema.SUM_TABLES)
    assert all(rows_in(store, table) for table in tables)

    store.erase_before(stored, 2001)
    assert not any(rows_in(store, table) for table in tables)
    assert stored_sums(store, stored).reports == 0
