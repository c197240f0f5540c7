"""Requests that many tests make."""

import csv
import io
import socket

import httpx
import numpy as np

from hushwave_shared import encode_batch
from hushwave_shared.wire import BATCH_MEDIA_TYPE
from tests.support.reports import Columns, fleet_reports
from tests.support.server import PATIENCE_SECONDS

REPORT = {"device": "m1", "index": 0, "z1": 7, "z2": 1}
JSON = {"Content-Type": "application/json"}
BINARY = {"Content-Type": BATCH_MEDIA_TYPE}
CLOCK = {"origin": "2024-01-01T00:00:00Z", "interval_seconds": 1800, "timezone": "UTC"}


def path(stream, rest=""):
    return f"/v1/streams/{stream.name}{rest}"


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def issue(server, **grant):
    response = server.http.post("/v1/tokens", json=grant)
    assert response.status_code == 201, response.text
    return response.json()


def holder_of(server, **grant):
    return bearer(issue(server, **grant)["token"])


def report(server, stream, headers=None, **fields):
    return server.http.post(path(stream, "/reports"), json=REPORT | fields, headers=headers)


def send(server, stream, columns):
    body = encode_batch(stream, *columns)
    response = server.http.post(path(stream, "/reports"), content=body, headers=BINARY)
    assert (response.status_code, response.json()) == (202, {"accepted": len(columns.index)})


def label(server, stream, by_device):
    response = server.http.put(path(stream, "/labels"), json=by_device)
    assert response.status_code == 200, response.text
    return response.json()


def filled_stream(server, devices=6, slots=700, **fields):
    """A stream with enough reports for an estimate, and those reports."""
    defaults = {"alpha": 4.0, "kernel": {"name": "range", "low": -3, "high": 3}, "max_lag": 48}
    stream = server.create_stream(**defaults | fields)
    columns = fleet_reports(stream, devices, slots)
    send(server, stream, columns)
    return stream, columns


def sketched_stream(server, devices, epochs):
    """The same under the sketch kernel, with epochs of two days."""
    kernel = {"name": "sketch", "low": -3, "high": 3, "epoch": 96}
    stream = server.create_stream(alpha=4.0, kernel=kernel, max_lag=8, **CLOCK)
    rng = np.random.default_rng(0)
    readings = np.sin(np.arange(96) / 5 + rng.uniform(0, 7, (devices * epochs, 1)))
    names = np.array([f"meter-{number}" for number in range(devices)], dtype=object)
    z1, z2 = stream.privatize(readings, random_bytes=rng.bytes)
    columns = Columns(names.repeat(epochs), np.tile(np.arange(epochs), devices), z1, z2)
    send(server, stream, columns)
    return stream, columns


def get(server, stream, rest="", **query):
    response = server.http.get(path(stream, rest), params=query)
    assert response.status_code == 200, response.text
    return response.json()


def exported(server, stream, **query):
    response = server.http.get(path(stream, "/reports"), params=query)
    assert response.status_code == 200, response.text
    header, *rows = csv.reader(io.StringIO(response.text, newline=""))
    assert header == ["device", "index", "z1", "z2"]
    return sorted((name, int(index), float(z1), float(z2)) for name, index, z1, z2 in rows)


def assert_problem(response, status, slug, field=None):
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    problem = response.json()
    assert problem.pop("title")
    assert problem.pop("detail").startswith(f"{field}: " if field else "")
    named = {"field": field} if field else {}
    assert problem == {"type": f"urn:hushwave:problem:{slug}", "status": status} | named


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=PATIENCE_SECONDS)


def head(target, headers):
    """A POST up to its body, for tests that decide when the body follows."""
    lines = [f"POST {target} HTTP/1.1", "Host: test", *(f"{k}: {v}" for k, v in headers.items())]
    return "\r\n".join([*lines, "", ""]).encode()


def read_response(connection):
    with connection.makefile("rb") as reader:
        status = int(reader.readline().split()[1])
        headers = dict(
            line.decode().strip().split(": ", 1) for line in iter(reader.readline, b"\r\n")
        )
        body = reader.read(int(headers.get("content-length", 0)))
    return httpx.Response(status, headers=headers, content=body)
