"""`hushwave profile`."""

from pathlib import Path
from typing import Any

import click

from hushwave_client.analyst import Analyst
from hushwave_client.cli import analyst_options
from hushwave_client.cli.output import print_answer, save_plot


@click.command()
@click.argument("stream")
@click.option("--period", type=click.Choice(["day", "week"]), help="[default: day]")
@analyst_options.selection_options
@analyst_options.part_of_week_options
@analyst_options.level_option
@analyst_options.output_format_options
@analyst_options.plot_option
@analyst_options.with_analyst
def profile(
    analyst: Analyst, stream: str, as_json: bool, as_csv: bool, plot: Path | None, **options: Any
) -> None:
    """Show the mean reading of STREAM by time of day or of week, in the stream's zone."""
    answer = analyst.profile(stream, **options)
    print_answer(answer, stream, as_json, as_csv)
    save_plot(answer, stream, plot)
