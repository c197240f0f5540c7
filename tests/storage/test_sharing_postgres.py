"""PostgreSQL shared with a pooler, or with a replica that has frozen."""

import os
import signal
import subprocess
import sys

import pytest

from hushwave_server.storage import Store, Unavailable
from hushwave_server.storage.db import postgres_locks
from tests.storage.test_survival import Load
from tests.support.pgbouncer import PGBOUNCER, pgbouncer
from tests.support.postgres import run_sql
from tests.support.reports import append, create, exported_rows, fleet_reports
from tests.support.server import RunningServer

# Stops itself in its first fold: before the write, or with the write all but committed.
FREEZING_REPLICA = """
import os, signal, sys
from sqlalchemy import Engine, event
from hushwave_server.storage import Store

url, *moments = sys.argv[1:]

@event.listens_for(Engine, "after_cursor_execute")
def freeze(connection, cursor, statement, *_):
    if moments and moments[0] in statement:
        moments.clear()
        os.kill(os.getpid(), signal.SIGSTOP)

with Store(url) as store:
    store.describe(store.stream("meters"))
"""


@pytest.fixture
def pooled_url(postgres, postgres_url):
    if PGBOUNCER is None:
        pytest.skip("PgBouncer is not installed")
    with pgbouncer(postgres) as port:
        yield postgres_url.replace(f":{postgres.port}/", f":{port}/")


@pytest.fixture
def short_silence(monkeypatch):
    monkeypatch.setattr(postgres_locks, "_SILENT_SECONDS", 0.5)


def test_behind_pgbouncer_every_post_is_taken_and_counted_once(pooled_url):
    with RunningServer(pooled_url) as server:
        with Load(server, server.create_stream()) as load:
            for _ in range(15):
                load.wait_for_more()
        other = server.create_stream()
        assert server.http.delete(f"/v1/streams/{other.name}").status_code == 204
        assert (load.statuses, server.log.count("ERROR")) == ({202}, 0)
        load.assert_each_report_counts_once()


@pytest.mark.parametrize(
    ("url_fixture", "moment"),
    [("postgres_url", "FROM tiles"), ("pooled_url", "INSERT INTO patches")],
)
def test_a_replica_frozen_in_a_fold_is_passed_and_harms_nothing_when_it_thaws(
    request, short_silence, url_fixture, moment
):
    url = request.getfixturevalue(url_fixture)
    with Store(url) as store:
        stored = create(store)
        reports = fleet_reports(stored.parameters, 20, 30)
        store._scheduler.close()
        append(store, stored, reports.take(reports.index < 20))
        with subprocess.Popen([sys.executable, "-c", FREEZING_REPLICA, url, moment]) as replica:
            try:
                assert os.WIFSTOPPED(os.waitpid(replica.pid, os.WUNTRACED)[1])
                append(store, stored, reports.take(reports.index >= 20))
                assert exported_rows(store, stored) == reports.rows()
                replica.send_signal(signal.SIGCONT)
                assert replica.wait() == 0
            finally:
                replica.kill()
        info = store.describe(stored)
        assert (info.reports, info.repeats, store.verify(stored)) == (600, 0, [])


def test_a_replica_that_is_only_slow_keeps_its_lock(postgres_url, monkeypatch):
    monkeypatch.setattr(postgres_locks, "_HEARTBEAT_SECONDS", 0.05)
    monkeypatch.setattr(postgres_locks, "_SILENT_SECONDS", 2.0)
    with Store(postgres_url) as slow, Store(postgres_url) as other, slow.database.lock(1):
        with pytest.raises(Unavailable, match="busy"), other.database.lock(1, patience=2.5):
            pass
        with slow.database.write():
            pass


def test_a_read_only_database_is_not_ready_until_it_can_be_written_again(postgres_url):
    root, _, name = postgres_url.rpartition("/")

    def set_read_only(value):
        run_sql(
            f"{root}/postgres", f"ALTER DATABASE {name} SET default_transaction_read_only = {value}"
        )

    with RunningServer(postgres_url) as server:
        stream = server.create_stream()
        set_read_only("on")
        sessions = f"FROM pg_stat_activity WHERE datname = '{name}'"
        run_sql(f"{root}/postgres", f"SELECT pg_terminate_backend(pid, 60000) {sessions}")
        assert server.http.get("/readyz").status_code == 503 and "read-only" in server.log
        assert server.http.get(f"/v1/streams/{stream.name}/estimate").status_code == 200
        set_read_only("off")
        assert server.http.get("/readyz").status_code == 200
