"""`hushwave plan`."""

from pathlib import Path
from typing import Any, get_args

import click

from hushwave_client.analyst import Analyst
from hushwave_client.cli import analyst_options
from hushwave_client.cli.common import slots_or_duration
from hushwave_client.cli.output import print_answer, save_plot
from hushwave_shared.durations import parse_duration
from hushwave_shared.queries import Quantity, Step


@click.command()
@click.option(
    "--alpha", type=float, required=True, help="The privacy loss of a reading, or of an epoch."
)
@click.option(
    "--quantity",
    type=click.Choice(get_args(get_args(Quantity)[0])),
    help="What the margin is of.  [default: autocorrelation]",
)
@click.option("--margin", type=float, help="Half the width of the wanted interval.")
@click.option(
    "--days", type=int, help="Or how long you have. With --margin, how long you can wait."
)
@click.option("--reports", type=int, help="Or the number of reports that you will have.")
@click.option("--devices", type=int, help="How many devices report.")
@click.option(
    "--interval", "interval_seconds", type=parse_duration, metavar="LENGTH", help="Such as 30m."
)
@click.option(
    "--epoch", type=slots_or_duration, metavar="LENGTH", help="For sketch.  [default: 7d]"
)
@click.option("--low", type=float, help="The range's low end.  [default: suggested]")
@click.option("--high", type=float, help="Its high end.  [default: suggested]")
@click.option("--mean", type=float, help="A rough mean.  [default: load's with --low 0, or 0]")
@click.option("--deviation", type=float, help="A rough deviation.  [default: load's, or 1]")
@click.option(
    "--step", type=click.Choice(get_args(get_args(Step)[0])), help="Of a series.  [default: day]"
)
@click.option("--lag", type=int, help="Of an autocorrelation, in slots.  [default: a day's, or 1]")
@click.option(
    "--kernel", type=click.Choice(list(analyst_options.KERNELS)), help="[default: each one]"
)
@analyst_options.level_option
@analyst_options.output_format_options
@analyst_options.plot_option
@analyst_options.with_analyst
def plan(analyst: Analyst, as_json: bool, as_csv: bool, plot: Path | None, **options: Any) -> None:
    """Choose a kernel, and find how many days a margin takes, or which margin they give.

    For household load from 0 to 2 kWh:

    \b
    hushwave plan --alpha 2 --low 0 --high 2 --interval 30m --devices 5000 --margin 0.05
    """
    answer = analyst.plan(**options)
    print_answer(answer, None, as_json, as_csv)
    save_plot(answer, None, plot)
