"""`hushwave audit`."""

import json
from decimal import ROUND_CEILING, Decimal, localcontext
from fractions import Fraction

import click

from hushwave_client.analyst.render import formatting
from hushwave_client.cli.common import server_options
from hushwave_client.connection import Connection
from hushwave_client.reporter.streams import fetch_stream

_WORKING_DIGITS = 80
_LAST_DECIMAL_SHOWN = Decimal("1e-15")


@click.command()
@click.argument("stream")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@server_options
def audit(stream: str, as_json: bool, url: str | None, token: str | None, allow_http: bool) -> None:
    """Compute a stream's exact privacy loss, from the tables that this machine draws from.

    Only the public parameters come from the server. The exit status is 1 if the loss exceeds α.
    """
    with Connection(url, token, allow_http=allow_http) as connection:
        info = fetch_stream(connection, stream)
    ratio = info.mechanism.largest_ratio()
    loss = _logarithm_rounded_up(ratio)
    holds = loss <= Decimal(str(info.alpha))
    promise = info.privacy_loss
    one, many = ("reading", "readings")
    if info.slots_per_report > 1:
        one, many = f"run of {info.slots_per_report:,} readings", "epochs"
    if as_json:
        facts = {"stream": info.name, "alpha": info.alpha, "kernel": info.kernel.model_dump()}
        facts |= {"largest_ratio": str(ratio), "loss": float(loss), "holds": holds}
        facts |= {"unit": promise.unit, "per_year": promise.per_year}
        click.echo(json.dumps(facts))
    else:
        click.echo(
            f"Stream          {info.name}\n"
            f"Kernel          {formatting.kernel_text(info.kernel)}\n"
            f"Promised        {promise}\n"
            f"Largest ratio   {ratio}\n"
            f"Privacy loss    {loss}  (the ratio's logarithm, rounded up)\n\n"
            f"No report is more than {float(ratio):.6g} times as likely for one {one} as for "
            f"another.\nA device's n {many} together cost at most n × {info.alpha}."
        )
    if not holds:
        raise click.ClickException("the privacy loss exceeds α; do not report to this stream")


def _logarithm_rounded_up(ratio: Fraction) -> Decimal:
    with localcontext(prec=_WORKING_DIGITS, rounding=ROUND_CEILING):
        # `ln` rounds to the nearest whatever the context says, so step up to stay an upper bound.
        return (
            (Decimal(ratio.numerator) / ratio.denominator)
            .ln()
            .next_plus()
            .quantize(_LAST_DECIMAL_SHOWN)
        )
