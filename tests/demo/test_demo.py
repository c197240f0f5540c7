import re
import signal
import socket
import subprocess
from itertools import takewhile
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest

from hushwave_client import Analyst
from tests.support.server import PATIENCE_SECONDS, SERVER_COMMAND, clean_environment, wait_until


@pytest.fixture
def start_demo(tmp_path):
    """Its working, temporary, home and state folder is `tmp_path`, as is a database to avoid."""
    started = []
    folders = dict.fromkeys(("TMPDIR", "HOME", "HUSHWAVE_STATE"), str(tmp_path))

    def start(*options):
        demo = subprocess.Popen(
            [*SERVER_COMMAND, "demo", *options],
            cwd=tmp_path,
            env=clean_environment(HUSHWAVE_DATABASE_URL="sqlite:///mine.db", **folders),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )
        started.append(demo)
        return demo

    yield start
    for demo in started:
        with demo:
            demo.kill()


def read_until(demo, words):
    return "".join(takewhile(lambda line: words not in line, demo.stdout))


def test_once_prints_estimates_near_the_truth_and_leaves_nothing(start_demo, tmp_path):
    demo = start_demo("--once")
    output, complaints = demo.communicate(timeout=PATIENCE_SECONDS)
    assert (demo.returncode, complaints, list(tmp_path.iterdir())) == (0, "", [])

    number = r"(-?\d\.\d+)"
    rows = re.findall(rf"  {number} +(?:\S+ +)?{number} +{number} to {number}\n", output)
    assert len(rows) == 18, output
    for truth, estimate, low, high in (map(float, row) for row in rows):
        # The noise is real, so allow three whole intervals: over ten standard errors.
        assert abs(estimate - truth) < 3 * (high - low) < 2, output
    assert output.count("Cycles found: 24 h") == 2
    assert output.index("α = 2 for an epoch of 7 d") < output.index("α = 2 for a reading")


def test_it_avoids_a_taken_port_keeps_reporting_and_stops_on_ctrl_c(start_demo, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        demo = start_demo("--port", str(port))
        output = read_until(demo, "Ctrl-C")
    assert f"Port {port} was not free" in output
    link = urlsplit(re.search(r"http\S+/#token=\S+", output)[0])
    url, view = f"http://{link.netloc}", parse_qs(link.fragment)
    assert "<html" in httpx.get(url, trust_env=False).text

    with Analyst(url, token=view["token"][0]) as analyst:

        def width():
            band = analyst.estimate(view["stream"][0], points=2).autocorrelation
            return (band.high - band.low).mean()

        at_first = width()
        wait_until(lambda: width() < 0.93 * at_first, "the bands to narrow")

    demo.send_signal(signal.SIGINT)
    _, complaints = demo.communicate(timeout=PATIENCE_SECONDS)
    assert (demo.returncode, complaints, list(tmp_path.iterdir())) == (0, "", [])


def test_a_closed_terminal_midway_leaves_nothing(start_demo, tmp_path):
    demo = start_demo("--port", "0")
    read_until(demo, "weeks:")
    demo.send_signal(signal.SIGHUP)
    _, complaints = demo.communicate(timeout=PATIENCE_SECONDS)
    assert (complaints, list(tmp_path.iterdir())) == ("", [])
