"""What `preview` and `send` share: the options that describe a file, and reading it."""

import sys
from typing import Any, BinaryIO

import click
from tqdm import tqdm

from hushwave_client.cli.common import factor, stacked, zone_name
from hushwave_client.files import FileOptions, FileSeries, read_series
from hushwave_client.files.normalize.registers import Grid
from hushwave_shared.durations import parse_duration
from hushwave_shared.names import check_device_name


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError("unknown; use a name such as cp1251 or shift_jis") from None
    return name


def _choice(name: str, *choices: str, help: str) -> Any:
    return click.option(name, type=click.Choice(choices), help=help)


def _option(name: str, metavar: str, help: str, *field: str, **settings: Any) -> Any:
    return click.option(name, *field, metavar=metavar, help=help, **settings)


def _date_order(first: str, example: str) -> Any:
    help = f"Dates are like {example}."
    return click.option(f"--{first}-first", "date_order", flag_value=first, help=help)


file_options = stacked(
    click.argument("file", type=click.File("rb")),
    _option("--time", "COLUMN", "The times. Twice for a date and a time of day.", multiple=True),
    _option("--value", "COLUMN", "The readings. Repeat it to sum columns.", multiple=True),
    _option("--device", "COLUMN", "The devices' names."),
    _option("--device-name", "NAME", "One name for the whole file.", type=check_device_name),
    _option(
        "--timezone", "ZONE", "The zone of local times, such as Europe/London.", type=zone_name
    ),
    _option("--where", "COLUMN=TEXT", "Keep rows that match, or with != do not.", multiple=True),
    _option("--from", "TIME", "Leave out readings before this.", "since"),
    _option("--to", "TIME", "Leave out readings from this on.", "until"),
    _date_order("day", "31/01/2024"),
    _date_order("month", "01/31/2024"),
    _date_order("year", "24/01/31"),
    _choice("--stamp", "start", "end", help="Which end of its interval a time is."),
    _choice("--repeated-hour", "first", "second", help="The pass of a lone time in that hour."),
    click.option("--drop-skipped-hour", is_flag=True, help="Leave out times that clocks skipped."),
    _option(
        "--interval", "LENGTH", "How long each reading lasts, such as 30m.", type=parse_duration
    ),
    _option("--start", "SLOT|TIME", "Where a file without times begins."),
    click.option(
        "--cumulative/--no-cumulative", default=None, help="Values are a register: take its rises."
    ),
    click.option("--resets", is_flag=True, help="The register may start again."),
    _option("--multiply", "FACTOR", "Convert the unit, as with 0.001 for Wh to kWh.", type=factor),
    _choice("--decimal", "point", "comma", help="The decimal mark."),
    _option("--missing", "TEXT", "What stands for no reading, such as -9999.", multiple=True),
    _choice("--blank-lines", "missing", "skip", help="What they mean in a file without times."),
    _option("--sheet", "NAME", "A workbook's sheet, a zip's file or a JSON list."),
    _option("--encoding", "NAME", "If not Unicode or cp1252, such as cp1251.", type=_encoding),
)


def note(text: str) -> None:
    """Print to standard error without breaking a progress bar."""
    tqdm.write(text, file=sys.stderr)


def progress_bar(task: str, unit: str, total: int | None = None) -> tqdm:
    """Shown only on a terminal, and only once the work has proved long."""
    return tqdm(
        desc=task, total=total, unit=unit, unit_scale=True, delay=0.5, leave=False, disable=None
    )


def read_with_progress(
    file: BinaryIO, options: FileOptions, stream_zone: str | None = None, grid: Grid | None = None
) -> FileSeries:
    with progress_bar("Reading", "B") as bar:

        def advance(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        return read_series(file, options, stream_zone, grid, note, advance)
