import csv
import io
import shlex
from dataclasses import dataclass

import pytest
from click.testing import CliRunner

from hushwave_client.cli import main


@dataclass
class Outcome:
    """What a command printed. Reading `rows` demands success, and `refusal` failure."""

    code: int
    output: str
    notes: str

    @property
    def rows(self):
        assert self.code == 0, self.notes
        _, *rows = csv.reader(io.StringIO(self.output))
        return [(device, when, float(value)) for device, when, value in rows]

    @property
    def times(self):
        return [when for _, when, _ in self.rows]

    @property
    def values(self):
        return [value for _, _, value in self.rows]

    @property
    def refusal(self):
        assert (self.code, self.output) == (1, ""), self.notes
        return self.notes.splitlines()[-1].removeprefix("Error: ")


@pytest.fixture
def command(tmp_path):
    """Run a command on a file, given as its path, its text or its bytes."""

    def run(name, file, options="", saved_as="readings.csv", env=None):
        if isinstance(file, str | bytes):
            content, file = file.encode() if isinstance(file, str) else file, tmp_path / saved_as
            file.write_bytes(content)
        arguments = [name, str(file), *shlex.split(options)]
        result = CliRunner().invoke(main, arguments, env=env, catch_exceptions=False)
        return Outcome(result.exit_code, result.stdout, result.stderr)

    return run


@pytest.fixture
def preview(command):
    return lambda file, options="": command("preview", file, options)


@pytest.fixture
def send(command, server, tmp_path):
    def run(file, stream, options="", saved_as="readings.csv", token=None):
        env = {
            "HUSHWAVE_URL": server.url,
            "HUSHWAVE_TOKEN": token or server.admin_token,
            "HUSHWAVE_STATE": str(tmp_path / "state.sqlite3"),
        }
        options = f"--stream {stream.name} --max-alpha 10 {options}"
        return command("send", file, options, saved_as, env)

    return run


@pytest.fixture
def reports(server):
    """A stream's reports on the server, as {(device, index): (z1, z2)}."""

    def read(stream):
        text = server.http.get(f"/v1/streams/{stream.name}/reports").text
        _, *rows = csv.reader(io.StringIO(text))
        return {(device, int(index)): (int(z1), int(z2)) for device, index, z1, z2 in rows}

    return read
