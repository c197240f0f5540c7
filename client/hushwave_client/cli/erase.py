"""`hushwave erase`."""

import click

from hushwave_client.analyst import Analyst
from hushwave_client.analyst.render.formatting import counted
from hushwave_client.cli import analyst_options


@click.command()
@click.argument("stream")
@click.option("--device", metavar="NAME", help="Erase this device, and refuse it from now on.")
@click.option(
    "--before", metavar=analyst_options.BOUND, help="Erase every device's earlier reports."
)
@analyst_options.yes_option
@analyst_options.with_analyst
def erase(analyst: Analyst, stream: str, device: str | None, before: str | None, yes: bool) -> None:
    """Erase reports from STREAM for good. Estimates become what they would be without them."""
    if device is not None and before is None:
        analyst_options.confirm(f"Erase device {device} from {stream}?", yes)
        erased = analyst.erase_device(stream, device)
        if not erased:
            # Not a failure: an erasure may be repeated, or come before the first report.
            click.echo(
                f"{stream} held no reports of a device named {device!r}: check the spelling. "
                "Any that come under that name will be dropped.",
                err=True,
            )
    elif before is not None and device is None:
        bound = f"index {before}" if before.isdigit() else before
        if (info := analyst.stream(stream)).slots_per_report > 1:
            bound += f", and all of {info.privacy_loss.unit} that runs on past it"
        analyst_options.confirm(f"Erase the reports of {stream} before {bound}?", yes)
        erased = analyst.erase_before(stream, before)
    else:
        raise click.UsageError("give one of --device and --before")
    click.echo(f"Erased {counted(erased, 'report')} from {stream}.")
