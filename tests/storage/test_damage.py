from contextlib import suppress
from unittest.mock import Mock

import pytest
from sqlalchemy import delete, select, update

from hushwave_server.reports.keys import GROUPS
from hushwave_server.storage import Backlogged, Damaged, TooManyScans, Unavailable
from hushwave_server.storage.db import schema
from hushwave_server.storage.formats.blobs import fetch_blobs, list_keys, write_blobs
from hushwave_server.storage.maintenance import recount
from hushwave_server.storage.scan import stored_reports, tile_reader
from hushwave_shared import limits
from hushwave_shared.queries import Selection
from tests.support.reports import (
    append,
    assert_same_sums,
    create,
    exported_rows,
    fleet_reports,
    stored_sums,
)
from tests.support.server import wait_until


def flip_a_bit(store, stored, table):
    """In the stream's first row of that table."""
    key = list(table.primary_key)[-1]
    with store.database.write() as writer:
        first = select(key, table.c.blob).where(table.c.stream == stored.key).order_by(key)
        row_key, blob = writer.execute(first).first()
        this_row = update(table).where(table.c.stream == stored.key, key == row_key)
        writer.execute(this_row.values(blob=blob[:-1] + bytes([blob[-1] ^ 1])))


@pytest.fixture
def filled(store):
    """Enough reports for tiles and every kind of sum, and then a patch."""
    stored = create(store, max_lag=20)
    reports = fleet_reports(stored.parameters, 100, 2001)
    for part in (reports.index < 2000, reports.index == 2000):
        append(store, stored, reports.take(part))
        store.describe(stored)
    return stored, reports


@pytest.mark.parametrize("table", [schema.sums, schema.device_totals], ids=lambda t: t.name)
@pytest.mark.parametrize("harm", ["flipped", "deleted"])
def test_verify_finds_wrong_sums_and_repairs_them_on_request(store, filled, table, harm):
    stored, reports = filled
    if harm == "flipped":
        flip_a_bit(store, stored, table)
    else:
        with store.database.write() as writer:
            writer.execute(delete(table))

    (difference,) = store.verify(stored)
    assert f"of {table.name} differ" in difference
    assert store.verify(stored, repair=True) == [difference]
    assert store.verify(stored) == []
    assert_same_sums(store, stored, reports)


def test_verify_finds_sums_that_pass_their_checksum_in_the_wrong_place(store, filled):
    stored, reports = filled
    for table in schema.SUM_TABLES:
        with store.database.write() as writer:
            first, second = list_keys(writer, table, stored.key, 0)[:2]
            blobs = fetch_blobs(writer, table, stored.key, [first, second])
            write_blobs(writer, table, stored.key, {first: blobs[second], second: blobs[first]})

    differences = store.verify(stored, repair=True)
    assert len(differences) == len(schema.SUM_TABLES)
    assert store.verify(stored) == []
    assert_same_sums(store, stored, reports, Selection(100, 1990))


def test_a_repair_cut_short_gives_errors_until_it_is_run_again(store, filled, monkeypatch):
    stored, reports = filled
    flip_a_bit(store, stored, schema.slot_totals)
    with monkeypatch.context() as patched, suppress(Unavailable):
        patched.setattr(recount, "write_blobs", Mock(side_effect=Unavailable("cut short")))
        store.verify(stored, repair=True)
    with pytest.raises(Damaged):
        stored_sums(store, stored)

    monkeypatch.setattr(recount, "_SLOTS_PER_COMMIT", 0)
    monkeypatch.setattr(tile_reader, "_TILES_PER_CHUNK", 16)
    monkeypatch.setattr(tile_reader, "_FEWEST_ROWS_PER_CHUNK", 1)
    assert store.verify(stored, repair=True)
    assert store.verify(stored) == []
    assert_same_sums(store, stored, reports)


@pytest.mark.parametrize("table", schema.SUM_TABLES, ids=lambda t: t.name)
def test_damaged_sums_give_an_error_rather_than_a_wrong_answer(store, filled, table):
    with store.database.write() as writer:
        writer.execute(update(table).values(blob=b"rotten"))
    with pytest.raises(Damaged, match=rf"row -?\d+ of {table.name} .* verify --repair"):
        assert_same_sums(store, *filled)


