"""`hushwave compare`."""

from pathlib import Path
from typing import Any

import click

from hushwave_client.analyst import Analyst
from hushwave_client.cli import analyst_options
from hushwave_client.cli.analyst_options import BOUND
from hushwave_client.cli.output import print_answer, save_plot


@click.command()
@click.argument("stream")
@analyst_options.selection_options
@analyst_options.part_of_week_options
@click.option("--other-from", "other_start", metavar=BOUND, help="The other selection's start.")
@click.option("--other-to", "other_stop", metavar=BOUND, help="The other selection's end.")
@click.option("--other-where", metavar="LABEL:VALUE", multiple=True, help="The other's labels.")
@click.option("--other-device", metavar="NAME", help="The other's device.")
@click.option("--other-days", metavar="DAYS", help="The other's days of the week.")
@click.option("--other-hours", metavar="HOURS", help="The other's hours.")
@click.option("--period", type=click.Choice(["day", "week"]), help="The profile's.  [default: day]")
@click.option("--max-lag", type=int, help="The last lag listed.  [default: the stream's]")
@analyst_options.level_option
@analyst_options.output_format_options
@analyst_options.plot_option
@analyst_options.with_analyst
def compare(
    analyst: Analyst, stream: str, as_json: bool, as_csv: bool, plot: Path | None, **options: Any
) -> None:
    """Show how two selections of STREAM differ: the first less the other.

    The other is like the first in whatever the --other options leave out.

    \b
    hushwave compare homes --where heating:pump --other-where heating:gas
    hushwave compare homes --from 2024-02-01 --other-to 2024-02-01
    hushwave compare homes --days mon-fri --other-days sat,sun
    """
    answer = analyst.compare(stream, **options)
    print_answer(answer, stream, as_json, as_csv)
    save_plot(answer, stream, plot)
