"""What callers see when the store fails or is full. The app runs in the test's own process."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import httpx
import numpy as np
import pytest
from anyio.from_thread import start_blocking_portal
from sqlalchemy import update

from hushwave_server import estimation
from hushwave_server.api.app import create_app
from hushwave_server.settings import Settings
from hushwave_server.storage import Store, Unavailable
from hushwave_server.storage.db import schema
from hushwave_shared import encode_batch, limits
from tests.api.calls import BINARY, REPORT, assert_problem, bearer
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
            http = httpx.AsyncClient(
                transport=transport, base_url="http://test", headers=bearer("admin")
            )
            loop = resources.enter_context(start_blocking_portal())
            return store, lambda *request, **body: loop.call(
                partial(http.request, *request, **body)
            )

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
    # Only a scan of over a million reports takes a turn.
    long_series = encode_batch(
        store.stream("meters").parameters, "long", np.arange(1_500_000), 7, 1
    )
    accepted = call("POST", f"{STREAM}/reports", content=long_series, headers=BINARY).json()[
        "accepted"
    ]
    with ExitStack() as scans:
        for _ in range(limits.MAX_CONCURRENT_SCANS):
            list(scans.enter_context(store.reports(store.stream("meters"))).scan())
        assert_problem(call("GET", f"{STREAM}/estimate?device=long"), 429, "busy")
        assert call("POST", f"{STREAM}/reports", json=REPORT).status_code == 202
        assert call("GET", f"{STREAM}/estimate").json()["reports"] == accepted + 10_001
    assert call("GET", f"{STREAM}/estimate?device=long").status_code == 200


def test_a_long_computation_holds_up_no_report_and_no_other_poll(sqlite_url, open_app, monkeypatch):
    begun, let_go, quick = threading.Event(), threading.Event(), estimation.independence_test

    def slow(*arguments):
        begun.set()
        let_go.wait()
        return quick(*arguments)

    _, call = open_app(sqlite_url)
    monkeypatch.setattr(estimation, "independence_test", slow)
    with ThreadPoolExecutor() as pool:
        held_up = pool.submit(call, "GET", f"{STREAM}/tests/independence")
        try:
            begun.wait()
            assert call("POST", f"{STREAM}/reports", json=REPORT).status_code == 202
            assert call("GET", f"{STREAM}/estimate").json()["reports"] == 10_001
        finally:
            let_go.set()
    assert held_up.result().json()["reports"] == 10_000


def test_an_export_that_fails_midway_does_not_end_as_if_whole(sqlite_url, open_app, monkeypatch):
    store, call = open_app(sqlite_url)
    first_chunk = next(store.export(store.stream("meters")))

    def failing(*arguments):
        yield first_chunk
        raise Unavailable("gone")

    monkeypatch.setattr(store, "export", failing)
    with pytest.raises(RuntimeError, match="response already started"):
        call("GET", f"{STREAM}/reports")


def test_damage_is_reported_with_its_remedy(sqlite_url, open_app):
    store, call = open_app(sqlite_url)
    with store.database.write() as connection:
        for table in (schema.tiles, schema.patches):
            connection.execute(update(table).values(blob=b"rotten"))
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
