"""Small posts, which the connection answers by itself, on a real server in this process."""

import gzip
import json
import select
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest

from hushwave_server import serving
from hushwave_server.api.http import connection as http_connection
from hushwave_server.api.http import shortcut
from hushwave_server.api.http.small_posts import small_post
from hushwave_server.demo.hosting import temporary_server
from hushwave_server.storage import Unavailable
from hushwave_server.storage.ingest import inbox
from hushwave_shared import limits
from tests.api.calls import JSON, REPORT, assert_problem, bearer, connect, head, read_response
from tests.support.server import PATIENCE_SECONDS, is_listening, wait_until

STREAM = {"name": "homes", "alpha": 1.0, "kernel": {"name": "range", "low": 0, "high": 2}}
REPORTS = "/v1/streams/homes/reports"
BODY = json.dumps(REPORT).encode()
HEALTH = b"GET /healthz HTTP/1.1\r\n\r\n"
LAST = b"GET /healthz HTTP/1.1\r\nConnection: close\r\n\r\n"


def post(body=BODY, target=REPORTS, headers=None):
    return head(target, JSON | {"Content-Length": len(body)} | (headers or {})) + body


class Watched:
    """A server whose commits can be held up or made to fail, and whose shortcuts are counted."""

    def __init__(self, monkeypatch):
        self.shortcuts, self.failure = 0, None
        self.is_committing, self.may_commit = threading.Event(), threading.Event()
        self.may_commit.set()
        append, take_reports = inbox.append, shortcut.take_reports

        def held_append(*arguments):
            self.is_committing.set()
            self.may_commit.wait(PATIENCE_SECONDS)
            if self.failure:
                raise self.failure
            return append(*arguments)

        def counted(*arguments):
            self.shortcuts += 1
            return take_reports(*arguments)

        monkeypatch.setattr(inbox, "append", held_append)
        monkeypatch.setattr(shortcut, "take_reports", counted)

    @contextmanager
    def running(self):
        with temporary_server(0) as self.hosted:
            self.port = self.hosted.port
            self.call("POST", "/v1/streams", json=STREAM)
            grant = {"role": "ingest", "stream": "homes"}
            self.token = self.call("POST", "/v1/tokens", json=grant).json()
            yield self

    def call(self, method, target, **options):
        url, headers = self.hosted.url + target, bearer(self.hosted.admin_token)
        return httpx.request(
            method, url, headers=headers, trust_env=False, verify=False, **options
        ).raise_for_status()

    def post(self, body=BODY, target=REPORTS, headers=None):
        return post(body, target, bearer(self.token["token"]) | (headers or {}))

    def catch_up(self):
        """Return once the server has read what was sent to it before."""
        self.call("GET", "/healthz")

    def send_and_hold(self, connection):
        self.is_committing.clear()
        self.may_commit.clear()
        connection.sendall(self.post())
        assert self.is_committing.wait(PATIENCE_SECONDS)


@pytest.fixture
def watched(monkeypatch):
    with Watched(monkeypatch).running() as running:
        yield running
        running.may_commit.set()


def exchange(connection, request):
    connection.sendall(request)
    return read_response(connection)


def statuses_until_closed(connection):
    with connection.makefile("rb") as reader:
        return [int(each[:3]) for each in reader.read().split(b"HTTP/1.1 ")[1:]]


@pytest.mark.parametrize(
    "data",
    [
        post() + b"\r\n",
        post() + post(),
        post(b"")[:-4],
        post(b" " * 2**16),
        post(b"", headers={"Content-Length": 2**16 + 1}),
        post().replace(b"POST", b"PUT"),
        post().replace(b"Content-Length", b"Length"),
        post().replace(b"Host: test", b"Host: test\r\nhost: other"),
        post().replace(b"Host: test", b"Host : test"),
        post(target=REPORTS + "?device=a"),
        post(target="/v1/streams/h%6Fmes/reports"),
        post(target="/v1/streams/a?b/reports"),
        post(target="/v1/tokens"),
        post(gzip.compress(BODY), headers={"Content-Encoding": "gzip"}),
        post(headers={"Transfer-Encoding": "chunked"}),
        post(headers={"Expect": "100-continue"}),
        post(headers={"Origin": "https://example.org"}),
        post(headers={"Connection": "Upgrade", "Upgrade": "h2c"}),
        post(headers=dict.fromkeys(range(limits.MAX_HEADERS), "")),
    ],
    ids=lambda _: "",
)
def test_anything_but_one_plain_post_is_left_to_uvicorn(data):
    assert small_post(post())
    assert small_post(data) is None


