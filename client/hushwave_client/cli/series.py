"""`hushwave series`."""

from pathlib import Path
from typing import Any, get_args

import click

from hushwave_client.analyst import Analyst
from hushwave_client.cli import analyst_options
from hushwave_client.cli.output import print_answer, save_plot
from hushwave_shared.queries import Step


@click.command()
@click.argument("stream")
@click.option("--step", type=click.Choice(get_args(get_args(Step)[0])), help="[default: day]")
@analyst_options.selection_options
@analyst_options.part_of_week_options
@analyst_options.level_option
@analyst_options.output_format_options
@analyst_options.plot_option
@analyst_options.with_analyst
def series(
    analyst: Analyst, stream: str, as_json: bool, as_csv: bool, plot: Path | None, **options: Any
) -> None:
    """Show the mean and the total of STREAM's readings over time, and when they peaked.

    --json and --csv give every step, with its start in UTC.
    """
    answer = analyst.series(stream, **options)
    print_answer(answer, stream, as_json, as_csv)
    save_plot(answer, stream, plot)
