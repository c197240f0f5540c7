"""What the reporter refuses to believe, and what it never lets out."""

import logging
import socket
import sys
import traceback
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hushwave_client import MEMORY, HushwaveError, InvalidInput, Reporter, errors
from hushwave_client.connection import Connection
from tests.reporter.mock import RANGE, MockServer, problem, sketch


def test_a_stream_above_max_alpha_is_refused_online_and_offline(reporter_for, mock):
    with pytest.raises(errors.AlphaTooHigh, match=r"1\.0.*0\.999"):
        reporter_for(max_alpha=0.999)
    reporter_for(max_alpha=1).close()
    mock.go_down()
    with pytest.raises(errors.AlphaTooHigh):
        reporter_for(max_alpha=0.999)


@pytest.mark.parametrize(
    "options",
    [
        *({"max_alpha": value} for value in (None, float("nan"), float("inf"), 0, "1", True)),
        {"budget": -1},
        {"budget_window": 4},
        {"budget": 1, "budget_window": 0.5},
        *({"budget": 1, "budget_window": value} for value in ("soon", "0h", timedelta(), True)),
        {"outbox_limit": 0},
        {"wait_for_room": -1},
        {"device": "a/b"},
        {"device": 7},
        {"stream": "../tokens"},
        {"token": "line\nbreak"},
        {"url": "127.0.0.1:8000"},
        {"url": "http://user:password@127.0.0.1"},
    ],
)
def test_bad_settings_are_refused_before_any_request(reporter_for, mock, options):
    with pytest.raises(InvalidInput):
        reporter_for(**options)
    assert not mock.requests


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"id": "second"}, "made again"),
        ({"alpha": 0.5}, "alpha"),
        ({"kernel": RANGE | {"high": 3}}, "kernel"),
        ({"interval_seconds": 900}, "interval_seconds"),
        ({"origin": "2020-01-01T00:00:00Z"}, "origin"),
        ({"timezone": "Europe/Paris"}, "timezone"),
    ],
)
@pytest.mark.parametrize("spelling", ["http://127.0.0.1:{}", "HTTP://LocalHost:{}/"])
def test_a_changed_stream_is_refused_with_the_remedy(reporter_for, mock, change, cause, spelling):
    mock.add_stream("homes", interval_seconds=1800)
    reporter_for().close()
    mock.streams["homes"] |= change
    for _ in range(2):
        with pytest.raises(errors.StreamChanged, match=f"{cause}.*new name"):
            reporter_for(url=spelling.format(mock.server_port))


def test_spent_slots_follow_the_stream_to_another_address(reporter_for):
    with reporter_for() as reporter:
        reporter.record(0.4, index=0)
    other = MockServer()
    try:
        other.streams["homes"]["alpha"] = 2.0
        with pytest.raises(errors.StreamChanged, match="alpha"):
            reporter_for(url=other.url)
        other.streams["homes"]["alpha"] = 1.0
        assert reporter_for(url=other.url).record(0.4, index=0).already_spent
    finally:
        other.stop()


def test_a_namesake_on_another_server_is_another_stream_under_the_same_budget(reporter_for):
    with reporter_for() as reporter:
        reporter.record(0.4, index=0)
    other = MockServer()
    try:
        other.add_stream("homes", id="elsewhere")
        with reporter_for(url=other.url) as reporter:
            assert reporter.record(0.4, index=0).recorded
            assert reporter.spent() == 2
    finally:
        other.stop()


@pytest.mark.parametrize(
    "answer",
    [
        *((None, {}), problem(503), problem(401), (200, b"<html>Log in to the Wi-Fi")),
        *((404, b"<html>"), (404, {"type": "about:blank"}), problem(404, kind="not-found")),
    ],
)
def test_a_known_stream_starts_and_records_offline(reporter_for, mock, answer):
    mock.answer = lambda request: answer
    with pytest.raises((errors.Unreachable, errors.ServerError)):
        reporter_for()
    mock.come_back()
    reporter_for().close()
    mock.answer = lambda request: answer
    reporter = reporter_for()
    assert reporter.record(0.4, index=0).recorded
    mock.come_back()
    reporter.flush()
    assert list(mock.accepted()) == [("m1", 0)]


