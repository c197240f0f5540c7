import itertools
import threading
import time
from email.utils import formatdate

import numpy as np
import pytest

from hushwave_client import MEMORY, errors
from hushwave_client.reporter import reporter as reporter_module
from hushwave_client.reporter.delivery import courier
from hushwave_client.reporter.state import State
from tests.reporter.mock import HANG_UP, MockServer, problem
from tests.support.server import RunningServer, wait_until


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(courier, "FIRST_BACKOFF_SECONDS", 0.001)


def test_reports_leave_in_the_background_under_the_streams_id(reporter_for, mock):
    reporter_for().record(0.4, index=7)
    (post,) = wait_until(lambda: mock.posts)
    assert post.headers["Hushwave-Stream-Id"] == "first"
    assert post.headers["Authorization"] == "Bearer secret"


def test_record_returns_while_the_server_hangs(reporter_for, mock):
    reporter, arrived, release = reporter_for(), threading.Event(), threading.Event()
    mock.answer = lambda request: (arrived.set(), release.wait(), None)[-1]
    reporter.record(0.4, index=0)
    with pytest.raises(errors.Undelivered, match="not answered"):
        reporter.flush(timeout=0)
    arrived.wait()
    assert reporter.record(0.4, index=1).recorded
    release.set()
    reporter.flush()
    assert len(mock.accepted()) == 2


def test_no_report_leaves_before_the_disk_has_it(reporter_for, mock, monkeypatch):
    events, sync = [], State.sync
    monkeypatch.setattr(State, "sync", lambda state: (sync(state), events.append("sync")))
    reporter = reporter_for()
    mock.answer = lambda request: events.append("post")
    for index in range(2):
        reporter.record(0.4, index=index)
        reporter.flush()
    assert events == ["sync", "post"] * 2


def test_the_same_reports_are_retried_through_every_passing_fault(reporter_for, mock, monkeypatch):
    faults = [HANG_UP, (200, b"<html>"), (404, b"<html>"), (502, b"\xff"), (500, [1])]
    faults += [(202, body) for body in (b"<html>", b"", {"accepted": True}, {"accepted": 99})]
    faults += [(status, {"type": "about:blank", "detail": "no"}) for status in (400, 403, 409, 422)]
    faults += [(413, b"<html>"), (200, {"accepted": 100}), problem(404, kind="not-found")]
    faults += [problem(status) for status in (401, 408, 429, 503)]
    mock.fail_posts(*faults)
    monkeypatch.setattr(courier, "LONGEST_BACKOFF_SECONDS", 0.001)
    with reporter_for(state=MEMORY) as reporter:
        reporter.record_many(np.ones(100), index=range(100))
    assert len(mock.posts) == len(faults) + 1
    assert len(mock.accepted()) == 100


@pytest.mark.parametrize("status", [301, 307])
def test_a_redirect_is_not_followed_and_loses_nothing(reporter_for, mock, status):
    elsewhere, reporter = MockServer(), reporter_for()
    try:
        location = {"Location": f"{elsewhere.url}/v1/streams/homes/reports"}
        mock.fail_posts((status, {}, location))
        reporter.record(0.4, index=0)
        reporter.flush()
        assert (len(mock.accepted()), elsewhere.requests) == (1, [])
    finally:
        elsewhere.stop()


@pytest.mark.parametrize(
    ("header", "least"), [(lambda: "1", 1), (lambda: formatdate(time.time() + 2, usegmt=True), 0.9)]
)
def test_retry_after_is_honoured_even_while_flushing(reporter_for, mock, header, least):
    reporter = reporter_for()
    mock.answer = lambda _: None if mock.posts else problem(429, headers={"Retry-After": header()})
    reporter.record(0.4, index=0)
    reporter.flush()
    first, second = mock.posts
    assert second.time - first.time >= least


@pytest.mark.parametrize("claim", ["9" * 400, "Fri, 31 Dec 9999 23:59:59 GMT", "-5", "nan", "soon"])
def test_no_retry_after_silences_a_device_for_good(reporter_for, mock, monkeypatch, claim):
    monkeypatch.setattr(courier, "LONGEST_RETRY_AFTER_SECONDS", 0.01)
    mock.fail_posts(problem(503, headers={"Retry-After": claim}))
    with reporter_for(state=MEMORY) as reporter:
        reporter.record(0.4, index=0)
    assert len(mock.accepted()) == 1


