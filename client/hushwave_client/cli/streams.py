"""`hushwave streams`."""

from datetime import timezone
from typing import Any

import click
from pydantic_core import to_json

from hushwave_client.analyst import Analyst
from hushwave_client.analyst.new_stream import slots_in_epoch
from hushwave_client.analyst.render import formatting
from hushwave_client.analyst.render.formatting import counted
from hushwave_client.cli import analyst_options
from hushwave_client.cli.common import slots_or_duration
from hushwave_shared.clock import to_local
from hushwave_shared.durations import DAY, duration_in_prose, parse_duration
from hushwave_shared.errors import InvalidInput
from hushwave_shared.stream import StreamInfo

# An index can lie beyond the year 9999, where Python's dates end. Slots further than this from the
# origin are shown without a date.
_FURTHEST_DATED_SECONDS = 5000 * 365 * DAY


@click.group()
def streams() -> None:
    """Create, list, show and delete streams."""


@streams.command()
@click.argument("name")
@click.option(
    "--alpha",
    type=float,
    required=True,
    help="The privacy loss of one reading; with sketch, of one epoch.",
)
@click.option("--kernel", type=click.Choice(list(analyst_options.KERNELS)), required=True)
@click.option("--low", type=float, help="For range and sketch: readings below are clipped.")
@click.option("--high", type=float, help="For range and sketch: readings above are clipped.")
@click.option(
    "--epoch",
    metavar="LENGTH",
    type=slots_or_duration,
    help="For sketch: what one report covers, such as 7d. Without --interval, a number of slots.",
)
@click.option("--center", type=float, help="For the others: a rough mean.  [default: 0]")
@click.option("--scale", type=float, help="For the others: a rough deviation.  [default: 1]")
@click.option("--c0", type=float, help="For laplace: the threshold, in scales, at least 1.")
@click.option(
    "--interval",
    "interval_seconds",
    type=parse_duration,
    metavar="LENGTH",
    help="The length of a slot, such as 10s, 30m, 1h or 1d. Without it, there are only indices.",
)
@click.option("--timezone", metavar="ZONE", help="For local times, such as Europe/London.")
@click.option("--origin", metavar="TIME", help="When slot 0 starts.  [default: 1970-01-01]")
@click.option("--unit", help="The unit of the readings, such as kWh.")
@click.option(
    "--max-lag", type=int, help="The longest lag.  [default: 512, or eight days; with sketch, two]"
)
@analyst_options.json_option
@analyst_options.with_analyst
def create(analyst: Analyst, name: str, kernel: str, as_json: bool, **fields: Any) -> None:
    """Create a stream. Its parameters are public and can never change.

    For household load use the sketch kernel, whose α covers a whole epoch, or range if the fleet is
    too small for that (see `hushwave plan`). Use quantile for bell-shaped signals, and laplace for
    the paper's own procedure.

    \b
    hushwave streams create homes --alpha 2 --kernel sketch --epoch 7d --low 0 --high 2 \\
        --interval 30m --unit kWh --timezone Europe/London
    """
    parameters = {key: fields.pop(key) for key in ("low", "high", "center", "scale", "c0", "epoch")}
    if kernel == "sketch" and parameters["epoch"] is not None:
        parameters["epoch"] = _epoch_in_slots(parameters["epoch"], fields["interval_seconds"])
    stream = analyst.create_stream(name, kernel=_kernel_fields(kernel, parameters), **fields)
    click.echo(
        stream.model_dump_json() if as_json else f"Created {name}.\n\n{_parameters_text(stream)}"
    )


def _epoch_in_slots(epoch: int | str, interval: int | None) -> int:
    """With an interval, a bare number is refused: --epoch 7 more likely means days than slots."""
    if interval is None:
        if isinstance(epoch, str):
            raise click.UsageError("--epoch needs --interval, unless it is a number of slots")
        return epoch
    try:
        return slots_in_epoch(str(epoch), interval)
    except InvalidInput as error:
        raise click.UsageError(f"--{error}") from None


