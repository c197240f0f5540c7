import csv
import io
import shlex
import subprocess
import sys
from contextlib import ExitStack

import pytest
from click.testing import CliRunner

from hushwave_client import Reporter
from hushwave_client.cli import main
from tests.support.mosquitto import Broker, find_program
from tests.support.server import PATIENCE_SECONDS, clean_environment, wait_until


@pytest.fixture
def stream(server):
    return server.create_stream(interval_seconds=1800)


@pytest.fixture
def reports():
    def read(server, stream):
        """The (device, index) of each report on the server."""
        text = server.http.get(f"/v1/streams/{stream.name}/reports").text
        return sorted((row[0], int(row[1])) for row in list(csv.reader(io.StringIO(text)))[1:])

    return read


@pytest.fixture
def recorded(monkeypatch):
    """The readings that go on to the real reporter, as {(device, index): value}."""
    seen, record = {}, Reporter.record

    def watched(self, reading, *, index, device):
        seen[device, index] = reading
        return record(self, reading, index=index, device=device)

    monkeypatch.setattr(Reporter, "record", watched)
    return seen


@pytest.fixture
def listen(server, stream):
    """Run the command in this process, to its end."""

    def run(lines, options, source="-", stream=stream, token=server.admin_token):
        arguments = ["listen", source, "--stream", stream.name, "--max-alpha", "2"]
        return CliRunner().invoke(
            main,
            [*arguments, *shlex.split(options)],
            input=b"\n".join(each if isinstance(each, bytes) else each.encode() for each in lines),
            env={"HUSHWAVE_URL": server.url, "HUSHWAVE_TOKEN": token},
            catch_exceptions=False,
        )

    return run


@pytest.fixture
def new_broker():
    if find_program() is None:
        pytest.skip("Mosquitto is not installed")
    with ExitStack() as brokers:
        yield lambda **settings: brokers.enter_context(Broker(**settings))


class Service:
    """The command as a process of its own, with all that it writes in `folder`."""

    def __init__(self, folder, arguments, settings):
        self._log = folder / "log"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-c", "from hushwave_client.cli import main; main()", *arguments],
                env=clean_environment(
                    HUSHWAVE_STATE=str(folder / "state"), TMPDIR=str(folder), **settings
                ),
                cwd=folder,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
            )

    @property
    def log(self):
        return self._log.read_text(encoding="utf-8")

    def wait_for(self, text, times=1):
        def has_said_it():
            is_running = self.process.poll() is None
            assert is_running or text in self.log, self.log
            return self.log.count(text) >= times

        wait_until(has_said_it, repr(text))

    def stop(self):
        """SIGTERM. Returns the exit status."""
        self.process.terminate()
        return self.process.wait(PATIENCE_SECONDS)


@pytest.fixture
def start(tmp_path):
    (folder := tmp_path / "service").mkdir()
    with ExitStack() as services:

        def run(source, server, stream, options, **settings):
            arguments = ["listen", source, "--stream", stream.name, "--max-alpha", "2"]
            settings |= {"HUSHWAVE_URL": server.url, "HUSHWAVE_TOKEN": server.admin_token}
            service = Service(folder, [*arguments, *shlex.split(options)], settings)
            services.enter_context(service.process)
            services.callback(service.process.kill)
            return service

        yield run
