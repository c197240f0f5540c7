import shlex

import matplotlib
import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib import pyplot

from hushwave_client import Analyst
from hushwave_client.cli import main
from hushwave_server.demo.simulators import GaussianArma, Households
from hushwave_shared import BATCH_MEDIA_TYPE, encode_batch


@pytest.fixture(scope="session")
def analyst(server):
    with Analyst(server.url, token=server.admin_token) as client:
        yield client


@pytest.fixture(scope="session")
def filled(server):
    """Make a stream and give it seeded reports of `readings`, devices by slots."""

    def fill(names, readings, **fields):
        stream = server.create_stream(**fields)
        z1, z2 = stream.privatize(np.ravel(readings), random_bytes=np.random.default_rng(1).bytes)
        row, index = np.indices(np.shape(readings)).reshape(2, -1)
        server.http.post(
            f"/v1/streams/{stream.name}/reports",
            content=encode_batch(stream, np.array(names, dtype=object)[row], index, z1, z2),
            headers={"Content-Type": BATCH_MEDIA_TYPE},
        ).raise_for_status()
        return stream.name

    return fill


@pytest.fixture(scope="session")
def homes(filled):
    """100 homes for the four weeks from Monday 1 January 2024, Amsterdam time."""
    fleet = Households(np.random.default_rng(0), 100)
    clock = {"interval_seconds": 1800, "timezone": "Europe/Amsterdam", "origin": "2024-01-01"}
    return filled(fleet.names, fleet.advance(28 * 48), alpha=5.0, unit="kWh", **clock)


@pytest.fixture(scope="session")
def sensor(filled):
    """An untimed AR(1) series with coefficient 0.6, under the paper's kernel."""
    readings = GaussianArma(np.random.default_rng(0), ar=[0.6]).advance(100_000)
    return filled(["s"], readings, alpha=4.0, kernel={"name": "laplace", "c0": 1.5}, max_lag=32)


@pytest.fixture(scope="session")
def empty(server):
    return server.create_stream(interval_seconds=1800).name


@pytest.fixture
def hushwave(server, tmp_path, monkeypatch):
    """Run a command line in an empty folder, and check its exit status."""
    monkeypatch.chdir(tmp_path)
    runner = CliRunner(env={"HUSHWAVE_URL": server.url, "HUSHWAVE_TOKEN": server.admin_token})

    def run(line, status=0):
        result = runner.invoke(main, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def texts_of():
    """Draw a figure, and return all that is written on it."""
    matplotlib.use("agg")

    def draw(figure):
        figure.canvas.draw()
        return "\n".join(text.get_text() for text in figure.findobj(matplotlib.text.Text))

    yield draw
    pyplot.close("all")