def test_the_shortcut_answers_and_counts_as_the_ordinary_way_does(watched):
    reader = watched.call("POST", "/v1/tokens", json={"role": "read"}).json()["token"]
    cases = [
        (202, watched.post()),
        (202, watched.post(headers={"Connection": "close"})),
        (202, watched.post(headers={"Connection": "keep-alive"}).replace(b"/1.1", b"/1.0")),
        (401, post()),
        (403, post(headers=bearer(reader))),
        (404, watched.post(BODY, "/v1/streams/other/reports", bearer(watched.hosted.admin_token))),
        (409, watched.post(headers={"Hushwave-Stream-Id": "earlier"})),
        (415, watched.post(headers={"Content-Type": "text/plain"})),
        (422, watched.post(b"")),
        (503, watched.post()),
    ]
    for count, (status, request) in enumerate(cases, 1):
        watched.failure = Unavailable("no disk") if status == 503 else None
        seen = []
        # HTTP lets an empty line come before a request, and the shortcut does not.
        for start in (b"", b"\r\n"):
            with connect(watched) as connection:
                response = exchange(connection, start + request)
                if "connection" in response.headers:
                    assert connection.recv(1) == b""
                else:
                    assert exchange(connection, HEALTH).is_success
            assert response.status_code == status
            assert response.headers.pop("date")
            seen.append((response.headers, response.content))
        assert seen[0] == seen[1]
        assert watched.shortcuts == count
    metrics = watched.call("GET", "/metrics").text
    assert 'hushwave_request_seconds_count{route="send_reports",status="202"} 6.0' in metrics
    assert "hushwave_reports_accepted_total 6.0" in metrics


def test_a_revoked_token_is_refused_at_once_though_its_head_is_remembered(watched):
    with connect(watched) as connection:
        assert exchange(connection, watched.post()).status_code == 202
        watched.call("DELETE", f"/v1/tokens/{watched.token['id']}")
        assert_problem(exchange(connection, watched.post()), 401, "unauthorized", "Authorization")
    assert watched.shortcuts == 2


def test_a_post_may_be_cut_anywhere(watched):
    request = watched.post()
    with connect(watched) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for cut in range(len(request)):
            connection.sendall(request[:cut])
            time.sleep(0.001)
            assert exchange(connection, request[cut:]).json() == {"accepted": 1}


def test_a_post_whose_body_follows_its_head_takes_the_shortcut(watched):
    with connect(watched) as connection:
        connection.sendall(watched.post().removesuffix(BODY))
        watched.catch_up()
        assert exchange(connection, BODY).json() == {"accepted": 1}
    assert watched.shortcuts == 1


@pytest.mark.parametrize("pieces", [[BODY[:3], BODY[3:9], BODY[9:] + LAST], [BODY + LAST]])
def test_a_body_may_trickle_in_or_come_with_the_next_request(watched, pieces):
    with connect(watched) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for piece in (watched.post().removesuffix(BODY), *pieces):
            connection.sendall(piece)
            watched.catch_up()
        assert statuses_until_closed(connection) == [202, 200]


@pytest.mark.parametrize("start", [b"", b"\r\n"], ids=["shortcut", "ordinary"])
def test_a_post_inside_the_body_of_another_request_is_no_request(watched, start):
    inner = watched.post()
    with connect(watched) as connection:
        refused = exchange(connection, start + head(REPORTS, {"Content-Length": len(inner)}))
        assert refused.status_code == 401
        connection.sendall(inner)
        assert not select.select([connection], [], [], 0.1)[0]
        assert exchange(connection, HEALTH).status_code == 200
    assert watched.shortcuts == (0 if start else 1)


