"""What the analyst's commands share: their connection and their options."""

import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click

from hushwave_client.analyst import Analyst
from hushwave_client.cli.common import server_options, stacked
from hushwave_client.errors import Forbidden, Rejected
from hushwave_shared.errors import InvalidInput
from hushwave_shared.kernels import Kernel

# `Kernel` is an annotated union, so a kernel added to it appears in every command's choices.
_KERNEL_CLASSES = get_args(get_args(Kernel)[0])
KERNELS = {each.model_fields["name"].default: each for each in _KERNEL_CLASSES}
NEW_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)
BOUND = "TIME|INDEX"

selection_options = stacked(
    click.option("--from", "start", metavar=BOUND, help="The start, included: 2024-01-31T18:00."),
    click.option("--to", "stop", metavar=BOUND, help="The end, excluded."),
    click.option("--device", metavar="NAME", help="This device alone."),
    click.option(
        "--where",
        metavar="LABEL:VALUE",
        multiple=True,
        help="Devices with this label alone, such as feeder:north. It may repeat.",
    ),
)
part_of_week_options = stacked(
    click.option("--days", metavar="DAYS", help="These days alone: mon-fri, or sat,sun."),
    click.option("--hours", metavar="HOURS", help="These hours alone: 17-20, or 22-6."),
)
# Where they cannot be used, taking them lets the refusal say why.
refused_part_of_week_options = stacked(
    click.option("--days", hidden=True), click.option("--hours", hidden=True)
)
level_option = click.option("--level", type=float, help="Confidence level.  [default: 0.95]")
method_option = click.option(
    "--method", type=click.Choice(["efficient", "paper"]), help="[default: efficient]"
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
output_format_options = stacked(
    json_option, click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
)
plot_option = click.option("--plot", type=NEW_FILE, help="Also draw it, as .png, .svg or .pdf.")
yes_option = click.option("--yes", is_flag=True, help="Do not ask first.")


def with_analyst(command: Callable[..., None]) -> Callable[..., None]:
    """Add the server's options to a command, and pass it an `Analyst` in their place.

    An error that names a field of the API is reworded to name the option that the user typed.
    """

    @server_options
    @functools.wraps(command)
    def connected(url: str | None, token: str | None, allow_http: bool, **options: Any) -> None:
        try:
            with Analyst(url, token, allow_http=allow_http) as analyst:
                command(analyst, **options)
        except (InvalidInput, Rejected, Forbidden) as error:
            option = _option_for(error.field)
            if option is None:
                raise
            message = str(error) if isinstance(error, InvalidInput) else error.detail
            raise click.ClickException(message.replace(str(error.field), option, 1)) from None

    return connected


def _option_for(field: str | None) -> str | None:
    """The option that set a field of the API: `--low` for `kernel.range.low`."""
    name = str(field).rpartition(".")[2]
    flag = f"--{name.replace('_', '-')}"
    for option in click.get_current_context().command.params:
        if isinstance(option, click.Option) and (name == option.name or flag in option.opts):
            return option.opts[-1]
    return None


def confirm(question: str, yes: bool) -> None:
    """Ask before something that cannot be undone, unless --yes was given."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise click.UsageError(f"{question} This cannot be undone; add --yes to go ahead.")
    click.confirm(f"{question} This cannot be undone.", abort=True, err=True)
