"""`hushwave profile`."""

from pathlib import Path
from typing import Any

import click

from hushwave_client.analyst import Analyst
from hushwave_client.cli import asking


@click.command()
@click.argument("stream")
@click.option("--period", type=click.Choice(["day", "week"]), help="[default: day]")
@asking.selection_options
@asking.level_option
@asking.form_options
@asking.plot_option
@asking.with_analyst
def profile(
    analyst: Analyst, stream: str, as_json: bool, as_csv: bool, plot: Path | None, **options: Any
) -> None:
    """Show the mean reading of STREAM by time of day or of week, in the stream's zone."""
    answer = analyst.profile(stream, **options)
    asking.show(answer, stream, as_json, as_csv)
    asking.draw(answer, stream, plot)