def test_verify_finds_numbers_that_would_be_given_twice(store, filled):
    stored, reports = filled
    with store.database.write() as writer:
        writer.execute(update(schema.streams).values(places=[0] * GROUPS))

    assert "given to new devices again" in store.verify(stored, repair=True)[-1]
    append(store, stored, ("new", 5, 0, 0))
    assert store.verify(stored) == []
    assert exported_rows(store, stored, Selection(device="new")) == [("new", 5, 0, 0)]
    assert store.describe(stored).reports == reports.index.size + 1


@pytest.mark.parametrize("table", [schema.tiles, schema.patches], ids=lambda t: t.name)
def test_damaged_reports_stall_no_other_stream_and_repair_frees_their_own(
    store, filled, caplog, table
):
    stored, reports = filled
    other = create(store, name="other")
    flip_a_bit(store, stored, table)
    append(store, stored, reports)
    append(store, other, ("m", 0, 0, 0))

    wait_until(lambda: store.list_streams()[1].reports == 1, "the background fold")
    wait_until(lambda: f"of {table.name} is damaged" in caplog.text, "the log")
    assert store.describe(stored).pending == reports.index.size
    assert "its reports are lost" in store.verify(stored, repair=True)[0]
    assert_same_sums(store, stored, reports)
    assert store.verify(stored) == []


def test_a_fleets_latest_reports_sent_again_wait_for_the_repair_of_their_tile(store):
    stored = create(store)
    reports = fleet_reports(stored.parameters, 1200, 256)
    append(store, stored, reports)
    store.describe(stored)
    flip_a_bit(store, stored, schema.tiles)
    append(store, stored, reports)

    assert store.describe(stored).pending == reports.index.size
    store.verify(stored, repair=True)
    assert_same_sums(store, stored, reports)


def test_a_damaged_inbox_row_is_set_aside_and_the_rest_is_folded(store):
    stored = create(store)
    with store.database.lock(stored.key):
        append(store, stored, ("m", [0, 1], 0, 0), ("m", 2, 0, 0))
        flip_a_bit(store, stored, schema.inbox)

    info = store.describe(stored)
    assert (info.reports, info.pending) == (1, 2)
    (difference,) = store.verify(stored, repair=True)
    assert "its 2 reports are lost" in difference
    assert store.describe(stored).pending == 0


def test_a_full_backlog_refuses_its_own_stream_until_it_is_folded(store, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BACKLOG_REPORTS", 100)
    stored, other = create(store), create(store, name="other")
    with store.database.lock(stored.key):
        append(store, stored, ("m", range(100), 0, 0))
        wait_until(lambda: store.backlog() >= 100)
        with pytest.raises(Backlogged):
            append(store, stored, ("m", 100, 0, 0))
        append(store, other, ("m", 100, 0, 0))

    wait_until(lambda: store.backlog() == 0)
    append(store, stored, ("m", 101, 0, 0))
    assert store.describe(stored).reports == 101


def test_long_scans_refuse_another_but_hold_up_nothing_else(store, filled, request, monkeypatch):
    stored, reports = filled
    small = create(store, name="small")
    append(store, small, ("m", range(10), 0, 0))
    monkeypatch.setattr(stored_reports, "_LONG_SCAN_REPORTS", 100)
    scans = [store.reports(stored, Selection(0, 10)) for _ in range(limits.MAX_CONCURRENT_SCANS)]
    for scan in scans:
        request.addfinalizer(lambda scan=scan: scan.__exit__(None, None, None))
        assert scan.__enter__().sums_by_time().reports == 1000

    with pytest.raises(TooManyScans):
        stored_sums(store, stored, Selection(0, 10))
    append(store, stored, ("new", 0, 0, 0))
    assert stored_sums(store, stored).reports == reports.index.size + 1
    assert stored_sums(store, small, Selection(0, 5)).reports == 5
    scans[0].__exit__(None, None, None)
    assert stored_sums(store, stored, Selection(0, 10)).reports == 1001
