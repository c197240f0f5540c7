import numpy as np
import pytest
from sqlalchemy import select

from hushwave_server.storage.db import schema
from hushwave_server.storage.fold import tile_writer
from tests.support.reports import (
    append,
    assert_same_sums,
    create,
    exported_rows,
    fleet_reports,
    joined,
)


def assert_holds_only(store, stored, reports):
    assert_same_sums(store, stored, reports)
    assert exported_rows(store, stored) == reports.rows()
    assert store.verify(stored) == []
    with store.database.read() as connection:
        names = set(connection.scalars(select(schema.devices.c.name)))
    assert names == {name.encode() for name in reports.device}


@pytest.mark.parametrize("folded_first", [True, False])
def test_an_erased_device_is_as_if_it_had_never_reported(store, folded_first):
    stored = create(store, max_lag=100)
    longest = fleet_reports(stored.parameters, 1, 2000, seed=1)
    fleet = fleet_reports(stored.parameters, 400, 500, present=0.3, first=900)
    others = fleet.take(fleet.device != "meter-0")
    append(store, stored, others, longest)
    if folded_first:
        store.describe(stored)

    assert store.erase_device(stored, "meter-0") == 2000
    assert_holds_only(store, stored, others)
    append(store, stored, fleet)
    assert_holds_only(store, stored, others)
    info = store.describe(stored)
    assert (info.devices, info.first_index, info.last_index) == (399, 900, 1399)
    assert info.dropped == fleet.index.size - others.index.size


def test_a_device_erased_before_its_first_report_arrives_stays_out(store):
    stored = create(store)
    assert store.erase_device(stored, "late") == 0
    append(store, stored, (["late", "other"], 0, 1, 1))
    assert exported_rows(store, stored) == [("other", 0, 1, 1)]


@pytest.mark.parametrize("unsaved_bytes", [0, 2**24])
def test_reports_before_an_index_are_erased_for_good(store, monkeypatch, unsaved_bytes):
    monkeypatch.setattr(tile_writer, "_UNSAVED_BYTES", unsaved_bytes)
    stored = create(store, max_lag=300)
    fleet = fleet_reports(stored.parameters, 300, 1500, present=0.2)
    gone = (np.array(["retired"], dtype=object), np.array([3]), np.array([0]), np.array([0]))
    reports = joined([fleet, gone])
    kept = reports.take(reports.index >= 700)
    append(store, stored, reports)

    assert store.erase_before(stored, 700) == reports.index.size - kept.index.size
    assert store.erase_before(stored, 10) == 0
    append(store, stored, fleet)
    assert_holds_only(store, stored, kept)
    info = store.describe(stored)
    assert (info.first_index, info.dropped) == (700, np.count_nonzero(fleet.index < 700))


def test_a_stream_emptied_by_erasure_takes_later_reports(store):
    stored = create(store)
    append(store, stored, ("m", [0, 1], 1, 1))
    assert store.erase_before(stored, 5) == 2
    info = store.describe(stored)
    assert (info.reports, info.devices, info.first_index, info.last_index) == (0, 0, None, None)

    append(store, stored, ("m", [4, 5], 1, 1))
    assert exported_rows(store, stored) == [("m", 5, 1, 1)]
