import pytest
from numpy.testing import assert_array_equal
from sqlalchemy import delete, select, update

from hushwave_server.storage import Backlogged, Damaged, TooManyScans
from hushwave_server.storage.db import schema
from hushwave_shared import limits
from hushwave_shared.queries import Selection
from tests.support.reports import append, create, exported_rows, fleet_reports, stored_sums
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
    stored = create(store, max_lag=20)
    reports = fleet_reports(stored.parameters, 10, 300)
    append(store, stored, reports)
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
    assert_array_equal(stored_sums(store, stored).table, reports.sums(stored.parameters).table)


def test_damaged_sums_give_an_error_rather_than_a_wrong_estimate(store, filled):
    flip_a_bit(store, filled[0], schema.sums)
    with pytest.raises(Damaged, match=r"row \d+ of sums .* verify --repair"):
        stored_sums(store, filled[0])


def test_a_damaged_tile_stalls_no_other_stream_and_repair_frees_its_own(store, filled, caplog):
    stored, reports = filled
    other = create(store, name="other")
    flip_a_bit(store, stored, schema.tiles)
    append(store, stored, reports)
    append(store, other, reports)

    wait_until(lambda: store.list_streams()[1].reports == 3000, "the background fold")
    wait_until(lambda: "of tiles is damaged" in caplog.text, "the log")
    assert store.describe(stored).pending == 3000
    assert "its reports are lost" in store.verify(stored, repair=True)[0]
    assert exported_rows(store, stored) == reports.rows()
    assert store.verify(stored) == []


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


def test_running_scans_refuse_another_scan_but_hold_up_nothing_else(store, filled, request):
    stored, _ = filled
    scans = [store.reports(stored, Selection(0, 10)) for _ in range(limits.MAX_CONCURRENT_SCANS)]
    for scan in scans:
        request.addfinalizer(lambda scan=scan: scan.__exit__(None, None, None))
        assert scan.__enter__().sums.reports == 100

    with pytest.raises(TooManyScans):
        stored_sums(store, stored, Selection(0, 10))
    append(store, stored, ("new", 0, 0, 0))
    assert stored_sums(store, stored).reports == 3001
    scans[0].__exit__(None, None, None)
    assert stored_sums(store, stored, Selection(0, 10)).reports == 101
