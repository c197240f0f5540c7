"""A fold that starts from what the last one left in memory stores what any other would."""

import numpy as np
import pytest

from hushwave_server.storage import Store, Unavailable
from hushwave_server.storage.fold import memory, tile_writer
from hushwave_server.storage.scan.tile_reader import TileReader
from tests.support.reports import append, assert_same_sums, create, fleet_reports


def fold(store, stored, reports):
    append(store, stored, reports)
    return store.describe(stored)


def assert_holds(store, stored, reports):
    assert store.verify(stored) == []
    assert_same_sums(store, stored, reports)


@pytest.fixture
def tile_reads(monkeypatch):
    reads, read_tiles = [], TileReader.read_tiles
    monkeypatch.setattr(TileReader, "read_tiles", lambda *a: reads.append(a) or read_tiles(*a))
    return reads


def test_devices_may_come_late_drop_out_and_repeat_themselves(store):
    stored, rng = create(store, max_lag=270), np.random.default_rng(0)
    reports = fleet_reports(stored.parameters, 40, 530)
    numbers = np.arange(reports.index.size) // 530
    is_sent = (numbers < 30) & ((reports.index < 500) | (reports.index > 525))
    fold(store, stored, reports.take(is_sent))
    repeats = 0
    for slot in (500, 502, 501, 501, 503, 100, 511, 512, 513, 510, 514):
        is_due = (reports.index == slot) & (rng.random(40) < 0.7)[numbers]
        repeats += (is_due & is_sent).sum()
        is_sent |= is_due
        assert fold(store, stored, reports.take(is_due)).repeats == repeats

    assert_holds(store, stored, reports.take(is_sent))


def test_an_erasure_or_a_failed_fold_leaves_nothing_stale(store, monkeypatch):
    stored = create(store, max_lag=20)
    reports = fleet_reports(stored.parameters, 10, 13)
    fold(store, stored, reports.take(reports.index < 10))
    store.erase_before(stored, 5)
    fold(store, stored, reports.take(reports.index == 10))

    def fail(*_):
        raise Unavailable("interrupted")

    with monkeypatch.context() as patch:
        patch.setattr(tile_writer.TileWriter, "_save", fail)
        assert fold(store, stored, reports.take(reports.index == 11)).pending == 10
    assert fold(store, stored, reports.take(reports.index == 12)).repeats == 0
    assert_holds(store, stored, reports.take(reports.index >= 5))


def test_two_replicas_may_fold_in_turn(postgres_url):
    with Store(postgres_url) as first, Store(postgres_url) as second:
        stored = create(first, max_lag=20)
        reports = fleet_reports(stored.parameters, 10, 6)
        for slot, replica in enumerate([first, second, first, first, second, first]):
            fold(replica, stored, reports.take(reports.index == slot))
        assert_holds(first, stored, reports)


def test_the_next_slot_reads_no_tile_unless_other_streams_have_taken_the_memory(
    sqlite_url, monkeypatch, tile_reads
):
    monkeypatch.setattr(memory, "MOST_REMEMBERED_BYTES", 150_000)
    with Store(sqlite_url) as store:
        first, second = (create(store, name=name, max_lag=20) for name in "ab")
        reports = fleet_reports(first.parameters, 200, 3, first=100)
        reads = []
        for stored, slot in ((first, 100), (first, 101), (second, 100), (first, 102)):
            tile_reads.clear()
            fold(store, stored, reports.take(reports.index == slot))
            reads.append(bool(tile_reads))
        assert reads == [True, False, True, True]
        assert_holds(store, first, reports)


def test_a_stream_remembered_twice_takes_its_room_once(sqlite_url, monkeypatch, tile_reads):
    keep = memory.FoldMemory.keep
    monkeypatch.setattr(memory.FoldMemory, "keep", lambda *a: keep(*a) or keep(*a))
    monkeypatch.setattr(memory, "MOST_REMEMBERED_BYTES", 150_000)
    with Store(sqlite_url) as store:
        stored = create(store, max_lag=20)
        reports = fleet_reports(stored.parameters, 200, 2, first=100)
        for slot in (100, 101):
            tile_reads.clear()
            fold(store, stored, reports.take(reports.index == slot))
        assert not tile_reads