def test_pauses_between_retries_double(reporter_for, mock):
    mock.fail_posts(*[problem(503)] * 9)
    with reporter_for(state=MEMORY) as reporter:
        reporter.record(0.4, index=0)
    for attempt, (one, following) in enumerate(itertools.pairwise(mock.posts)):
        assert following.time - one.time >= 0.0005 * 2**attempt


def test_an_expired_token_loses_nothing_and_can_be_replaced(reporter_for, mock):
    reporter = reporter_for(state=MEMORY)
    mock.answer = lambda request: (
        None if request.headers["Authorization"] == "Bearer new" else problem(401, "revoked")
    )
    reporter.record(0.4, index=0)
    wait_until(lambda: len(mock.posts) > 1)
    with pytest.raises(errors.Undelivered, match=r"1 reports.*revoked"):
        reporter.flush(timeout=0)
    reporter.set_token("new")
    reporter.flush()
    assert len(mock.accepted()) == 1


def test_a_refused_batch_is_kept_surfaced_once_and_blocks_nothing(reporter_for, mock, caplog):
    mock.fail_posts(problem(422, "z1 is off"))
    with reporter_for() as reporter:
        reporter.record_many([1, 1, 1], index=range(3))
        with pytest.raises(errors.BatchRefused, match=r"3 reports.*z1 is off"):
            reporter.flush()
        reporter.record(1, index=3)
    assert "z1 is off" in caplog.text
    assert list(mock.accepted()) == [("m1", 3)]
    with reporter_for() as reporter:
        assert reporter.refused == [(3, "z1 is off (HTTP 422)")]
        assert "From an earlier run, 3 reports were refused" in caplog.text
        reporter.retry_refused()
        reporter.flush()
        assert reporter.refused == []
    assert len(mock.accepted()) == 4


def test_discarded_reports_stay_spent(reporter_for, mock):
    mock.fail_posts(problem(400))
    with pytest.raises(errors.BatchRefused), reporter_for() as reporter:
        reporter.record(1, index=0)
    reporter = reporter_for()
    reporter.discard_refused()
    assert reporter.refused == []
    assert reporter.record(1, index=0).already_spent


@pytest.mark.parametrize("answer", [(413, b"<html>"), (408, b"<html>"), problem(408), HANG_UP])
def test_a_batch_too_large_or_too_slow_is_split(reporter_for, mock, answer):
    reporter = reporter_for()
    mock.answer = lambda request: answer if len(request.body) > 20_000 else None
    reporter.record_many(np.ones((3, 20_000)), device=["a", "b", "c"], index=range(20_000))
    reporter.flush()
    assert sum(post.batch.reports for post in mock.posts if post.status == 202) == 60_000
    assert sum(post.status != 202 for post in mock.posts) == 3


def test_slots_that_the_token_may_not_report_hold_back_no_other(reporter_for, mock, monkeypatch):
    def allow(first, last):
        refusal = problem(422, "not these slots", first_index=first, last_index=last)
        mock.answer = lambda request: (
            refusal
            if request.command == "POST"
            and not all(first <= index <= last for (_, index), _ in request.reports())
            else None
        )

    allow(10, 19)
    with reporter_for() as reporter:
        reporter.record_many(np.ones(20), index=range(7, 27))
        with pytest.raises(errors.BatchRefused, match=r"10 reports.*offered again"):
            reporter.flush()
        assert [each.reports for each in reporter.refused] == [3, 7]
        assert (len(mock.posts), len(mock.accepted())) == (2, 10)
    allow(10, 22)
    reporter = reporter_for()
    with pytest.raises(errors.BatchRefused, match="4 reports"):
        reporter.flush()
    allow(10, 99)
    monkeypatch.setattr(courier, "EARLY_RETRY_SECONDS", 0)
    wait_until(lambda: len(mock.accepted()) == 17)
    assert reporter.refused == [(3, "not these slots (HTTP 422)")]


def test_many_small_calls_travel_together_as_runs(reporter_for, mock, monkeypatch):
    monkeypatch.setattr(courier, "LINGER_SECONDS", 600)
    mock.add_stream("homes", kernel={"name": "laplace", "c0": 2})
    with reporter_for() as reporter:
        for index in range(50):
            reporter.record_many({"a": 1, "b": 2}, index=index)
            reporter.record(1, index=index)
    (post,) = mock.posts
    assert (post.batch.reports, post.batch.runs) == (150, 3)


