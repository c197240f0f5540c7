"""`hushwave labels`."""

from typing import BinaryIO

import click

from hushwave_client.analyst import Analyst
from hushwave_client.analyst.render.formatting import counted
from hushwave_client.cli import analyst_options
from hushwave_client.cli.output import print_answer
from hushwave_shared.spreadsheet import quoted_cell


@click.group()
def labels() -> None:
    """Set, list and remove the labels by which --where selects devices."""


@labels.command("set")
@click.argument("stream")
@click.argument("file", type=click.File("rb"))
@click.option("--device", metavar="COLUMN", help="The devices' names.  [default: device]")
@click.option("--label", metavar="COLUMN", multiple=True, help="Only this column. It may repeat.")
@click.option("--sheet", metavar="NAME", help="A workbook's sheet, or a zip's file.")
@click.option("--encoding", metavar="NAME", help="If not Unicode or cp1252, such as cp1251.")
@analyst_options.with_analyst
def set_from_file(
    analyst: Analyst,
    stream: str,
    file: BinaryIO,
    device: str | None,
    label: tuple[str, ...],
    sheet: str | None,
    encoding: str | None,
) -> None:
    """Set labels from FILE, a CSV with a row for each device and a column for each label.

    An empty cell removes that label from that device. Other devices and labels stay as they are.

    \b
    device,feeder,heating
    m1,north,pump
    """
    # These need the files extra, which the other subcommands do not.
    from hushwave_client.files import FileOptions
    from hushwave_client.files.normalize.labels import read_labels

    try:
        "a".encode(encoding or "utf-8")
    except LookupError:
        raise click.UsageError("--encoding is unknown; use a name such as cp1251") from None
    by_device = read_labels(file, FileOptions(device=device, sheet=sheet, encoding=encoding), label)
    result = analyst.set_labels(stream, by_device)
    names = ", ".join(next(iter(by_device.values())))
    click.echo(f"Set {names} on {counted(result.devices, 'device')} of {stream}.")
    if result.without_reports:
        click.echo(
            f"No reports yet from {result.without_reports:,} of them. If that is unexpected, "
            "compare their names with those that were sent, leading zeros too.",
            err=True,
        )
    if result.erased:
        click.echo(f"Passed over {counted(result.erased, 'erased device')}.", err=True)


@labels.command("list")
@click.argument("stream")
@analyst_options.output_format_options
@analyst_options.with_analyst
def list_all(analyst: Analyst, stream: str, as_json: bool, as_csv: bool) -> None:
    """List each label's commonest values, and how many devices have each. --csv lists more."""
    listing = analyst.labels(stream)
    if as_csv and not as_json:
        click.echo("label,value,devices")
        for label, counts in listing.labels.items():
            for value, count in counts.items():
                click.echo(f"{quoted_cell(label)},{quoted_cell(value)},{count}")
    else:
        print_answer(listing, stream, as_json, as_csv)


@labels.command()
@click.argument("stream")
@click.argument("label")
@analyst_options.yes_option
@analyst_options.with_analyst
def remove(analyst: Analyst, stream: str, label: str, yes: bool) -> None:
    """Take LABEL off every device of STREAM."""
    analyst_options.confirm(f"Take {label} off every device of {stream}?", yes)
    click.echo(f"Took {label} off {counted(analyst.remove_label(stream, label), 'device')}.")
