import json
import tracemalloc

import numpy as np
import pytest

from hushwave_server.api.http.label_bodies import parse_label_changes
from hushwave_shared import InvalidInput, limits
from tests.api.calls import (
    CLOCK,
    JSON,
    assert_problem,
    exported,
    filled_stream,
    get,
    label,
    path,
    report,
    send,
    sketched_stream,
)
from tests.support.reports import KERNELS, fleet_reports
from tests.support.server import RunningServer

QUESTIONS = [
    ("/estimate", {}),
    ("/estimate", {"within_device": True}),
    ("/estimate", {"from": 100, "to": 555}),
    ("/profile", {}),
    ("/series", {}),
    ("/tests/lag", {"lag": 1}),
    ("/tests/independence", {}),
]


def assert_alike(answer, expected):
    if isinstance(expected, dict):
        assert answer.keys() == expected.keys()
        answer, expected = list(answer.values()), [expected[key] for key in answer]
    if isinstance(expected, list):
        for pair in zip(answer, expected, strict=True):
            assert_alike(*pair)
    elif isinstance(expected, float):
        assert answer == pytest.approx(expected, rel=1e-9, abs=1e-12)
    else:
        assert answer == expected


def assert_segment_is_a_stream(api, stream, columns, questions):
    numbers = {name: int(name.split("-")[1]) for name in columns.device}
    label(api, stream, {k: {"feeder": f"f{n % 3}", "pump": f"{n % 2}"} for k, n in numbers.items()})
    alone = api.create_stream(**stream.parameters().model_dump(mode="json", exclude={"name"}))
    send(api, alone, columns.take(np.array([numbers[name] % 6 == 1 for name in columns.device])))
    where = ["pump:1", "feeder:f1"]
    for question, options in questions:
        expected = get(api, alone, question, **options)
        assert expected["status"] in ("ok", "partial")
        assert_alike(get(api, stream, question, where=where, **options), expected)
    assert exported(api, stream, where=where) == exported(api, alone)


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_segment_answers_as_a_stream_of_its_devices_alone(api, kernel):
    stream = api.create_stream(alpha=4.0, kernel=KERNELS[kernel], max_lag=24, **CLOCK)
    columns = fleet_reports(stream, 360, 600, present=0.9)
    send(api, stream, columns)
    paper = [("/estimate", {"method": "paper"})] * (kernel == "laplace")
    assert_segment_is_a_stream(api, stream, columns, QUESTIONS + paper)


def test_so_does_a_segment_of_a_sketch(server):
    questions = [each for each in QUESTIONS if not each[1] or "lag" in each[1]]
    assert_segment_is_a_stream(server, *sketched_stream(server, 1200, 20), questions)


def test_labels_come_before_reports_and_can_be_changed_and_removed(api):
    stream = api.create_stream()
    report(api, stream, device="a")
    first = {"a": {"feeder": "north", "tariff": "flat"}, "b": {"feeder": "north"}}
    assert label(api, stream, first) == {"devices": 2, "without_reports": 1, "erased": 0}
    report(api, stream, device="b")
    assert [row[0] for row in exported(api, stream, where="feeder:north")] == ["a", "b"]
    assert len(exported(api, stream, where="feeder:north", device="b")) == 1
    assert exported(api, stream, where="tariff:flat", device="b") == []

    label(api, stream, {"a": {"feeder": "south"}, "b": {"tariff": "day"}, "c": {"feeder": None}})
    listed = {"feeder": {"north": 1, "south": 1}, "tariff": {"day": 1, "flat": 1}}
    assert get(api, stream, "/labels") == {"labels": listed, "unlisted": {}}
    assert get(api, stream, "/estimate", where=["feeder:south", "tariff:day"])["status"] == "empty"

    label(api, stream, {"b": {"feeder": None}})
    removal = api.http.delete(path(stream, "/labels"), params={"label": "tariff"})
    assert removal.json() == {"removed": 2}
    assert get(api, stream, "/labels")["labels"] == {"feeder": {"south": 1}}


def test_a_label_change_ends_cached_answers_on_every_replica(postgres_server):
    one = postgres_server
    stream, _ = filled_stream(one, 3, 50)
    label(one, stream, {"meter-0": {"feeder": "north"}})
    target = path(stream, "/estimate?where=feeder:north")
    with RunningServer(one.database_url) as other:
        before = other.http.get(target)
        known = {"If-None-Match": before.headers["etag"]}
        assert other.http.get(target, headers=known).status_code == 304
        label(one, stream, {"meter-1": {"feeder": "north"}})
        after = other.http.get(target, headers=known)
        assert (before.json()["devices"], after.json()["devices"]) == (1, 2)
        one.http.delete(path(stream, "/labels?label=feeder"))
        gone = other.http.get(target, headers={"If-None-Match": after.headers["etag"]})
        assert_problem(gone, 422, "invalid-input", "where")