@pytest.mark.parametrize(
    "lie",
    [{"name": "other"}, {"id": "a\r\nb"}, {"id": ""}, {"alpha": 1e9}, {"unit": "x" * 10**6}],
    ids=["name", "header", "empty", "alpha", "huge"],
)
def test_an_answer_that_is_not_the_stream_is_refused(reporter_for, mock, lie):
    mock.streams["homes"] |= lie
    with pytest.raises(errors.ServerError, match="does not describe"):
        reporter_for()


def test_a_stream_made_again_on_a_real_server_stops_old_and_new_reporters(reporter_for, server):
    name = server.create_stream().name
    options = {"url": server.url, "token": server.admin_token}
    reporter = reporter_for(name, **options)
    server.http.delete(f"/v1/streams/{name}").raise_for_status()
    with pytest.raises(errors.StreamChanged, match="was deleted"):
        reporter_for(name, **options)
    server.create_stream(name=name)
    reporter.record(0.4, index=0)
    for call in (
        reporter.flush,
        lambda: reporter.record(0.4, index=1),
        lambda: reporter_for(name, **options),
    ):
        with pytest.raises(errors.StreamChanged, match="new name"):
            call()
    assert server.http.get(f"/v1/streams/{name}").json()["reports"] == 0


@pytest.mark.parametrize(
    "host",
    ["192.0.2.1", "[2001:db8::1]", "meters.invalid", "localhost.invalid", "127.0.0.1.invalid"],
)
def test_plain_http_beyond_loopback_is_refused_before_any_connection(monkeypatch, host):
    for name in ("socket", "getaddrinfo", "create_connection"):
        monkeypatch.setattr(socket, name, None)
    with pytest.raises(errors.InsecureConnection, match="allow_http"):
        Reporter(f"http://{host}", "homes", max_alpha=1, state=MEMORY)
    # Making a connection object sends nothing.
    with Connection(f"http://{host}", allow_http=True) as connection:
        assert connection.url == f"http://{host}"


def test_loopback_never_goes_through_a_proxy(reporter_for, monkeypatch):
    proxy = MockServer()
    try:
        for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, proxy.url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        reporter_for().close()
        assert not proxy.requests
    finally:
        proxy.stop()


def test_a_servers_words_cannot_steer_a_terminal(reporter_for, mock):
    mock.answer = lambda request: problem(403, "no\x1b[2J\nway" + "!" * 5000)
    with pytest.raises(errors.Forbidden, match=r"^no \[2J way!{1,1000} \(HTTP 403\)$"):
        reporter_for()


def test_what_is_sent_differs_only_in_the_reports_whatever_the_readings(reporter_for, mock):
    for readings in ([0.5, 0.5, 0.5], [-np.inf, 1e308, 0]):
        with reporter_for(state=MEMORY) as reporter:
            assert reporter.record_many(readings, index=[0, 1, 5]) == (3, 0, 0)
    usual, extreme = mock.posts
    assert usual.body[:-6] == extreme.body[:-6]
    assert dict(usual.headers) == dict(extreme.headers)


SECRET = 0.7318264


