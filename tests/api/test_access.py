import pytest
from fastapi import APIRouter
from sqlalchemy import create_engine, select

from hushwave_server.api.dependencies import check_guarded, needs
from hushwave_server.api.openapi import operations
from hushwave_server.service.authorize import Access
from hushwave_server.storage import Store
from hushwave_server.storage.catalog.tokens import Tokens
from hushwave_server.storage.db import schema
from hushwave_server.storage.db.url import parse_url
from hushwave_shared import limits
from hushwave_shared.access import Grant
from tests.api.calls import (
    CLOCK,
    JSON,
    assert_problem,
    bearer,
    connect,
    exported,
    get,
    head,
    holder_of,
    issue,
    path,
    read_response,
    report,
)
from tests.support.reports import create

OPEN = {"get_liveness", "get_readiness"}
ANSWERS = {"get_estimate", "get_profile", "get_lag_test", "get_independence_test"}
ANSWERS |= {"get_series", "get_comparison", "list_labels"}
ELSEWHERE = OPEN | {"get_access"}
READER = ELSEWHERE | {"list_streams", "get_plan"}


@pytest.mark.parametrize(
    ("grant", "allowed"),
    [
        (None, OPEN),
        ({"role": "ingest", "stream": "own"}, ELSEWHERE | {"get_stream", "send_reports"}),
        ({"role": "ingest", "stream": "other"}, ELSEWHERE),
        ({"role": "read", "stream": "own"}, READER | ANSWERS | {"get_stream"}),
        ({"role": "read", "stream": "other", "export": True}, READER),
        ({"role": "read"}, READER | ANSWERS | {"get_stream", "get_metrics"}),
        (
            {"role": "read", "stream": "own", "export": True},
            READER | ANSWERS | {"get_stream", "export_reports"},
        ),
    ],
)
def test_a_token_opens_exactly_the_routes_of_its_grant(api, grant, allowed):
    streams = {"own": api.create_stream(**CLOCK), "other": api.create_stream()}
    headers = {"Authorization": ""}
    if grant:
        named = {"stream": streams[grant["stream"]].name} if "stream" in grant else {}
        headers = holder_of(api, **grant | named)
    opened = set()
    for template, method, operation in operations(api.http.get("/openapi.json").json()):
        target = template.format(name=streams["own"].name, device="m1", id="0" * 24)
        response = api.http.request(method, target, headers=headers)
        if response.status_code == (403 if grant else 401):
            slug = "forbidden" if grant else "unauthorized"
            assert_problem(response, response.status_code, slug, "Authorization")
        else:
            opened.add(operation["operationId"])
    assert opened == allowed


def test_an_issued_admin_token_can_issue_tokens(api):
    response = api.http.post(
        "/v1/tokens", json={"role": "read"}, headers=holder_of(api, role="admin")
    )
    assert response.status_code == 201


def test_only_the_whole_token_is_recognized(api):
    token = issue(api, role="read")["token"]
    assert api.http.get("/v1/streams", headers={"Authorization": f"bearer  {token}"}).is_success
    near_miss = token[:-1] + ("1" if token.endswith("0") else "0")
    for wrong in (near_miss, token[:-1], api.admin_token[:-1], "\xe9"):
        response = api.http.get(
            "/v1/streams", headers={"Authorization": f"Bearer {wrong}".encode()}
        )
        assert_problem(response, 401, "unauthorized", "Authorization")
        assert response.headers["www-authenticate"] == "Bearer"
        assert wrong not in response.text


@pytest.mark.parametrize("rest", ["/reports", "/device-tokens"])
def test_the_token_is_checked_before_the_body_comes(server, rest):
    target = path(server.create_stream(), rest)
    for token, status in [(bearer("wrong"), 401), (holder_of(server, role="read"), 403)]:
        with connect(server) as connection:
            connection.sendall(head(target, JSON | token | {"Content-Length": 1000}))
            assert read_response(connection).status_code == status


def test_picking_out_a_device_needs_the_export_grant_even_for_a_cached_answer(api):
    stream = api.create_stream(**CLOCK)
    report(api, stream)
    reader, exporter = (holder_of(api, role="read", export=each) for each in (False, True))
    for question in ("/estimate?", "/profile?", "/tests/lag?lag=1&", "/tests/independence?"):
        for spelling in ("device=m1", "%64evice=m1", "device=nobody"):
            target = path(stream, question + spelling)
            known = {"If-None-Match": api.http.get(target, headers=exporter).headers["etag"]}
            assert_problem(api.http.get(target, headers=reader | known), 403, "forbidden", "device")


def test_a_stream_token_sees_its_own_stream_only_and_ingest_sees_no_counts(api):
    stream, _ = api.create_stream(), api.create_stream()
    report(api, stream)
    listed = api.http.get("/v1/streams", headers=holder_of(api, role="read", stream=stream.name))
    assert [each["name"] for each in listed.json()["streams"]] == [stream.name]
    seen = api.http.get(path(stream), headers=holder_of(api, role="ingest", stream=stream.name))
    assert seen.json().items() >= {"id": stream.id, "reports": None, "devices": None}.items()