def _kernel_fields(name: str, parameters: dict[str, float | None]) -> dict[str, Any]:
    """The kernel's fields for the API. Refuse options that it lacks, and ask for those it needs."""
    given = {key: value for key, value in parameters.items() if value is not None}
    fields = analyst_options.KERNELS[name].model_fields
    for key in parameters:
        if key in given and key not in fields:
            raise click.UsageError(f"--{key} does not apply to the {name} kernel")
    if missing := [f"--{key}" for key in fields if fields[key].is_required() and key not in given]:
        raise click.UsageError(f"the {name} kernel needs {' and '.join(missing)}")
    return {"name": name, **given}


@streams.command("list")
@analyst_options.json_option
@analyst_options.with_analyst
def list_all(analyst: Analyst, as_json: bool) -> None:
    """List the streams."""
    found = analyst.streams()
    if as_json:
        click.echo(to_json({"streams": found}).decode())
    elif found:
        heading = ("name", "privacy loss", "kernel", "slot", "devices", "reports")
        click.echo(formatting.table([heading, *map(_listing_row, found)], "<<<>>>"))
    else:
        click.echo("No streams yet. Make one with: hushwave streams create")


def _listing_row(stream: StreamInfo) -> list[str]:
    slot = duration_in_prose(stream.interval_seconds) if stream.interval_seconds else ""
    counts = ("" if count is None else f"{count:,}" for count in (stream.devices, stream.reports))
    return [stream.name, stream.privacy, formatting.kernel_text(stream.kernel), slot, *counts]


@streams.command()
@click.argument("name")
@analyst_options.json_option
@analyst_options.with_analyst
def show(analyst: Analyst, name: str, as_json: bool) -> None:
    """Show a stream's parameters and counts."""
    stream = analyst.stream(name)
    text = f"{click.style(name, bold=True)}\n\n{_parameters_text(stream)}\n\n{_counts_text(stream)}"
    click.echo(stream.model_dump_json() if as_json else text.rstrip())


def _parameters_text(stream: StreamInfo) -> str:
    slot = stream.interval_seconds
    return _labelled_lines(
        {
            "Privacy loss": stream.privacy_loss,
            "Kernel": formatting.kernel_text(stream.kernel),
            "Unit": stream.unit,
            "Slots": slot
            and f"{duration_in_prose(slot)}, from {stream.origin:%Y-%m-%d %H:%M:%S} UTC",
            "Time zone": stream.timezone,
            "Longest lag": counted(stream.max_lag, "slot"),
            "Id": stream.id,
        }
    )


def _counts_text(stream: StreamInfo) -> str:
    if stream.reports is None:
        return ""
    return _labelled_lines(
        {
            "Reports": f"{stream.reports:,} from {counted(stream.devices or 0, 'device')}",
            "Not yet counted": stream.pending and f"{stream.pending:,}",
            "Repeated": stream.repeats and f"{stream.repeats:,}, {stream.conflicts:,} differently",
            "Dropped": stream.dropped and f"{stream.dropped:,}, for an erased device or time",
            "First slot": _slot_text(stream, stream.first_index),
            "Last slot": _slot_text(stream, stream.last_index),
        }
    )


def _slot_text(stream: StreamInfo, index: int | None) -> str | None:
    if index is None:
        return None
    elapsed = index * (stream.interval_seconds or 0)
    if stream.origin is None or elapsed > _FURTHEST_DATED_SECONDS:
        return str(index)
    start = stream.time_at(index)
    local = to_local(start, stream.timezone or "UTC").astype(object).item()
    offset = timezone(local - start.astype(object).item())
    return f"{index}, at {local.replace(tzinfo=offset)}"


def _labelled_lines(facts: dict[str, object]) -> str:
    """A line for each fact, leaving out those that are None, empty or 0."""
    return "\n".join(f"{name:18}{fact}" for name, fact in facts.items() if fact)


@streams.command()
@click.argument("name")
@analyst_options.yes_option
@analyst_options.with_analyst
def delete(analyst: Analyst, name: str, yes: bool) -> None:
    """Delete a stream with all its reports, labels and tokens."""
    analyst_options.confirm(f"Delete {name} with all its reports, labels and tokens?", yes)
    analyst.delete_stream(name)
    click.echo(f"Deleted {name}.")