@pytest.mark.parametrize(
    "mistake",
    [
        lambda to: to.record(SECRET, index=0),
        lambda to: to.record(SECRET, index=-1),
        lambda to: to.record(SECRET, at="2024-01-01T00:00:00Z"),
        lambda to: to.record(SECRET, index=1, device="a/b"),
        lambda to: to.record(SECRET, slot=1),
        lambda to: to.record(1, index=SECRET),
        lambda to: to.record(1, index=1, device=SECRET),
        lambda to: to.record(f"{SECRET} kWh", index=1),
        lambda to: to.record(complex(SECRET, 1), index=1),
        lambda to: to.record_many([SECRET, [SECRET]], index=[1, 2]),
        lambda to: to.record_many([SECRET, SECRET], index=[1, 1]),
        lambda to: to.record_many([SECRET] * 3, index=[1, 2]),
        lambda to: to.record_many({SECRET: "m1"}, index=1),
        lambda to: to.record_many([SECRET] * 20, index=range(1, 21)),
        lambda to: to.record_many([SECRET] * 8, index=range(1, 9)),
    ],
)
@pytest.mark.parametrize(
    ("kernel", "limits"),
    [(RANGE, {"budget": 10, "outbox_limit": 5}), (sketch(4), {"budget": 3, "outbox_limit": 1})],
)
def test_no_reading_is_in_an_exception_its_frames_or_the_log(
    reporter_for, mock, caplog, mistake, kernel, limits
):
    caplog.set_level(logging.DEBUG)
    mock.add_stream("homes", kernel=kernel)
    reporter = reporter_for(**limits)
    reporter.record(SECRET, index=0)
    with pytest.raises((HushwaveError, TypeError)) as caught:
        mistake(reporter)
    reporter.close()
    shown = traceback.TracebackException.from_exception(caught.value, capture_locals=True)
    hidden = [caught.value.args, caught.value.__context__, caught.value.__cause__]
    assert "73182" not in "".join(shown.format()) + repr(hidden) + caplog.text


@pytest.mark.parametrize("kernel", [RANGE, sketch(8)])
def test_the_state_holds_neither_readings_nor_the_token(reporter_for, mock, state, kernel):
    mock.add_stream("homes", kernel=kernel)
    reporter = reporter_for()
    mock.go_down()
    reporter.record_many(np.full(100, SECRET), index=range(100))
    reporter.record(SECRET, index=100)
    content = b"".join(path.read_bytes() for path in state.parent.iterdir())
    for form in (
        b"73182",
        b"secret",
        *(np.array(SECRET, t).tobytes() for t in ("<f8", ">f8", "<f4")),
    ):
        assert form not in content


def test_the_base_install_imports_nothing_heavy(run_program):
    modules = run_program("""
        with make() as reporter:
            reporter.record_many({"a": 0.4}, index=0)
        print(*sys.modules)
    """).split()
    assert not {"scipy", "fastapi", "sqlalchemy", "pandas", "hushwave_server"} & set(modules)


@pytest.mark.parametrize(
    ("kernel", "modules"),
    [(RANGE, {"recorder"}), (sketch(4), {"epoch_recorder", "sketch", "epochs"})],
)
def test_only_the_audit_path_is_handed_a_reading(reporter_for, mock, kernel, modules):
    mock.add_stream("homes", kernel=kernel)
    reporter = reporter_for(budget=100)
    handed = set()

    def watch(frame, event, _):
        module = frame.f_globals.get("__name__", "")
        if event == "call" and module.startswith("hushwave") and "73182" in repr(frame.f_locals):
            handed.add(module)

    sys.setprofile(watch)
    try:
        reporter.record(SECRET, index=0)
        reporter.record_many({"a": SECRET}, index=1)
        reporter.record_many(pd.DataFrame({"a": [SECRET], "b": [SECRET]}, index=[2]))
        reporter.record_many([pd.Series([SECRET])], device=["a"], index=[3])
        # Enough epochs that each question is all but sure to be asked.
        reporter.record_many(
            np.full((60, 4), SECRET), device=list(map(str, range(60))), index=range(4)
        )
    finally:
        sys.setprofile(None)
    names = {module.rpartition(".")[2] for module in handed}
    assert names == {"intake", "readings", "base", "range", *modules}
    listed = (Path(__file__).parents[2] / "docs/privacy.md").read_text(encoding="utf-8")
    assert all(f"{name}.py`" in listed for name in names)
