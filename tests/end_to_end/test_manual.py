"""The commands and examples of the tutorial and the analyst's page, run as they are written."""

import os
import re
import shlex
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import pytest

from tests.support.server import PATIENCE_SECONDS, clean_environment, free_port

ROOT = Path(__file__).parents[2]


def blocks_of(page, *languages):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    return [(language, code) for language, code in blocks if language in languages]


@pytest.fixture(scope="module")
def terminal(tmp_path_factory):
    """The reader's folder, with the tutorial's server running on a free port in place of 8000."""
    folder, port = tmp_path_factory.mktemp("tutorial"), str(free_port())
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    place = {"cwd": folder, "env": clean_environment(PATH=path, MPLBACKEND="agg"), "text": True}
    _, (_, serve), (_, settings), *_ = blocks_of("tutorial.md", "sh")

    def run(blocks):
        steps = [
            code if language == "sh" else shlex.join([sys.executable, "-c", code])
            for language, code in blocks
        ]
        script = "\n".join([settings, *steps]).replace("8000", port)
        done = subprocess.run(["sh", "-ec", script], capture_output=True, **place)
        assert done.returncode == 0, done.stderr
        return done.stdout

    command = shlex.split(serve.replace("8000", port))
    with subprocess.Popen(command, stdout=subprocess.PIPE, **place) as server:
        try:
            assert "serving" in server.stdout.readline()
            yield run
        finally:
            server.terminate()
            server.wait(PATIENCE_SECONDS)


@pytest.fixture(scope="module")
def tutorial_output(terminal):
    return terminal(blocks_of("tutorial.md", "sh", "python")[3:])


def test_the_tutorial_installs_extras_that_exist():
    extras = re.search(r"scripts/setup (\S+)", blocks_of("tutorial.md", "sh")[0][1])[1]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert set(extras.split(",")) <= set(project["optional-dependencies"])


def test_the_tutorial_finds_the_daily_peak(tutorial_output):
    assert "strongest first: 24 h" in tutorial_output
    # The noise is real, and the top of the curve is flat.
    hour, height = re.search(r"Highest at (\d\d):\d0 +(\S+)", tutorial_output).groups()
    assert 16 <= int(hour) <= 20
    assert float(height) == pytest.approx(0.845, abs=0.12)


def test_the_tutorial_shows_what_its_commands_print(tutorial_output):
    def wording(text):
        return " ".join(re.findall(r"[A-Za-z]{2,}", text))

    for _, shown in blocks_of("tutorial.md", "text"):
        assert wording(shown) in wording(tutorial_output)


@pytest.mark.usefixtures("tutorial_output")
def test_the_analysts_examples_run_on_the_tutorials_stream(terminal):
    examples = blocks_of("analyst.md", "sh", "python")
    assert "201,600 reports from 50 devices" in terminal(examples)