def test_an_erased_device_loses_its_labels_and_gets_no_more(api):
    stream = api.create_stream()
    report(api, stream, device="a")
    everyone = {name: {"feeder": name} for name in "abc"}
    label(api, stream, everyone)
    for name in "ab":
        api.http.delete(path(stream, f"/devices/{name}"))
    assert get(api, stream, "/labels")["labels"] == {"feeder": {"c": 1}}
    assert label(api, stream, everyone) == {"devices": 1, "without_reports": 1, "erased": 2}
    assert get(api, stream, "/labels")["labels"] == {"feeder": {"c": 1}}


def test_label_text_stays_text(api):
    stream = api.create_stream()
    texts = ["'; DROP TABLE labels; --", "100%", "1_0%", 'a "b" \\', "{x,NULL}", "=1+1", "a/b&c=d"]
    texts += ["Zürich", "zürich", " padded ", "007", "7", "<b>", "😀" * 64]
    report(api, stream, device=[f"m{at}" for at in range(len(texts))], index=[0] * len(texts))
    label(api, stream, {f"m{at}": {text: f"{text}:{text}"[:128]} for at, text in enumerate(texts)})
    for at, text in enumerate(texts):
        (row,) = exported(api, stream, where=f"{text}:" + f"{text}:{text}"[:128])
        assert row[0] == f"m{at}"
    assert sorted(get(api, stream, "/labels")["labels"]) == sorted(texts)


@pytest.mark.parametrize("rest", ["/estimate", "/reports"])
def test_a_wrong_condition_is_told_what_there_is(server, rest):
    stream = server.create_stream()

    def refusal(*where):
        response = server.http.get(path(stream, rest), params={"where": where})
        assert_problem(response, 422, "invalid-input", "where")
        return response.json()["detail"]

    assert "has no labels" in refusal("feeder:north")
    label(server, stream, {f"m{n}": {"feeder": "north", "street": f"s{n:02}"} for n in range(30)})
    assert refusal("Feeder:north").endswith("it has 'feeder', 'street'")
    assert refusal("street:s01", "feeder:North").endswith("no such value; it has 'north'")
    assert refusal("street:x").endswith("'s19' and 10 more")
    assert "as in feeder:north" in refusal("feeder=north")
    assert "two values" in refusal("street:s01", "street:s02")
    assert "control character" in refusal("feeder:\0")
    assert "control character" in refusal("feeder:a\u202eb")


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ('["m1"]', "body"),
        ('{"m1": "north"}', "body"),
        ('{"m1": {"a": "x"}, "m1": {"b": "y"}}', "body"),
        ('{"m1": {"a": "x"', "body"),
        ("[" * 100_000, "body"),
        ('{"m1": {"a": 7}}', "value"),
        ('{"m1": {"a": ["x"]}}', "value"),
        ('{"m1": {"a": ""}}', "value"),
        ('{"m1": {"a": "x\\u0000"}}', "value"),
        ('{"m1": {"a": "\\ud800"}}', "value"),
        ('{"m1": {"a:b": "x"}}', "label"),
        ('{"m1": {"a": "x"}, "m/2": {"a": "x"}}', "device"),
        (json.dumps({"m1": {f"new-{n}": "x" for n in range(limits.MAX_LABELS)}}), "label"),
    ],
    ids=lambda text: text[:40],
)
def test_a_bad_body_changes_nothing(server, body, field):
    stream = server.create_stream()
    label(server, stream, {"m1": {"a": "old"}})
    response = server.http.put(path(stream, "/labels"), content=body, headers=JSON)
    assert_problem(response, 422, "invalid-input", field)
    assert get(server, stream, "/labels")["labels"] == {"a": {"old": 1}}


def test_the_largest_body_is_taken_and_a_larger_one_is_refused_unparsed():
    most = {f"m{n}": {"a": "{[:,"} for n in range(limits.MAX_BULK_LABELS)}
    assert parse_label_changes(json.dumps(most).encode()).root == most
    with pytest.raises(InvalidInput, match="split it"):
        parse_label_changes(json.dumps(most | {"one-more": {"a": "x"}}).encode())
    nested = b"{" + b'"a":[[[[[[[[]]]]]]]],' * 1_000_000 + b"}"
    tracemalloc.start()
    try:
        with pytest.raises(InvalidInput, match="split it"):
            parse_label_changes(nested)
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()
