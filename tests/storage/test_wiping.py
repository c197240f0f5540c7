"""When an erasure returns, the database has nothing left of what was erased."""

import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import numpy as np
import psycopg
import pytest
from sqlalchemy import select

from hushwave_server.storage import Damaged, Store, Unavailable
from hushwave_server.storage.catalog.tokens import Tokens
from hushwave_server.storage.db import schema, sqlite
from hushwave_server.storage.db.url import sqlite_file
from tests.storage.test_damage import flip_a_bit
from tests.support.postgres import run_sql
from tests.support.reports import append, create, exported_rows
from tests.support.server import wait_until


def everything_in(url):
    """SQLite's files; or PostgreSQL's tables and its statistics of them, with bytes decoded."""
    if file := sqlite_file(url):
        return b"".join(
            each.read_bytes() for each in file.parent.glob("*") if "reserve" not in each.suffix
        )
    rows = [run_sql(url, f"SELECT * FROM {table}") for table in schema.metadata.tables]
    samples = run_sql(
        url,
        "SELECT unnest(most_common_vals::text::text[] || histogram_bounds::text::text[]) "
        "FROM pg_stats WHERE schemaname = 'public'",
    )
    cells = [cell for table in rows for row in table for cell in row]
    cells += [bytes.fromhex(each[2:]) if each.startswith("\\x") else each for (each,) in samples]
    return b"\n".join(each if isinstance(each, bytes) else str(each).encode() for each in cells)


def names(prefix, count):
    return [f"{prefix}-{number:05}-home" for number in range(count)]


def trickle_in(store, stored, devices, slot):
    """In random order over several folds, so that rows are moved between pages."""
    for part in np.array_split(np.random.default_rng(0).permutation(devices), 10):
        append(store, stored, (part.tolist(), slot, 1, 1))
        store.describe(stored)


@contextmanager
def questions_running(store, stored):
    stop = threading.Event()

    def ask():
        while not stop.is_set():
            with store.reports(stored):
                stop.wait(0.03)

    with ThreadPoolExecutor() as threads:
        running = [threads.submit(ask) for _ in range(3)]
        try:
            yield
        finally:
            stop.set()
    for each in running:
        each.result()


@pytest.mark.parametrize("erasure", ["device", "time", "stream"])
def test_no_name_is_left_though_questions_keep_running(store, database_url, erasure):
    stored, other = create(store), create(store, name="other")
    gone, kept = names("gone", 1 if erasure == "device" else 3000), names("kept", 50)
    trickle_in(store, other, kept, 9)
    append(store, stored, (names("stays", 5), 9, 1, 1), (gone * 2, 0, 1, 1))
    trickle_in(store, stored, gone * 10 if erasure == "device" else gone, 1)
    if erasure != "time":
        Tokens(store.database).issue_to_devices(stored, gone)
        for address in ("old", "new"):
            store.set_labels(stored, {name: {"address": f"{name} {address}"} for name in gone})
    if not store.database.is_sqlite:
        run_sql(database_url, "ANALYZE")
    assert b"gone-" in everything_in(database_url)

    with questions_running(store, other):
        if erasure == "device":
            store.erase_device(stored, gone[0])
        elif erasure == "time":
            store.erase_before(stored, 5)
        else:
            store.delete_stream("meters")
        left = everything_in(database_url)
    assert b"gone-" not in left and b"kept-00049" in left
    assert len(exported_rows(store, other)) == 50 and store.verify(other) == []


def test_copies_left_where_sqlite_moved_rows_from_are_wiped_for_good(sqlite_url):
    with Store(sqlite_url) as store:
        stored = create(store)
        devices = names("a", 6000)
        gone = devices[::2]
        for part in np.array_split(np.random.default_rng(0).permutation(devices), 30):
            append(store, stored, (part.tolist(), np.where(np.isin(part, gone), 0, 9), 1, 1))
            store.describe(stored)
        store.erase_before(stored, 5)
        trickle_in(store, stored, [name + "s" for name in devices[1::2]], 9)
        left = everything_in(sqlite_url)
        assert [name for name in gone if name.encode() in left] == []
        assert len(exported_rows(store, stored)) == 6000
        with store.database.read() as connection:
            assert connection.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"


def test_no_report_of_an_erased_device_is_left_in_sqlites_files(sqlite_url):
    with Store(sqlite_url) as store:
        stored = create(store)
        z1, z2 = stored.parameters.privatize(
            np.zeros(16384), random_bytes=np.random.default_rng(0).bytes
        )
        append(store, stored, ("gone", range(16384), z1, z2))
        store.describe(stored)
        with store.database.read() as connection:
            tile = connection.scalar(select(schema.tiles.c.blob))
        pieces = [tile[at : at + 64] for at in range(64, len(tile) - 64, 1000)]
        pieces.append(z1[1000:1128].astype(stored.parameters.mechanism.step_type).tobytes())
        assert pieces[0] in everything_in(sqlite_url)
        store.erase_device(stored, "gone")
        left = everything_in(sqlite_url)
        assert not any(piece in left for piece in pieces)


