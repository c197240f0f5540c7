"""One caller, careless or hostile, does not keep the server from the others."""

import json
import resource
import select
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx
import numpy as np
import pytest

from hushwave_server.demo.hosting import temporary_server
from hushwave_shared import Stream, encode_batch, limits
from tests.api.calls import (
    BINARY,
    JSON,
    assert_problem,
    bearer,
    connect,
    get,
    head,
    path,
    read_response,
)
from tests.support.server import PATIENCE_SECONDS, RunningServer, wait_until

STREAM = {"name": "homes", "alpha": 1.0, "kernel": {"name": "range", "low": 0, "high": 2}}


def long_batch(stream, reports, device="a-meter-with-a-long-name"):
    return encode_batch(stream, device, np.arange(reports), 7, 1)


def start_export(server, token, name):
    """A connection that asks for an export, and the status of its answer. It reads no further."""
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.settimeout(PATIENCE_SECONDS)
    connection.connect(("127.0.0.1", server.port))
    request = f"GET /v1/streams/{name}/reports HTTP/1.1\r\nAuthorization: Bearer {token}\r\n\r\n"
    connection.sendall(request.encode())
    return connection, int(connection.recv(12, socket.MSG_WAITALL).split()[1])


def stall_upload(server, stream):
    connection = connect(server)
    headers = bearer(server.admin_token) | BINARY | {"Content-Length": limits.MAX_BODY_BYTES}
    with suppress(ConnectionError):
        connection.sendall(head(path(stream, "/reports"), headers))
        connection.sendall(bytes(limits.MAX_BODY_BYTES - 1))
    return connection


def post_until_taken(server, stream, body, headers):
    def is_taken():
        with httpx.Client(headers=server.http.headers, trust_env=False) as http:
            url = server.url + path(stream, "/reports")
            response = http.post(url, content=body, headers=headers, timeout=PATIENCE_SECONDS)
        if response.status_code != 202:
            assert response.status_code in (408, 429), response.text
        return response.status_code == 202

    wait_until(is_taken, "a large post to be taken")


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_the_server_outlasts_four_kinds_of_overload_at_once_in_a_gibibyte(sqlite_url):
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 8192), most_files))
    rows = np.arange(1_200_000)
    columns = {
        "device": [f"m{row // 6}" for row in rows.tolist()],
        "index": (rows % 6 + 900).tolist(),
    }
    columns |= {"z1": (rows % 256).tolist(), "z2": (rows % 2).tolist()}
    large_json = json.dumps(columns, separators=(",", ":")).encode()
    assert len(large_json) > 22_000_000

    # A cap on address space is stricter than one on memory. BLAS would reserve some for each core.
    capped = ["prlimit", "--nofile=1024", f"--as={2**30}", "env", "OPENBLAS_NUM_THREADS=1"]
    with RunningServer(sqlite_url, launcher=capped) as server, ExitStack() as held:
        exported, posted = server.create_stream(), server.create_stream()
        post_until_taken(server, exported, long_batch(exported, 2_000_000), BINARY)
        for _ in range(1050):
            held.enter_context(connect(server))
        statuses = []
        for _ in range(80):
            connection, status = start_export(server, server.admin_token, exported.name)
            held.enter_context(connection)
            statuses.append(status)
        for _ in range(8):
            held.enter_context(stall_upload(server, posted))
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda _: post_until_taken(server, posted, large_json, JSON), range(8)))

        assert statuses[: limits.MAX_CONCURRENT_EXPORTS + 1] == [
            200
        ] * limits.MAX_CONCURRENT_EXPORTS + [429]
        assert httpx.get(f"{server.url}/healthz", trust_env=False).status_code == 200
        wait_until(lambda: get(server, posted)["reports"] == rows.size, "the fold")
        assert "Error" not in server.log


@pytest.fixture
def hosted(monkeypatch):
    """A server in this process, with room for one export and one large upload, and no patience."""
    monkeypatch.setattr(limits, "MAX_CONCURRENT_EXPORTS", 1)
    monkeypatch.setattr(limits, "MAX_BODY_BYTES_IN_FLIGHT", limits.MAX_BODY_BYTES)
    monkeypatch.setattr(limits, "MAX_EXPORT_STALL_SECONDS", 0.2)
    monkeypatch.setattr(limits, "MAX_UPLOAD_STALL_SECONDS", 0.2)
    with temporary_server(0) as running:
        yield running


def client_of(hosted):
    return httpx.Client(
        base_url=hosted.url,
        headers=bearer(hosted.admin_token),
        timeout=PATIENCE_SECONDS,
        trust_env=False,
    )


def test_a_stalled_upload_makes_way_for_another_and_is_told_why(hosted):
    stream = Stream(**STREAM)
    with client_of(hosted) as http:
        http.post("/v1/streams", json=STREAM)
        with stall_upload(hosted, stream) as stalled:
            body = long_batch(stream, 1_000_000)

            def is_cut_off():
                http.post(path(stream, "/reports"), content=body, headers=BINARY)
                return select.select([stalled], [], [], 0)[0]

            wait_until(is_cut_off)
            assert read_response(stalled).status_code in (408, 429)
            assert http.post(path(stream, "/reports"), content=body, headers=BINARY).is_success


def test_an_unread_export_makes_way_for_another_and_does_not_pass_for_whole(hosted):
    stream = Stream(**STREAM)
    with client_of(hosted) as http:
        http.post("/v1/streams", json=STREAM)
        http.post(path(stream, "/reports"), content=long_batch(stream, 500_000), headers=BINARY)
        unread, status = start_export(hosted, hosted.admin_token, stream.name)
        with unread:
            assert status == 200

            def exports():
                response = http.get(path(stream, "/reports"), params={"to": 3})
                if response.status_code != 200:
                    assert_problem(response, 429, "busy")
                return response.is_success and response.text

            assert wait_until(exports).count("\n") == 4
            unread.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**20)
            with unread.makefile("rb") as rest:
                assert not rest.read().endswith(b"\r\n0\r\n\r\n")
