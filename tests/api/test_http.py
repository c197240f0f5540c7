import json
from contextlib import suppress

import pytest

from hushwave_server.demo.hosting import temporary_server
from hushwave_shared import limits
from tests.api.calls import (
    JSON,
    REPORT,
    assert_problem,
    bearer,
    connect,
    head,
    path,
    read_response,
    report,
)


def test_unknown_routes_and_methods_get_the_same_shape_of_error(server):
    assert_problem(server.http.get("/v1/stream"), 404, "not-found")
    assert_problem(server.http.get("/v1/streams/"), 404, "not-found")
    response = server.http.put("/v1/streams/any/reports")
    assert_problem(response, 405, "method-not-allowed")
    assert response.headers["allow"] == "DELETE, GET, POST"


def test_reports_take_no_query(server):
    response = server.http.post(path(server.create_stream(), "/reports?device=a"), json=REPORT)
    assert_problem(response, 422, "invalid-input", "device")


def test_broken_http_gets_the_same_shape_of_error(server):
    with connect(server) as connection:
        connection.sendall(b"not http\r\n\r\n")
        assert_problem(read_response(connection), 400, "malformed")


@pytest.mark.parametrize(
    "earlier",
    [
        b"",
        b"GET /healthz HTTP/1.1\r\n\r\n",
        b"GET /healthz HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n",
    ],
    ids=["first", "later", "trailer"],
)
def test_a_head_without_end_is_refused(server, earlier):
    with connect(server) as connection:
        if earlier:
            connection.sendall(earlier)
            assert read_response(connection).status_code == 200
        start = b"Padding: " if b"chunked" in earlier else b"GET / HTTP/1.1\r\nPadding: "
        connection.sendall(start.ljust(limits.MAX_HEAD_BYTES + 1, b"x"))
        assert_problem(read_response(connection), 400, "malformed")


def test_a_head_of_many_short_headers_is_refused(server):
    start = b"GET /healthz HTTP/1.1\r\n" + b"a:b\r\n" * limits.MAX_HEADERS
    with connect(server) as connection:
        connection.sendall(start + b"\r\n")
        assert read_response(connection).status_code == 200
        connection.sendall(start + b"a:b\r\n\r\n")
        assert_problem(read_response(connection), 400, "malformed")


def test_requests_may_be_pipelined_but_not_without_end(server):
    def answers_to(count):
        start, received = b"GET /healthz HTTP/1.1\r\n", b""
        with connect(server) as connection, suppress(ConnectionError):
            connection.sendall((start + b"\r\n") * count + start + b"Connection: close\r\n\r\n")
            while part := connection.recv(2**16):
                received += part
        return received.count(b"HTTP/1.1 ")

    assert answers_to(limits.MAX_PIPELINED_REQUESTS) == limits.MAX_PIPELINED_REQUESTS + 1
    assert answers_to(3 * limits.MAX_PIPELINED_REQUESTS) == 0
    assert "Traceback" not in server.log


def test_answers_and_errors_are_neither_stored_nor_sniffed_nor_framed(server):
    stream = server.create_stream()
    for response in (
        server.http.get(path(stream, "/estimate")),
        server.http.get(path(stream, "/reports")),
        server.http.post("/v1/tokens", json={"role": "read"}),
        server.http.get("/nowhere"),
        report(server, stream, z2=99),
    ):
        assert response.headers["cache-control"] == "no-store"
        assert response.headers["x-content-type-options"] == "nosniff"
        assert "frame-ancestors 'none'" in response.headers["content-security-policy"]
        assert "server" not in response.headers


def test_the_demos_server_limits_heads_too():
    with temporary_server(0) as hosted, connect(hosted) as connection:
        connection.sendall(b"GET / HTTP/1.1\r\nPadding: ".ljust(limits.MAX_HEAD_BYTES + 1, b"x"))
        assert_problem(read_response(connection), 400, "malformed")


@pytest.mark.parametrize("is_chunked", [False, True])
@pytest.mark.parametrize("protocol", ["h2c", "websocket"])
def test_an_offer_to_upgrade_is_declined_and_the_body_is_kept(server, protocol, is_chunked):
    stream, body = server.create_stream(), json.dumps(REPORT).encode()
    headers = bearer(server.admin_token) | JSON
    headers |= {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": protocol}
    headers |= {"Transfer-Encoding": "chunked"} if is_chunked else {"Content-Length": len(body)}
    if is_chunked:
        body = b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body)
    request = head(path(stream, "/reports"), headers) + body
    with connect(server) as connection:
        for cut in (len(request), len(request) - len(body), 20):
            connection.sendall(request[:cut])
            connection.sendall(request[cut:])
            assert read_response(connection).json() == {"accepted": 1}


def test_the_server_is_no_proxy(server):
    with connect(server) as connection:
        connection.sendall(b"CONNECT 127.0.0.1:%d HTTP/1.1\r\n\r\n" % server.port)
        assert_problem(read_response(connection), 400, "malformed")
