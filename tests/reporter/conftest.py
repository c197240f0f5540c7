import os
import subprocess
import sys
import textwrap
from contextlib import suppress

import pytest

from hushwave_client import HushwaveError, Reporter
from hushwave_client.reporter import streams
from tests.reporter.mock import MockServer


@pytest.fixture(autouse=True)
def a_slow_answer_is_no_outage(monkeypatch):
    monkeypatch.setattr(streams, "SECONDS_TO_CONFIRM", 120)


@pytest.fixture
def mock():
    server = MockServer()
    yield server
    server.stop()


@pytest.fixture
def state(tmp_path):
    (tmp_path / "state").mkdir()
    return tmp_path / "state" / "reporter.sqlite3"


@pytest.fixture
def reporter_for(mock, state):
    """Makes reporters on the mock server that share one state, and closes those left open."""
    made = []

    def make(stream="homes", url=mock.url, **options):
        defaults = {"token": "secret", "device": "m1", "max_alpha": 10, "state": state}
        made.append(Reporter(url, stream, **defaults | options))
        return made[-1]

    yield make
    for reporter in made:
        with suppress(HushwaveError):
            reporter.close(timeout=0)


@pytest.fixture
def start_program(mock, state, tmp_path):
    """Runs code in another process, where `make()` gives a reporter like `reporter_for()`."""
    started = []

    def start(code):
        prelude = (
            "import os, sys, functools, hushwave_client\n"
            f"make = functools.partial(hushwave_client.Reporter, {mock.url!r}, 'homes',"
            f" token='secret', device='m1', max_alpha=10, state={str(state)!r})\n"
        )
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        # A file, since spawned workers import the main module.
        program = tmp_path / f"program_{len(started)}.py"
        program.write_text(prelude + textwrap.dedent(code), encoding="utf-8")
        # The same libraries as here, also when the tests run on their lowest versions.
        env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        started.append(subprocess.Popen([sys.executable, program], text=True, env=env, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def run_program(start_program):
    def run(code, status=0):
        process = start_program(code)
        output, errors = process.communicate()
        assert process.returncode == status, errors
        return output + errors

    return run