@pytest.mark.parametrize("numbered_before", [[], ["d7", "other"]])
def test_a_large_fleets_steps_share_their_names(reporter_for, mock, monkeypatch, numbered_before):
    monkeypatch.setattr(courier, "LINGER_SECONDS", 600)
    monkeypatch.setattr("os.urandom", bytes)  # With no noise, each level shows.
    names, slots = [f"d{number}" for number in range(5000)], [0, 1, 2, 3, 4, 9, 10]
    levels = np.random.default_rng(0).integers(2, size=(5000, 11))
    with reporter_for() as reporter:
        reporter.record_many(dict.fromkeys(numbered_before), index=0)
        for step in ([0], [1, 2], [3], [4], [9], [10]):
            reporter.record_many(2 * levels[:, step], device=names, index=step)
            reporter.record(0, index=step[0])
    assert [post.batch.reports for post in mock.posts if post.batch.runs > 9] == [25_000, 10_000]
    arrived = mock.accepted()
    assert len(arrived) == 35_006
    assert [[arrived[name, slot][1] for slot in slots] for name in names] == levels[
        :, slots
    ].tolist()


def test_joining_and_splitting_keep_each_report_with_its_slot(reporter_for, mock):
    mock.add_stream("homes", alpha=10.0, kernel={"name": "laplace", "c0": 2})
    rng, signs = np.random.default_rng(0), {}
    reporter = reporter_for()
    mock.answer = lambda request: (413, {}) if request.batch.reports > 100 else None
    for index in rng.permutation(100).tolist():
        step = dict(zip("abcd", rng.choice([-1.0, 1.0], 4), strict=True))
        signs |= {(name, index): sign for name, sign in step.items()}
        reporter.record(step.pop("d"), index=index, device="d")
        reporter.record_many(step, index=index)
    reporter.flush()
    # At this α, 2% of signs are flipped by the noise; by a mix-up, half would be.
    assert sum(z2 * signs[slot] > 0 for slot, (_, z2) in mock.accepted().items()) > 360


def test_a_full_outbox_raises_and_spends_nothing(reporter_for, mock):
    reporter = reporter_for(outbox_limit=3)
    mock.go_down()
    reporter.record_many([1, 1], index=[0, 1])
    with pytest.raises(errors.OutboxFull, match="wait_for_room"):
        reporter.record_many([1, 1], index=[2, 3])
    reporter.record(1, index=2)
    with pytest.raises(errors.OutboxFull):
        reporter.record(1, index=3)
    with pytest.raises(errors.OutboxFull):
        reporter_for(outbox_limit=3, wait_for_room=0.05).record(1, index=3)
    mock.come_back()
    reporter.flush()
    assert reporter.record(1, index=3).recorded


def test_a_simulation_that_outruns_delivery_can_wait_for_room(reporter_for, mock):
    mock.fail_posts(*[problem(429)] * 3)
    with reporter_for(state=MEMORY, outbox_limit=10, wait_for_room=True) as reporter:
        for index in range(45):
            reporter.record(1, index=index)
            assert reporter.pending <= 10
        reporter.record_many(np.ones(55), index=range(45, 100))
    assert len(mock.accepted()) == 100


def test_closing_with_reports_undelivered_raises_only_if_they_are_lost(
    reporter_for, mock, monkeypatch, caplog
):
    monkeypatch.setattr(reporter_module, "PATIENCE_SECONDS", 0.05)
    monkeypatch.setattr(reporter_module, "OUTAGE_PATIENCE_SECONDS", 0.05)
    durable, fleeting = reporter_for(), reporter_for(state=MEMORY)
    mock.go_down()
    with pytest.raises(errors.Undelivered, match="lost"), fleeting:
        fleeting.record(1, index=0)
    with durable:
        durable.record(1, index=0)
    assert "the next run will send them" in caplog.text
    assert reporter_for().pending == 1
    with pytest.raises(errors.StateError, match="closed"):
        durable.record(1, index=1)


def test_closing_does_not_hide_the_callers_exception(reporter_for, mock, caplog):
    with pytest.raises(KeyboardInterrupt), reporter_for(state=MEMORY) as reporter:
        mock.go_down()
        reporter.record(1, index=0)
        raise KeyboardInterrupt
    assert "lost" in caplog.text


def test_a_reporter_never_closed_delivers_at_exit(run_program, mock):
    assert run_program("make(state=hushwave_client.MEMORY).record(0.4, index=0)") == ""
    assert len(mock.accepted()) == 1