def test_a_device_token_writes_as_its_device_alone(api):
    stream = api.create_stream()
    issued = api.http.post(path(stream, "/device-tokens"), json={"devices": ["a", "ab"]}).json()
    assert issued["device"] == ["a", "ab"]
    as_a = bearer(issued["token"][0])
    assert report(api, stream, as_a, device=["a", "a"], index=[0, 5]).status_code == 202
    for device in ("ab", ["a", "ab"]):
        assert_problem(
            report(api, stream, as_a, device=device, index=9), 403, "forbidden", "device"
        )
    assert [row[:2] for row in exported(api, stream)] == [("a", 0), ("a", 5)]


def test_tokens_are_listed_in_pages_without_their_secrets(api):
    stream, devices = api.create_stream(), [f"d{number}" for number in range(25)]
    ids = api.http.post(path(stream, "/device-tokens"), json={"devices": devices}).json()["id"]
    listed, query = [], {"stream": stream.name, "limit": 10}
    while query.get("after", True):
        page = api.http.get("/v1/tokens", params=query).json()
        listed += page["tokens"]
        query["after"] = page["next"]
    assert [(each["id"], each["device"]) for each in listed] == list(zip(ids, devices, strict=True))
    assert "token" not in listed[0]
    one = api.http.get("/v1/tokens", params={"stream": stream.name, "device": "d7"}).json()
    assert one == {"tokens": [listed[7]], "next": None}


def test_bad_requests_for_tokens_are_refused(api):
    def ask(**grant):
        return api.http.post("/v1/tokens", json=grant)

    assert_problem(ask(role="ingest"), 422, "invalid-input", "stream")
    assert_problem(ask(role="read", stream="nowhere"), 404, "unknown-stream")
    bulk = path(api.create_stream(), "/device-tokens")
    for devices, field in [
        (["a", "b/c"], "devices.1.device"),
        (["a"] * (limits.MAX_BULK_TOKENS + 1), "devices"),
    ]:
        assert_problem(api.http.post(bulk, json={"devices": devices}), 422, "invalid-input", field)
    assert_problem(api.http.delete("/v1/tokens/%00"), 404, "unknown-token", "id")


@pytest.mark.parametrize("end", ["revocation", "erasure", "deletion"])
def test_a_token_ends_at_once_with_its_revocation_its_device_or_its_stream(api, end):
    stream = api.create_stream()
    issued = issue(api, role="ingest", stream=stream.name, device="m1")
    assert report(api, stream, bearer(issued["token"])).status_code == 202
    ending = {
        "revocation": f"/v1/tokens/{issued['id']}",
        "erasure": path(stream, "/devices/m1"),
        "deletion": path(stream),
    }
    assert api.http.delete(ending[end]).is_success
    if end == "deletion":
        api.create_stream(name=stream.name)
    assert report(api, stream, bearer(issued["token"])).status_code == 401
    assert api.http.get("/v1/tokens", params={"stream": stream.name}).json()["tokens"] == []


def test_a_token_issued_as_its_stream_is_deleted_covers_nothing(database_url):
    with Store(database_url) as store:
        stream, tokens = create(store), Tokens(store.database)
        issued = tokens.issue(Grant(role="read", stream="meters"), stream)
        with store.database.write() as writer:
            writer.execute(schema.streams.delete())
        create(store)
        assert tokens.holders([issued.token.encode()]) == {}


def test_no_token_or_address_reaches_a_table_or_the_log(api):
    stream = api.create_stream()
    token = issue(api, role="ingest", stream=stream.name)["token"]
    report(api, stream, bearer(token) | {"X-Forwarded-For": "203.0.113.9"})
    report(api, stream, bearer(token), reading=0.4242)
    get(api, stream)
    engine = create_engine(parse_url(api.database_url))
    with engine.connect() as connection:
        rows = [connection.execute(select(table)).all() for table in schema.metadata.sorted_tables]
    engine.dispose()
    kept = repr([tuple(row) for table in rows for row in table])
    assert stream.id in kept
    later_log = api.log.partition("HUSHWAVE_ADMIN_TOKEN")[2]
    for secret in (token.rpartition("_")[2], api.admin_token, "203.0.113.9", "127.0.0.1", "0.4242"):
        assert secret not in kept + later_log


def test_a_route_cannot_forget_its_guard_or_read_a_body_before_it():
    router = APIRouter()

    @router.get("/v1/forgot")
    def forgot(): ...

    @router.post("/v1/plain", dependencies=[needs(Access.ADMIN)])
    def plain(grant: Grant): ...

    for route, cause in zip(router.routes, ["needs", "json_body"], strict=True):
        with pytest.raises(TypeError, match=cause):
            check_guarded(route)
