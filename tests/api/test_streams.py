import json
from datetime import UTC, datetime

import pytest

from tests.api.calls import (
    CLOCK,
    JSON,
    assert_problem,
    exported,
    filled_stream,
    get,
    path,
    report,
    send,
)

STREAM = {"name": "refused", "alpha": 1.0, "kernel": {"name": "range", "low": 0, "high": 2}}


def test_a_stream_is_made_listed_and_deleted(api):
    stream = api.create_stream(unit="kWh", **CLOCK)
    assert get(api, stream) == stream.model_dump(mode="json")
    assert get(api, stream) in api.http.get("/v1/streams").json()["streams"]
    assert_problem(
        api.http.post("/v1/streams", json=STREAM | {"name": stream.name}), 409, "stream-exists"
    )
    assert api.http.delete(path(stream)).status_code == 204
    for rest in ("", "/estimate", "/reports"):
        assert_problem(api.http.get(path(stream, rest)), 404, "unknown-stream")
    assert_problem(report(api, stream), 404, "unknown-stream")
    assert_problem(api.http.delete(path(stream)), 404, "unknown-stream")


def test_a_stream_counts_its_reports_repeats_and_conflicts(api):
    stream = api.create_stream()
    report(api, stream, device=["a", "a", "b"], index=[5, 9, 7])
    report(api, stream, device="a", index=[5, 9], z2=[1, 0])
    counts = {"reports": 3, "devices": 2, "repeats": 2, "conflicts": 1, "pending": 0}
    assert get(api, stream).items() >= (counts | {"first_index": 5, "last_index": 9}).items()


def test_a_name_beyond_ascii_works_in_every_path(api):
    stream = api.create_stream(name="Zähler-電力")
    assert report(api, stream).status_code == 202
    assert get(api, stream, "/estimate")["reports"] == 1
    disposition = api.http.get(path(stream, "/reports")).headers["content-disposition"]
    assert disposition.endswith("Z%C3%A4hler-%E9%9B%BB%E5%8A%9B.csv")


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"name": ""}, "name"),
        ({"name": "../etc"}, "name"),
        ({"name": "a\0b"}, "name"),
        ({"name": "x" * 65}, "name"),
        ({"alpha": 0.01}, "alpha"),
        ({"alpha": 11}, "alpha"),
        ({"alpha": True}, "alpha"),
        ({"alpha": float("nan")}, "alpha"),
        ({"alpha": float("inf")}, "alpha"),
        ({"kernel": {"name": "range", "low": 2, "high": 2}}, "kernel.range.low"),
        ({"kernel": {"name": "gauss"}}, "kernel"),
        ({"max_lag": 10**6}, "max_lag"),
        ({"timezone": "Mars/Olympus"}, "timezone"),
        ({"colour": "red"}, "colour"),
        ({"unit": "\ud800"}, "body"),
    ],
)
def test_bad_parameters_are_refused_by_field(api, change, field):
    response = api.http.post("/v1/streams", content=json.dumps(STREAM | change), headers=JSON)
    assert_problem(response, 422, "invalid-input", field)
    assert api.http.get("/v1/streams/refused").status_code == 404


def test_a_name_in_the_path_is_checked_too(api):
    assert_problem(api.http.get("/v1/streams/a%00b"), 422, "invalid-input", "name")
    assert_problem(api.http.get("/v1/streams/..%2Fetc"), 404, "not-found")


def test_erasing_a_device_leaves_the_estimate_of_the_others_for_good(api):
    stream, columns = filled_stream(api)
    others = api.create_stream(**stream.parameters().model_dump(exclude={"name"}))
    send(api, others, columns.take(columns.device != "meter-2"))
    before = get(api, stream, "/estimate")

    assert api.http.delete(path(stream, "/devices/meter-2")).json() == {"erased": 700}
    send(api, stream, columns)
    assert before != get(api, stream, "/estimate") == get(api, others, "/estimate")


def test_reports_before_a_time_are_erased_for_good(api):
    stream, columns = filled_stream(api, **CLOCK)
    erased = api.http.delete(path(stream, "/reports"), params={"before": "2024-01-02"})
    assert erased.json() == {"erased": 6 * 48}
    send(api, stream, columns)
    assert exported(api, stream) == columns.take(columns.index >= 48).rows()


@pytest.mark.parametrize(
    "query",
    ["", "?before=", "?before=-1", "?before=soon", "?before=20240101", "?before=2999-01-01"],
)
def test_an_erasure_needs_a_clear_bound(api, query):
    stream = api.create_stream(**CLOCK)
    report(api, stream)
    response = api.http.delete(path(stream, f"/reports{query}"))
    assert_problem(response, 422, "invalid-input", "before")
    assert get(api, stream)["reports"] == 1


def test_an_erasure_may_reach_just_past_the_last_report_or_to_the_present(api):
    def erase(stream, before):
        report(api, stream, index=7)
        return api.http.delete(path(stream, "/reports"), params={"before": before})

    untimed = api.create_stream()
    assert_problem(erase(untimed, 9), 422, "invalid-input", "before")
    assert erase(untimed, 8).json() == {"erased": 1}
    assert erase(api.create_stream(**CLOCK), datetime.now(UTC).isoformat()).json() == {"erased": 1}
