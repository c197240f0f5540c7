"""Which slots a token may report, and which an erasure may reach."""

import time

import pytest

from hushwave_shared import limits
from tests.api.calls import CLOCK, assert_problem, get, holder_of, path, report


def own_token(server, stream):
    return holder_of(server, role="ingest", stream=stream.name, device="m1")


@pytest.mark.parametrize(("interval", "history"), [(1800, 800 * 48), (60, 80_000), (86400, 800)])
def test_a_devices_token_reports_only_its_recent_past(server, interval, history):
    stream = server.create_stream(interval_seconds=interval)
    own, now = own_token(server, stream), int(time.time() // interval)
    lead = limits.MAX_DEVICE_LEAD_SECONDS // interval

    for index in (now + lead + 10, now - history - 10):
        response = report(server, stream, own, index=[now, index])
        problem = response.json()
        assert (response.status_code, problem["field"]) == (422, "index")
        assert problem["type"] == "urn:hushwave:problem:slot-not-allowed"
        assert problem["first_index"] == pytest.approx(now - history, abs=3)
        assert problem["last_index"] == pytest.approx(now + lead, abs=3)
    assert get(server, stream)["reports"] == 0

    ends = [problem["first_index"], problem["last_index"]]
    assert report(server, stream, own, index=ends).status_code == 202


def test_a_run_may_not_end_in_the_future_either(server):
    stream = server.create_stream(interval_seconds=1800)
    now = int(time.time() // 1800)
    run = list(range(now, now + 100))
    assert report(server, stream, own_token(server, stream), index=run).status_code == 422


def test_a_gateway_may_outrun_the_clock(server):
    stream = server.create_stream(interval_seconds=1800)
    gateway = holder_of(server, role="ingest", stream=stream.name)
    assert report(server, stream, gateway, index=[0, 3_000_000]).status_code == 202


def erase(server, stream, before):
    return server.http.delete(path(stream, "/reports"), params={"before": before})


@pytest.mark.parametrize("before", ["2072-01-01", "2099-01-01T00:30Z"])
def test_a_misdated_report_does_not_let_an_erasure_into_the_future(server, before):
    stream = server.create_stream(**CLOCK)
    report(server, stream, index=[0, 1, int(stream.index_at("2099-01-01"))])
    assert_problem(erase(server, stream, before), 422, "invalid-input", "before")
    assert get(server, stream)["reports"] == 3


def test_a_stray_index_does_not_either_on_a_stream_with_no_clock(server):
    stream = server.create_stream()
    report(server, stream, index=[*range(1000, 1200), *range(5000, 5200), 10**12])
    assert_problem(erase(server, stream, 20240101), 422, "invalid-input", "before")
    assert erase(server, stream, 500).json() == {"erased": 0}
    assert erase(server, stream, 3000).json() == {"erased": 200}
    assert erase(server, stream, 5200).json() == {"erased": 200}
