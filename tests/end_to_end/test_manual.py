"""The commands and examples of the README, the tutorial and the analyst's pages, run as written."""

import os
import re
import shlex
import subprocess
import sys
import sysconfig
import tomllib
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.server import PATIENCE_SECONDS, clean_environment, free_port

ROOT = Path(__file__).parents[2]
TUTORIAL = "docs/tutorial.md"


def blocks_of(page, *languages):
    text = (ROOT / page).read_text(encoding="utf-8")
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    return [(language, code) for language, code in blocks if language in languages]


def readers_terminal(folder, **settings):
    """The arguments of `subprocess` that run a command in `folder`, with Hushwave installed."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    environment = clean_environment(PATH=path, MPLBACKEND="agg", **settings)
    return {"cwd": folder, "env": environment, "text": True}


def as_script(blocks):
    return "\n".join(
        code if language == "sh" else shlex.join([sys.executable, "-c", code])
        for language, code in blocks
    )


def output_of(script, terminal):
    done = subprocess.run(["sh", "-ec", script], capture_output=True, **terminal)
    assert done.returncode == 0, done.stderr
    return done.stdout


@contextmanager
def serving(command, terminal):
    with subprocess.Popen(shlex.split(command), stdout=subprocess.PIPE, **terminal) as server:
        try:
            assert "serving" in server.stdout.readline()
            yield
        finally:
            server.terminate()
            server.wait(PATIENCE_SECONDS)


@pytest.fixture(scope="module")
def run_blocks(tmp_path_factory):
    """Run blocks in one folder, against the tutorial's server on a free port in place of 8000."""
    terminal = readers_terminal(tmp_path_factory.mktemp("tutorial"))
    port = str(free_port())
    _install, (_, serve), settings, *_ = blocks_of(TUTORIAL, "sh")

    def run(blocks):
        return output_of(as_script([settings, *blocks]).replace("8000", port), terminal)

    with serving(serve.replace("8000", port), terminal):
        yield run


@pytest.fixture(scope="module")
def tutorial_output(run_blocks):
    return run_blocks(blocks_of(TUTORIAL, "sh", "python")[3:])


def test_the_tutorial_installs_extras_that_exist():
    extras = re.search(r"scripts/setup (\S+)", blocks_of(TUTORIAL, "sh")[0][1])[1]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert set(extras.split(",")) <= set(project["optional-dependencies"])


def test_the_tutorial_finds_the_daily_peak(tutorial_output):
    assert "strongest first: 24 h" in tutorial_output
    # The noise is real, and the top of the curve is flat.
    hour, height = re.search(
        r"Highest at (\d\d):\d0[-:,\d ]* (\d\.\d+) +\d", tutorial_output
    ).groups()
    assert 16 <= int(hour) <= 20
    assert float(height) == pytest.approx(0.845, abs=0.12)


def test_the_tutorial_shows_what_its_commands_print(tutorial_output):
    def wording(text):
        return " ".join(re.findall(r"[A-Za-z]{2,}", text))

    for _, shown in blocks_of(TUTORIAL, "text"):
        assert wording(shown) in wording(tutorial_output)


@pytest.mark.usefixtures("tutorial_output")
def test_the_analysts_examples_run_on_the_tutorials_stream(run_blocks):
    examples = blocks_of("docs/analyst.md", "sh", "python")
    assert "201,600 reports from 50 devices" in run_blocks(examples)


@pytest.mark.usefixtures("tutorial_output")
def test_the_walk_through_the_questions_runs_on_the_tutorials_stream(run_blocks):
    output = " ".join(run_blocks(blocks_of("docs/questions.md", "sh", "python")).split())
    for words in (
        "Readings (kWh) by week, Europe/London",
        "total_low",
        "probability value low high",
        "18,000 reports from 50 devices",  # 60 weekdays of 6 half hours
        "100,800 reports from 25 devices, against 100,800 reports from 25 devices",
        "144,000 reports from 50 devices, against 57,600 reports",
        "that the profiles differ",
        "Choose sketch.",
    ):
        assert words in output


def test_the_readme_names_scripts_that_exist():
    """They are not run here: one of them runs these tests, and tests/demo runs the demo."""
    _, commands = blocks_of("README.md", "sh")[0]
    for line in commands.splitlines():
        assert os.access(ROOT / line.split()[0], os.X_OK), line


def test_the_readmes_examples_make_a_stream_report_to_it_and_ask_about_it(tmp_path):
    _scripts, (_, serve), *examples = blocks_of("README.md", "sh", "python")
    # The README relies on the default port and state file, which the developer may be using.
    port = free_port()
    terminal = readers_terminal(
        tmp_path, HUSHWAVE_URL=f"http://127.0.0.1:{port}", HUSHWAVE_STATE=str(tmp_path / "state")
    )
    with serving(f"{serve} --port {port}", terminal):
        output = output_of(as_script(examples), terminal)
    assert "Created homes." in output
    assert "1 report from 1 device" in output
    assert re.search(r"\d\s+more", output), output
