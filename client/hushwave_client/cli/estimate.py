"""`hushwave estimate`."""

from pathlib import Path
from typing import Any

import click

from hushwave_client.analyst import Analyst
from hushwave_client.cli import analyst_options
from hushwave_client.cli.output import print_answer, save_plot


@click.command()
@click.argument("stream")
@analyst_options.selection_options
@analyst_options.refused_part_of_week_options
@click.option("--within-device", is_flag=True, help="Take out each device's own level.")
@analyst_options.level_option
@analyst_options.method_option
@click.option("--max-lag", type=int, help="The last lag listed.  [default: the stream's]")
@click.option("--points", type=int, help="How many frequencies the spectrum has.")
@click.option("--cutoff", type=int, help="The last lag used in the spectrum.")
@click.option("--s", type=float, help="With --method paper, the smoothness.  [default: 1]")
@click.option("--units", type=click.Choice(["radians", "hertz"]), help="[default: radians]")
@analyst_options.output_format_options
@analyst_options.plot_option
@analyst_options.with_analyst
def estimate(
    analyst: Analyst, stream: str, as_json: bool, as_csv: bool, plot: Path | None, **options: Any
) -> None:
    """Show the mean, variance, autocorrelation and cycles of STREAM, with intervals.

    --json and --csv give every lag and every frequency.
    """
    answer = analyst.estimate(stream, **options)
    print_answer(answer, stream, as_json, as_csv)
    save_plot(answer, stream, plot)
