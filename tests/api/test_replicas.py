"""What one replica remembers must not outlive what another changes."""

import pytest

from hushwave_shared.wire import STREAM_ID_HEADER
from tests.api.calls import assert_problem, bearer, exported, get, holder_of, issue, path, report
from tests.support.reports import KERNELS
from tests.support.server import RunningServer, wait_until

ORIGIN = "https://charts.example"


@pytest.fixture(scope="module")
def replica(postgres_server):
    settings = {"HUSHWAVE_CORS_ORIGINS": f"http://localhost:3000, {ORIGIN}/"}
    with RunningServer(postgres_server.database_url, env=settings) as running:
        yield running


def remade(server, stream, kernel):
    server.http.delete(path(stream)).raise_for_status()
    return server.create_stream(name=stream.name, kernel=KERNELS[kernel])


def test_a_stream_made_again_elsewhere_is_used_at_once(postgres_server, replica):
    stream = postgres_server.create_stream()
    report(replica, stream).raise_for_status()

    stream = remade(postgres_server, stream, "laplace")
    assert report(replica, stream, z1=-0.5).status_code == 202
    assert exported(replica, stream) == [("m1", 0, -0.5, 1)]

    stream = remade(postgres_server, stream, "range")
    assert_problem(report(replica, stream, z1=-0.5), 422, "invalid-input", "z1")

    stream = remade(postgres_server, stream, "range")
    assert report(replica, stream, {STREAM_ID_HEADER: stream.id}).status_code == 202
    assert get(replica, stream, "/estimate")["reports"] == 1

    stream = remade(postgres_server, stream, "range")
    assert get(replica, stream, "/estimate")["reports"] == 0


def test_a_remembered_token_does_not_open_a_stream_made_again(postgres_server, replica):
    stream = postgres_server.create_stream()
    writer, reader = (holder_of(replica, role=r, stream=stream.name) for r in ("ingest", "read"))
    report(replica, stream, writer).raise_for_status()
    replica.http.get(path(stream, "/estimate"), headers=reader).raise_for_status()
    remade(postgres_server, stream, "range")
    assert report(replica, stream, writer).status_code == 401
    for rest in ("", "/estimate"):
        assert replica.http.get(path(stream, rest), headers=reader).status_code == 401
    new_writer = holder_of(postgres_server, role="ingest", stream=stream.name)
    assert report(replica, stream, new_writer).status_code == 202


def test_a_poll_sees_a_report_that_another_replica_acknowledged(postgres_server, replica):
    stream, etag = postgres_server.create_stream(), '"none"'
    for count in range(1, 4):
        report(postgres_server, stream, index=count)
        response = replica.http.get(path(stream, "/estimate"), headers={"If-None-Match": etag})
        assert response.json()["reports"] == count
        etag = response.headers["etag"]
    elsewhere = postgres_server.http.get(path(stream, "/estimate"), headers={"If-None-Match": etag})
    assert elsewhere.status_code == 304


def test_a_revocation_reaches_another_replica(postgres_server, replica):
    issued = issue(postgres_server, role="read")

    def status():
        return replica.http.get("/v1/access", headers=bearer(issued["token"])).status_code

    assert status() == 200
    postgres_server.http.delete(f"/v1/tokens/{issued['id']}")
    wait_until(lambda: status() == 401)


def test_browsers_are_let_in_from_the_listed_origins_only(postgres_server, replica):
    stream = replica.create_stream()

    def allowed(server, origin):
        asking = {"Access-Control-Request-Method": "POST", "Origin": origin}
        asking["Access-Control-Request-Headers"] = "authorization,content-type,hushwave-stream-id"
        preflight = server.http.options(path(stream, "/reports"), headers=asking)
        answers = [report(server, stream, {"Origin": origin}, z2=z2) for z2 in (0, 99)]
        origins = {each.headers.get("access-control-allow-origin") for each in answers}
        return preflight.status_code, origins

    putting = {"Access-Control-Request-Method": "PUT", "Origin": ORIGIN}
    assert replica.http.options(path(stream, "/labels"), headers=putting).status_code == 200
    assert allowed(replica, ORIGIN) == (200, {ORIGIN})
    assert allowed(replica, "https://other.example") == (403, {None})
    assert allowed(postgres_server, ORIGIN) == (405, {None})