def test_a_post_that_is_cut_short_is_not_stored_though_its_start_is_valid(watched):
    with connect(watched) as connection:
        connection.sendall(watched.post(BODY + b" ")[:-1])
    wait_until(lambda: 'send_reports",status="400"' in watched.call("GET", "/metrics").text)
    assert watched.call("GET", "/v1/streams/homes").json()["reports"] == 0


def test_a_connection_that_owes_a_body_is_closed_to_make_room(watched, monkeypatch):
    with connect(watched) as connection:
        connection.sendall(watched.post().removesuffix(BODY))
        wait_until(lambda: watched.shortcuts)
        monkeypatch.setattr(http_connection, "connection_limit", lambda: 1)
        watched.catch_up()
        assert connection.recv(1) == b""


@pytest.mark.parametrize("start", [b"", b"\r\n"], ids=["shortcut", "ordinary"])
def test_replies_follow_the_commit_and_keep_their_order(watched, start):
    with connect(watched) as connection:
        connection.sendall(start)
        watched.send_and_hold(connection)
        for request in (watched.post(b"{}"), HEALTH, post(headers={"Connection": "close"})):
            connection.sendall(request)
            assert not select.select([connection], [], [], 0.05)[0]
        watched.may_commit.set()
        assert statuses_until_closed(connection) == [202, 422, 200, 401]


def test_a_sender_that_leaves_before_its_reply_harms_nothing(watched, caplog):
    with connect(watched) as connection:
        watched.send_and_hold(connection)
    with connect(watched) as connection:
        assert exchange(connection, HEALTH).is_success
        watched.may_commit.set()
        assert exchange(connection, watched.post(BODY.replace(b"m1", b"m2"))).status_code == 202
    assert watched.call("GET", "/v1/streams/homes").json()["reports"] == 2
    assert not caplog.records


def test_a_connection_that_is_owed_a_reply_is_not_closed_to_make_room(watched, monkeypatch):
    with connect(watched) as connection:
        watched.send_and_hold(connection)
        monkeypatch.setattr(http_connection, "connection_limit", lambda: 1)
        with connect(watched) as other:
            assert_problem(read_response(other), 429, "busy")
        watched.may_commit.set()
        assert read_response(connection).status_code == 202


def test_a_shutdown_answers_the_posts_under_way(monkeypatch):
    watched = Watched(monkeypatch)

    def commit_once_stopping():
        wait_until(lambda: not is_listening(watched.port))
        assert idle.recv(1) == b""
        begun.sendall(BODY)
        watched.may_commit.set()

    with ThreadPoolExecutor(1) as pool, watched.running():
        idle, begun, owed = (connect(watched) for _ in range(3))
        begun.sendall(watched.post().removesuffix(BODY))
        assert exchange(idle, watched.post()).status_code == 202
        watched.send_and_hold(owed)
        committing = pool.submit(commit_once_stopping)
    with idle, begun, owed:
        committing.result()
        for response in map(read_response, (begun, owed)):
            assert (response.status_code, response.headers["connection"]) == (202, "close")


def test_a_connection_is_closed_when_silent_but_not_while_it_waits(monkeypatch):
    monkeypatch.setattr(serving, "_KEEP_ALIVE_SECONDS", 1)
    with Watched(monkeypatch).running() as watched, connect(watched) as connection:
        watched.send_and_hold(connection)
        with connect(watched) as bodiless:
            bodiless.sendall(watched.post().removesuffix(BODY))
            assert bodiless.recv(1) == b""
        time.sleep(0.1)
        watched.may_commit.set()
        assert read_response(connection).status_code == 202
        time.sleep(0.2)
        sent_at = time.monotonic()
        assert exchange(connection, watched.post()).status_code == 202
        assert connection.recv(1) == b""
        assert time.monotonic() - sent_at >= 1
