"""The demo from start to end: start a server, send, compare with the truth, then keep reporting."""

import shlex
import shutil
import sysconfig
import textwrap
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlencode

import click
import numpy as np

from hushwave_client import MEMORY, Analyst, HushwaveError, Reporter
from hushwave_server.demo.hosting import Hosted, temporary_server
from hushwave_server.demo.scenes import FleetScene, Scene, SensorScene, WeekScene


def run(port: int, *, once: bool) -> None:
    """Run until interrupted or, with `once`, until the estimates are printed."""
    rng = np.random.default_rng()
    scenes: list[Scene] = [WeekScene(rng), FleetScene(rng), SensorScene(rng)]
    with ExitStack() as stack:
        server = stack.enter_context(temporary_server(0 if once else port))
        analyst = stack.enter_context(Analyst(server.url, server.admin_token))
        click.echo(f"Simulated meters are reporting to a temporary server at {server.url}.")
        click.echo("Readings are privatized on their meter: the server never sees one.")
        meters = []
        for scene in scenes:
            click.echo(f"\n{click.style(scene.stream.name, bold=True)}: {scene.introduction}")
            click.echo(f"  Privacy loss: {scene.stream.privacy_loss}")
            stream = analyst.create_stream(scene.stream)
            token = analyst.create_token("ingest", stream=stream.name).token
            reporter = Reporter(
                server.url, stream.name, token=token, max_alpha=stream.alpha, state=MEMORY
            )
            stack.callback(_abandon, reporter)
            scene.send_history(reporter)
            reporter.flush()
            click.echo(textwrap.indent(scene.comparison(analyst), "  "))
            meters.append((scene, reporter))
        if once:
            return
        if port not in (0, server.port):
            click.echo(f"\nPort {port} was not free, so the demo is on port {server.port}.")
        _print_next_steps(
            server, analyst.create_token("read", export=True).token, scenes[0].stream.name
        )
        while True:
            time.sleep(1)
            for scene, reporter in meters:
                scene.send_more(reporter)


def _abandon(reporter: Reporter) -> None:
    """Close without waiting for unsent reports, since the database is about to be deleted."""
    with suppress(HushwaveError):
        reporter.close(timeout=0)


def _print_next_steps(server: Hosted, read_token: str, stream: str) -> None:
    program = Path(sysconfig.get_path("scripts"), "hushwave")
    command = program.name if shutil.which(program.name) else shlex.quote(str(program))
    click.echo(f"""
The meters keep reporting. Watch the bands narrow:

  {server.url}/#{urlencode({"token": read_token, "stream": stream})}

Or ask from another terminal:

  export HUSHWAVE_URL={server.url} HUSHWAVE_TOKEN={server.admin_token}
  {command} estimate {stream}

Ctrl-C stops the demo and deletes its data.""")
