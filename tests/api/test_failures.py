"""What callers see when the store fails or is full. The app runs in the test's own process."""

import asyncio
from contextlib import ExitStack

import httpx
import pytest
from sqlalchemy import update

from hushwave_server.api.app import create_app
from hushwave_server.settings import Settings
from hushwave_server.storage import Store, schema
from hushwave_shared import limits
from tests.api.calls import REPORT, assert_problem, bearer
from tests.support.postgres import Cluster
from tests.support.reports import append, create, fleet_reports

STREAM = "/v1/streams/meters"


@pytest.fixture
def open_app():
    with ExitStack() as resources:

        def open_app(url):
            store = resources.enter_context(Store(url))
            stream = create(store, max_lag=8)
            append(store, stream, fleet_reports(stream.parameters, 200, 50))
            store.describe(stream)
            transport = httpx.ASGITransport(create_app(store, Settings(url, "admin", "", ())))
            http = httpx.AsyncClient(transport=transport, base_url="http://test")
            runner = resources.enter_context(asyncio.Runner())

            def call(method, target, **options):
                return runner.run(http.request(method, target, headers=bearer("admin"), **options))

            return store, call

        yield open_app


def test_a_lost_database_gives_503_until_it_is_back(postgres_installed, open_app):
    with Cluster() as cluster:
        _, call = open_app(cluster.new_database())
        needing_it = [
            lambda: call("POST", f"{STREAM}/reports", json=REPORT),
            lambda: call("GET", f"{STREAM}/estimate"),
            lambda: call("GET", "/readyz"),
        ]
        assert all(request().is_success for request in needing_it)
        cluster.crash()
        for request in needing_it:
            assert_problem(response := request(), 503, "unavailable")
            assert response.headers["retry-after"] == "2"
            assert "127.0.0.1" not in response.text
        assert call("GET", "/healthz").is_success
        assert call("GET", "/metrics").is_success
        cluster.start()
        assert all(request().is_success for request in needing_it)


def test_a_full_backlog_gives_429(sqlite_url, open_app, monkeypatch):
    _, call = open_app(sqlite_url)
    monkeypatch.setattr(limits, "MAX_BACKLOG_REPORTS", 0)
    response = call("POST", f"{STREAM}/reports", json=REPORT)
    assert_problem(response, 429, "backlogged")
    assert response.headers["retry-after"] == "1"


def test_running_scans_turn_away_another_scan_but_no_report_or_poll(sqlite_url, open_app):
    store, call = open_app(sqlite_url)
    with ExitStack() as scans:
        for _ in range(limits.MAX_CONCURRENT_SCANS):
            scans.enter_context(store.reports(store.stream("meters"))).sheets()
        assert_problem(call("GET", f"{STREAM}/estimate?from=1"), 429, "busy")
        assert call("POST", f"{STREAM}/reports", json=REPORT).status_code == 202
        assert call("GET", f"{STREAM}/estimate").json()["reports"] == 10_001
    assert call("GET", f"{STREAM}/estimate?from=1").status_code == 200


def test_damage_is_reported_with_its_remedy(sqlite_url, open_app):
    store, call = open_app(sqlite_url)
    with store.database.write() as connection:
        connection.execute(update(schema.tiles).values(blob=b"rotten"))
    for rest in ("/reports", "/estimate?from=1"):
        assert_problem(response := call("GET", STREAM + rest), 500, "damaged")
        assert "verify --repair" in response.text


def test_an_unforeseen_failure_is_logged_and_not_shown(sqlite_url, open_app, monkeypatch, caplog):
    def fail(*arguments):
        raise RuntimeError("inner workings")

    store, call = open_app(sqlite_url)
    monkeypatch.setattr(store, "append", fail)
    monkeypatch.setattr(store, "list_streams", fail)
    for response in (call("POST", f"{STREAM}/reports", json=REPORT), call("GET", "/v1/streams")):
        assert_problem(response, 500, "internal")
        assert "inner workings" not in response.text
    assert [str(record.exc_info[1]) for record in caplog.records] == 2 * ["inner workings"]
