"""`hushwave export`."""

import sys
from pathlib import Path
from typing import Any

import click

from hushwave_client.analyst import Analyst
from hushwave_client.cli import analyst_options
from hushwave_client.cli.output import new_private_file


@click.command()
@click.argument("stream")
@analyst_options.selection_options
@click.option(
    "-o", "--output", type=analyst_options.NEW_FILE, help="A new file.  [default: print them]"
)
@analyst_options.with_analyst
def export(analyst: Analyst, stream: str, output: Path | None, **selection: Any) -> None:
    """Write the reports of STREAM as CSV: device,index,z1,z2.

    Reports are still personal data: many of them together show a device's level and habits.
    """
    if output is None:
        analyst.export_csv(stream, sys.stdout.buffer, **selection)
        return
    file = new_private_file(output)
    try:
        with file:
            analyst.export_csv(stream, file, **selection)
    except BaseException:
        output.unlink()  # A partial file could be mistaken for a complete export.
        raise
