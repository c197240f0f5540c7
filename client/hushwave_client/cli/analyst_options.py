"""What the analyst's commands share: their connection, their options and their forms of output."""

import csv
import functools
import math
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, get_args

import click

from hushwave_client.analyst import Analyst, Estimate, Plan, Profile
from hushwave_client.analyst.answers import Row, Tabular
from hushwave_client.cli.common import server_options, stacked
from hushwave_client.errors import Rejected
from hushwave_shared.errors import InvalidInput
from hushwave_shared.kernels import Kernel

KERNELS = {kind.model_fields["name"].default: kind for kind in get_args(get_args(Kernel)[0])}
NEW_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)
BOUND = "TIME|INDEX"

selection_options = stacked(
    click.option("--from", "start", metavar=BOUND, help="The start, included: 2024-01-31T18:00."),
    click.option("--to", "stop", metavar=BOUND, help="The end, excluded."),
    click.option("--device", metavar="NAME", help="This device alone."),
)
level_option = click.option("--level", type=float, help="Confidence level.  [default: 0.95]")
method_option = click.option(
    "--method", type=click.Choice(["efficient", "paper"]), help="[default: efficient]"
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
form_options = stacked(
    json_option, click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
)
plot_option = click.option("--plot", type=NEW_FILE, help="Also draw it, as .png, .svg or .pdf.")
yes_option = click.option("--yes", is_flag=True, help="Do not ask first.")


def with_analyst(command: Callable[..., None]) -> Callable[..., None]:
    """Add the server's options, and pass an `Analyst` in their place."""

    @server_options
    @functools.wraps(command)
    def connected(url: str | None, token: str | None, allow_http: bool, **options: Any) -> None:
        try:
            with Analyst(url, token, allow_http=allow_http) as analyst:
                command(analyst, **options)
        except (InvalidInput, Rejected) as error:
            option = _option_for(error.field)
            if option is None:
                raise
            message = error.detail if isinstance(error, Rejected) else str(error)
            raise click.ClickException(message.replace(str(error.field), option, 1)) from None

    return connected


def _option_for(field: str | None) -> str | None:
    """The option that set a field of the API: `--low` for `kernel.range.low`."""
    name = str(field).rpartition(".")[2]
    for option in click.get_current_context().command.params:
        if isinstance(option, click.Option) and (name == option.name or f"--{name}" in option.opts):
            return option.opts[-1]
    return None


def show(answer: Tabular, stream: str | None, as_json: bool, as_csv: bool) -> None:
    if as_json and as_csv:
        raise click.UsageError("choose one of --json and --csv")
    if as_json:
        click.echo(answer.model_dump_json())
    elif as_csv:
        _print_csv(answer.rows())
        if reason := getattr(answer, "reason", None):
            click.echo(reason, err=True)
    else:
        click.echo(f"{click.style(stream, bold=True)}: {answer}" if stream else str(answer))


def _print_csv(rows: list[Row]) -> None:
    columns = list({name: None for row in rows for name in row})
    writer = csv.DictWriter(sys.stdout, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: cell for name, cell in row.items() if _is_known(cell)} for row in rows)


def _is_known(cell: object) -> bool:
    return not isinstance(cell, float) or math.isfinite(cell)


def draw(answer: Estimate | Profile | Plan, title: str | None, path: Path | None) -> None:
    if path is None:
        return
    import matplotlib
    from matplotlib import pyplot

    matplotlib.use("agg")
    figure = answer.plot(title)
    try:
        # Given no format, matplotlib would add ".png" to a name that has no suffix.
        figure.savefig(path, format=path.suffix[1:] or "png", dpi=150)
    except ValueError as error:
        raise InvalidInput("plot", str(error)) from None
    finally:
        pyplot.close(figure)
    click.echo(f"Drew {path}", err=True)


def confirm(question: str, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise click.UsageError(f"{question} This cannot be undone; add --yes to go ahead.")
    click.confirm(f"{question} This cannot be undone.", abort=True, err=True)


def new_private_file(path: Path) -> IO[bytes]:
    """For tokens and reports: it replaces no file, and only its owner can read it."""
    return open(path, "xb", opener=functools.partial(os.open, mode=0o600))