def test_closing_durable_state_waits_for_a_server_that_is_only_busy(
    reporter_for, mock, monkeypatch
):
    monkeypatch.setattr(reporter_module, "OUTAGE_PATIENCE_SECONDS", 0)
    mock.fail_posts(*[problem(429)] * 6)
    with reporter_for() as reporter:
        reporter.record(1, index=0)
    assert len(mock.accepted()) == 1


def issue_token(server, **grant):
    return server.http.post("/v1/tokens", json=grant).json()["token"]


def count_on(server, name):
    info = server.http.get(f"/v1/streams/{name}").json()
    assert info["conflicts"] == 0
    return info["reports"], info["devices"]


def test_one_device_that_the_token_may_not_be_spoils_no_other(reporter_for, server):
    name = server.create_stream().name
    token = issue_token(server, role="ingest", stream=name, device="m1")
    reporter = reporter_for(name, url=server.url, token=token)
    reporter.record_many(np.ones((2, 2)), device=["m1", "m2"], index=[0, 1])
    with pytest.raises(errors.BatchRefused, match=r"2 reports.*own device"):
        reporter.close()
    assert count_on(server, name) == (2, 1)
    reporter_for(name, url=server.url, token=server.admin_token).close()
    assert count_on(server, name) == (4, 2)


def test_a_devices_stray_clock_costs_it_no_other_report(reporter_for, server):
    name = server.create_stream(interval_seconds=1800).name
    token = issue_token(server, role="ingest", stream=name, device="m1")
    now = int(time.time() // 1800)
    reporter = reporter_for(name, url=server.url, token=token)
    reporter.record_many(np.ones(5), index=[0, now - 2, now - 1, now, now + 1000])
    with pytest.raises(errors.BatchRefused, match=r"2 reports.*offered again"):
        reporter.close()
    assert count_on(server, name) == (3, 1)
    reporter_for(name, url=server.url, token=server.admin_token).close()
    assert count_on(server, name) == (5, 1)


def test_reporters_with_tokens_of_their_own_share_a_state(reporter_for, server, monkeypatch):
    monkeypatch.setattr(courier, "LINGER_SECONDS", 600)
    name, reporters = server.create_stream().name, []
    for device in "abc":
        token = issue_token(server, role="ingest", stream=name, device=device)
        reporters.append(reporter_for(name, url=server.url, token=token, device=None))
        reporters[-1].record(1, index=0, device=device)
    for reporter in reversed(reporters):
        reporter.close()
    assert count_on(server, name) == (3, 3)


def test_a_real_server_that_is_killed_midway_gets_every_report_once(reporter_for, sqlite_url):
    with RunningServer(sqlite_url) as server:
        name = server.create_stream().name
        with reporter_for(name, url=server.url, token=server.admin_token) as reporter:
            reporter.record_many(np.ones(10**6), index=range(10**6))
            server.kill()
            reporter.record(1, index=10**6)
            server.start()
            reporter.flush()
        assert count_on(server, name) == (10**6 + 1, 1)


def test_a_hundred_thousand_devices_with_gaps_arrive_and_leave_a_small_state(
    reporter_for, server, state
):
    name = server.create_stream().name
    names = [f"m{number}" for number in range(100_000)]
    readings = np.where(np.random.default_rng(0).random((100_000, 12)) < 0.3, np.nan, 1.0)
    reporter = reporter_for(name, url=server.url, token=server.admin_token, device=None)
    reporter.record_many(dict(zip(names, readings[:, 0], strict=True)), index=0)
    reporter.record_many(readings[:, 1:], device=names, index=range(1, 12))
    reporter.close()
    present = ~np.isnan(readings)
    wait_until(lambda: count_on(server, name) == (present.sum(), present.any(axis=1).sum()))
    # 1.4 MB of it is the names.
    assert sum(path.stat().st_size for path in state.parent.iterdir()) < 2_500_000


def test_long_names_and_scattered_slots_are_split_to_fit_the_limits(reporter_for, mock):
    names = [f"{'é' * 120}{number}" for number in range(20_000)]
    with reporter_for(state=MEMORY) as reporter:
        reporter.record_many(np.ones(20_000), device=names, index=5)
        reporter.record_many(np.ones(260_000), device="m1", index=range(0, 260_000 * 256, 256))
    assert sum(post.batch.reports for post in mock.posts) == 280_000
    assert max(len(post.body) for post in mock.posts) < 2**20
