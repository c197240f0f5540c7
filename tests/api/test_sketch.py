"""A stream of epochs through the API: what is stored, and that bounds still speak of slots."""

import json
import time

import numpy as np
import pytest

from hushwave_client import Analyst
from hushwave_server import estimation
from tests.api.calls import CLOCK, assert_problem, exported, get, holder_of, path, report, send
from tests.support.reports import Columns
from tests.support.study.epochs import households

DAILY = {"name": "sketch", "low": 0, "high": 1, "epoch": 48}
DEVICES, DAYS = 40, 300


def filled(server):
    stream, rng = server.create_stream(alpha=3.0, kernel=DAILY, **CLOCK), np.random.default_rng(0)
    device = np.repeat([f"m{number}" for number in range(DEVICES)], DAYS).astype(object)
    z1, z2 = stream.privatize(households(rng, device.size, 48, 12), random_bytes=rng.bytes)
    columns = Columns(device, np.tile(np.arange(2, DAYS + 2), DEVICES), z1, z2)
    for part in np.array_split(rng.permutation(device.size), 3):
        send(server, stream, columns.take(part))
        get(server, stream)
    return stream, columns


def assert_answers_are_of(server, stream, columns, kept, **query):
    reports = columns.take(kept).reports(stream.parameters())
    for route, question in (
        ("/estimate", estimation.estimate),
        ("/profile", estimation.profile),
        ("/tests/independence", estimation.independence_test),
    ):
        expected = json.loads(question(reports).model_dump_json())
        assert expected["status"] in ("ok", "partial")
        assert get(server, stream, route, **query) == expected
    assert exported(server, stream, **query) == columns.take(kept).rows()


def test_answers_are_those_of_the_reports_through_windows_and_erasures(api):
    stream, columns = filled(api)
    device, day = columns.device, columns.index
    info = get(api, stream)
    assert (info["reports"], info["first_index"], info["last_index"]) == (12_000, 96, 302 * 48 - 1)
    assert info["privacy"] == "α = 3 for an epoch of 24 h; 1,095 a year"
    assert_answers_are_of(api, stream, columns, day >= 0)
    window = {"from": "2024-02-01", "to": str(270 * 48)}
    assert_answers_are_of(api, stream, columns, (day >= 31) & (day < 270), **window)
    assert_answers_are_of(api, stream, columns, device == "m7", device="m7")

    assert api.http.delete(path(stream, "/devices/m7")).json() == {"erased": DAYS}
    # The day that has a slot before the bound goes too.
    erased = api.http.delete(path(stream, "/reports"), params={"before": "2024-02-01T00:30"})
    assert erased.json() == {"erased": 30 * (DEVICES - 1)}
    send(api, stream, columns)
    assert_answers_are_of(api, stream, columns, (day >= 32) & (device != "m7"))
    assert get(api, stream)["first_index"] == 32 * 48


def test_a_bound_inside_an_epoch_is_moved_and_the_answer_says_so(server):
    stream = server.create_stream(kernel=DAILY, **CLOCK)
    report(server, stream, index=[0, 1, 2], z1=0, z2=0)
    answer = get(server, stream, "/estimate", **{"from": "2024-01-01T06:00", "to": "2024-01-03"})
    assert answer["reports"] == 1
    assert answer["moved_bounds"] == [{"parameter": "from", "used": "2024-01-02T00:00:00Z"}]
    (finding,) = answer["findings"]
    assert finding["code"] == "whole-epochs"
    assert finding["message"].endswith('so "from" moved on to 2024-01-02T00:00:00Z.')
    with Analyst(server.url, server.admin_token) as analyst:
        assert analyst.export(stream.name).to_frame()["time"].dt.day.tolist() == [1, 2, 3]


def test_an_erasure_on_a_stream_with_no_clock_counts_slots(server):
    stream = server.create_stream(kernel=DAILY)
    report(server, stream, index=[10, 11, 12], z1=0, z2=0)
    answers = [
        server.http.delete(path(stream, "/reports"), params={"before": slot})
        for slot in (13 * 48 + 1, 12, 12 * 48)
    ]
    assert_problem(answers[0], 422, "invalid-input", "before")
    assert [each.json()["erased"] for each in answers[1:]] == [0, 2]


def test_a_devices_token_reports_only_epochs_that_have_ended(server):
    origin = np.datetime64(int(time.time()) - 1000 * 86400 - 43200, "s")
    stream = server.create_stream(kernel=DAILY, interval_seconds=1800, origin=f"{origin}Z")
    own = holder_of(server, role="ingest", stream=stream.name, device="m1")
    for index in (199, 1000, 48_000):
        problem = report(server, stream, own, index=index, z1=0, z2=0).json()
        assert (problem["first_index"], problem["last_index"]) == (200, 999)
    assert "numbers epochs" in problem["detail"]
    assert report(server, stream, own, index=[200, 999], z1=0, z2=0).status_code == 202


@pytest.mark.parametrize("query", [{"within_device": "true"}, {"method": "paper"}])
def test_what_a_sketch_cannot_answer_is_refused_by_name(server, query):
    response = server.http.get(path(server.create_stream(kernel=DAILY), "/estimate"), params=query)
    assert "sketch" in response.json()["detail"]
    assert_problem(response, 422, "invalid-input", next(iter(query)))


@pytest.mark.parametrize(
    ("query", "has_sketch"),
    [
        ({}, False),
        ({"mean": 0.4, "deviation": 0.3, "low": 0, "high": 2, "level": 0.9}, False),
        ({"kernel": "sketch"}, True),
        ({"devices": 5000}, True),
        ({"interval_seconds": 1800}, True),
    ],
)
def test_a_plan_that_the_first_release_can_ask_for_has_only_its_kernels(server, query, has_sketch):
    plan = server.http.get("/v1/plan", params={"alpha": 2, "margin": 0.1, **query}).json()
    assert ("sketch" in [each["kernel"]["name"] for each in plan["kernels"]]) == has_sketch


def test_a_sketch_stream_is_listed_like_any_other(server):
    name = server.create_stream(kernel=DAILY).name
    assert name in [each["name"] for each in server.http.get("/v1/streams").json()["streams"]]
