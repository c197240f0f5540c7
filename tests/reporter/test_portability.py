"""The client works with a newer server, older libraries and any console."""

import csv
import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from uuid import uuid4

import httpx
import pytest
from click.testing import CliRunner

from hushwave_client import Analyst, Reporter, errors
from hushwave_client.cli import main
from hushwave_client.connection import Connection
from hushwave_shared.access import GrantInfo
from tests.support.server import SERVER_COMMAND, RunningServer


def with_news(answer, name=""):
    """The answer with an unknown member in every object, apart from a kernel."""
    if isinstance(answer, list):
        return [with_news(each) for each in answer]
    if isinstance(answer, dict) and name != "kernel":
        return {key: with_news(value, key) for key, value in answer.items()} | {"news": [1]}
    return answer


def test_unknown_members_of_any_answer_are_ignored(reporter_for, server, monkeypatch):
    send = httpx.HTTPTransport.handle_request

    def send_and_add_news(transport, request):
        response = send(transport, request)
        if "json" not in response.headers.get("Content-Type", ""):
            return response
        return httpx.Response(response.status_code, json=with_news(json.loads(response.read())))

    name = server.create_stream(interval_seconds=1800, alpha=5.0).name
    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", send_and_add_news)
    with reporter_for(name, url=server.url, token=server.admin_token) as reporter:
        reporter.record_many([0.1, 1.9] * 2000, index=range(4000))
    with Connection(server.url, server.admin_token) as connection:
        assert connection.fetch(GrantInfo, "GET", "/v1/access").role == "admin"
    with Analyst(server.url, server.admin_token) as analyst:
        assert name in [each.name for each in analyst.streams()]
        for ask in (analyst.estimate, analyst.profile, analyst.independence_test):
            assert ask(name).reports == 4000
        assert analyst.lag_test(name, 1).rejected
        assert analyst.plan(1.0, margin=0.1).kernels
        issued = analyst.create_token("read", stream=name)
        (device,) = analyst.create_device_tokens(name, ["m1"])
        assert {each.id for each in analyst.tokens(name)} == {issued.id, device.id}
        assert analyst.erase_device(name, "m1") == 4000
        with pytest.raises(errors.NotFound):
            analyst.stream("no-such-stream")


def test_a_kernel_with_an_unknown_member_is_not_reported_to(reporter_for, mock):
    mock.streams["homes"]["kernel"] = mock.streams["homes"]["kernel"] | {"news": 1}
    with pytest.raises(errors.ServerError, match=r"kernel.*news"):
        reporter_for()


def test_no_stream_is_made_in_the_servers_own_zone(server):
    fields = {"alpha": 1, "kernel": {"name": "quantile"}, "timezone": "localtime"}
    with Analyst(server.url, server.admin_token) as analyst, pytest.raises(errors.Rejected):
        analyst.create_stream("local", **fields)


def test_a_stream_stored_in_the_servers_own_zone_still_works(reporter_for, sqlite_url, tmp_path):
    with RunningServer(sqlite_url) as server:
        name = server.create_stream(interval_seconds=1800, timezone="Europe/Paris").name
        server.stop()
        with closing(sqlite3.connect(tmp_path / "hushwave.db")) as database, database:
            database.execute(
                "UPDATE streams SET parameters = replace(parameters, 'Europe/Paris', 'localtime')"
            )
        server.start()
        with reporter_for(name, url=server.url, token=server.admin_token) as reporter:
            reporter.record(0.4, at="2024-01-31T18:00")
        with Analyst(server.url, server.admin_token) as analyst:
            assert [each.timezone for each in analyst.streams()] == ["localtime"]
            assert analyst.profile(name).reports == 1


def test_bulk_tokens_quote_every_name(server, tmp_path):
    names, output = tmp_path / "names.txt", tmp_path / "tokens.csv"
    names.write_text('a;=1\nsay "hi"\n')
    runner = CliRunner(env={"HUSHWAVE_URL": server.url, "HUSHWAVE_TOKEN": server.admin_token})
    line = ["tokens", "bulk", server.create_stream().name, str(names), "-o", str(output)]
    assert runner.invoke(main, line).exit_code == 0
    lines = output.read_text().splitlines()
    assert lines[1].startswith('"a;=1",')
    assert [row["device"] for row in csv.DictReader(lines)] == ["a;=1", 'say "hi"']


@pytest.mark.parametrize(("line", "status"), [("audit --help", 0), ("audit homes", 0), ("α", 2)])
def test_the_command_prints_utf8_where_the_console_is_cp1252(mock, line, status):
    done = subprocess.run(
        [sys.executable, "-c", "from hushwave_client.cli import main; main()", *line.split()],
        env=os.environ
        | {
            "PYTHONIOENCODING": "cp1252",
            "PYTHONPATH": os.pathsep.join(sys.path),
            "HUSHWAVE_URL": mock.url,
        },
        capture_output=True,
    )
    assert done.returncode == status, done.stderr
    assert "α" in (done.stdout + done.stderr).decode()


def test_the_demo_prints_utf8_where_the_console_is_cp1252(tmp_path):
    done = subprocess.run(
        [*SERVER_COMMAND, "demo", "--sample", tmp_path / "α.csv"],
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        capture_output=True,
    )
    assert "α.csv" in done.stdout.decode(), done.stderr


def test_the_commands_of_the_base_install_run(server, tmp_path, monkeypatch):
    """Other tests check what they print. This one also runs on the lowest libraries allowed."""
    monkeypatch.chdir(tmp_path)
    runner = CliRunner(env={"HUSHWAVE_URL": server.url, "HUSHWAVE_TOKEN": server.admin_token})
    name = f"base-{uuid4().hex}"

    def run(line):
        result = runner.invoke(main, line.split(), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    run(f"streams create {name} --alpha 5 --kernel range --low 0 --high 2 --interval 30m")
    with Reporter(server.url, name, token=server.admin_token, max_alpha=5) as reporter:
        reporter.record_many([0.1, 1.9] * 2000, index=range(4000), device="m1")
    for command in ("streams show", "estimate", "profile", "test independence", "audit"):
        assert run(f"{command} {name}")
    assert "range" in run("plan --alpha 1 --margin 0.1")
    assert "--budget-window" in run("listen --help")
    assert len(run(f"export {name}").splitlines()) == 4001
    assert "4,000" in run(f"erase {name} --device m1 --yes")
