"""`hushwave test`."""

from typing import Any

import click

from hushwave_client.analyst import Analyst
from hushwave_client.cli import analyst_options
from hushwave_client.cli.output import print_answer


@click.group()
def test() -> None:
    """Test one lag against a value, or for any dependence at all."""


@test.command("lag")
@click.argument("stream")
@click.argument("lag", type=int)
@click.option("--autocorrelation", type=float, help="The stated value.  [default: 0]")
@click.option("--autocovariance", type=float, help="State the autocovariance instead.")
@analyst_options.selection_options
@analyst_options.refused_part_of_week_options
@analyst_options.level_option
@analyst_options.method_option
@analyst_options.output_format_options
@analyst_options.with_analyst
def one_lag(analyst: Analyst, stream: str, as_json: bool, as_csv: bool, **options: Any) -> None:
    """Test whether the dependence of STREAM at LAG slots differs from a stated value."""
    print_answer(analyst.lag_test(stream, **options), stream, as_json, as_csv)


@test.command()
@click.argument("stream")
@click.option("--max-lag", type=int, help="The last lag tested.")
@analyst_options.selection_options
@analyst_options.refused_part_of_week_options
@analyst_options.level_option
@analyst_options.output_format_options
@analyst_options.with_analyst
def independence(
    analyst: Analyst, stream: str, as_json: bool, as_csv: bool, **options: Any
) -> None:
    """Test whether the readings of STREAM depend on earlier ones at all."""
    print_answer(analyst.independence_test(stream, **options), stream, as_json, as_csv)