def test_what_an_earlier_release_left_behind_goes_when_the_database_is_opened(database_url):
    with Store(database_url) as store:
        trickle_in(store, create(store), names("gone", 500), 0)
    if file := sqlite_file(database_url):
        with closing(sqlite3.connect(file)) as old:
            old.executescript(
                "PRAGMA user_version=0; PRAGMA secure_delete=FAST; DELETE FROM devices"
            )
    else:
        run_sql(database_url, "ALTER TABLE devices ALTER name SET STATISTICS -1")
        run_sql(database_url, "ANALYZE; DELETE FROM devices")
    assert b"gone-" in everything_in(database_url)
    with Store(database_url):
        assert b"gone-" not in everything_in(database_url)


def test_an_erasure_that_a_backup_keeps_from_wiping_says_so_and_is_finished_later(
    sqlite_url, monkeypatch
):
    monkeypatch.setattr(sqlite, "_LONG_WAIT_SECONDS", 0)
    with closing(sqlite3.connect(sqlite_file(sqlite_url))) as backup:
        with Store(sqlite_url) as store:
            trickle_in(store, create(store), names("gone", 50), 0)
            backup.execute("BEGIN")
            backup.execute("SELECT * FROM devices").fetchall()
            with pytest.raises(Unavailable, match="a backup or another long reader"):
                store.delete_stream("meters")
        backup.rollback()
        with Store(sqlite_url):
            assert b"gone-" not in everything_in(sqlite_url)


def test_questions_go_on_while_an_erasure_waits_for_a_backup(sqlite_url):
    with closing(sqlite3.connect(sqlite_file(sqlite_url))) as backup, Store(sqlite_url) as store:
        stored = create(store)
        trickle_in(store, stored, names("home", 50), 0)
        backup.execute("BEGIN")
        backup.execute("SELECT * FROM devices").fetchall()
        with ThreadPoolExecutor() as threads:
            erasure = threads.submit(store.erase_device, stored, "home-00007-home")
            wait_until(lambda: store.describe(stored).reports == 49)
            for _ in range(10):
                with store.reports(stored):
                    time.sleep(0.1)
            backup.rollback()
            assert erasure.result() == 1
        assert b"home-00007" not in everything_in(sqlite_url)


def test_ingest_goes_on_while_the_file_is_wiped_and_brings_no_copy_back(sqlite_url, monkeypatch):
    devices = names("a", 2000)
    gone, zero = devices[::2], sqlite.zero_unallocated_space

    def zero_amid_writes(file, roots, only=None):
        if only is None:
            trickle_in(store, stored, [name + "s" for name in devices[1::2]], 9)
            # A checkpoint must leave the file alone.
            with closing(sqlite3.connect(sqlite_file(sqlite_url))) as other:
                _, frames, moved = other.execute("PRAGMA wal_checkpoint").fetchone()
            assert frames > moved == 0
            return zero(file, roots)
        zero(file, roots, only)
        file.seek(0)
        wiped = file.read()
        zero(file, roots)
        file.seek(0)
        assert file.read() == wiped, "the second pass has missed a page"
        return None

    with Store(sqlite_url) as store:
        stored = create(store)
        for part in np.array_split(np.random.default_rng(0).permutation(devices), 15):
            append(store, stored, (part.tolist(), np.where(np.isin(part, gone), 0, 9), 1, 1))
            store.describe(stored)
        monkeypatch.setattr(sqlite, "zero_unallocated_space", zero_amid_writes)
        store.erase_before(stored, 5)
        left = everything_in(sqlite_url)
        assert [name for name in gone if name.encode() in left] == []
        assert len(exported_rows(store, stored)) == 2000
        with store.database.read() as connection:
            assert connection.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"


def test_erasures_that_wait_for_postgres_to_vacuum_leave_ingest_a_connection(postgres_url):
    with Store(postgres_url) as store, ThreadPoolExecutor(8) as threads:
        stored, gone = create(store), names("gone", 8)
        append(store, stored, (gone, 0, 1, 1))
        store.describe(stored)
        with psycopg.connect(postgres_url) as maintenance:
            # As an operator's VACUUM, ANALYZE or REINDEX CONCURRENTLY does.
            maintenance.execute("LOCK tiles IN SHARE UPDATE EXCLUSIVE MODE")
            erasures = [threads.submit(store.erase_device, stored, name) for name in gone]
            wait_until(
                lambda: store.describe(stored).reports == 0 or any(e.done() for e in erasures)
            )
            append(store, stored, ("kept", 0, 1, 1))
        assert [each.result() for each in erasures] == [1] * 8


def test_a_damaged_inbox_row_escapes_neither_export_nor_erasure(store, database_url):
    stored = create(store)
    with store.database.lock(stored.key):
        append(store, stored, ("gone-1", [0, 1], 0, 0), ("kept", 2, 0, 0))
        flip_a_bit(store, stored, schema.inbox)
    with pytest.raises(Damaged, match="of inbox"):
        store.export(stored)

    store.erase_device(stored, "gone-1")
    assert b"gone-" not in everything_in(database_url)
    assert "its 2 reports are lost" in store.verify(stored, repair=True)[0]
    assert exported_rows(store, stored) == [("kept", 2, 0, 0)]
