"""`hushwave plan`."""

from pathlib import Path
from typing import Any

import click

from hushwave_client.analyst import Analyst
from hushwave_client.cli import analyst_options
from hushwave_client.cli.output import print_answer, save_plot


@click.command()
@click.option("--alpha", type=float, required=True, help="The privacy loss of one reading.")
@click.option("--margin", type=float, help="The wanted half-width for an autocorrelation.")
@click.option("--reports", type=int, help="Or the number of reports that you will have.")
@click.option("--mean", type=float, help="A rough mean of the readings.  [default: 0]")
@click.option("--deviation", type=float, help="Their rough standard deviation.  [default: 1]")
@click.option(
    "--kernel", type=click.Choice(list(analyst_options.KERNELS)), help="[default: each one]"
)
@click.option("--low", type=float, help="For range.  [default: suggested]")
@click.option("--high", type=float, help="For range.  [default: suggested]")
@analyst_options.level_option
@analyst_options.output_format_options
@analyst_options.plot_option
@analyst_options.with_analyst
def plan(analyst: Analyst, as_json: bool, as_csv: bool, plot: Path | None, **options: Any) -> None:
    """Find how many reports a margin needs, or which margin they give, for each kernel.

    \b
    hushwave plan --alpha 1 --margin 0.02 --mean 0.4 --deviation 0.4
    """
    answer = analyst.plan(**options)
    print_answer(answer, None, as_json, as_csv)
    save_plot(answer, None, plot)
