"""`hushwave send`."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import click
import numpy as np
import pandas as pd

from hushwave_client import errors
from hushwave_client.cli.common import server_options
from hushwave_client.cli.meter_file import file_options, note, progress_bar, read
from hushwave_client.connection import Connection
from hushwave_client.files import FileError, FileOptions, Rows, fit_to_slots
from hushwave_client.files.names import settle_device
from hushwave_client.files.rows import UNNAMED
from hushwave_client.files.slots import Combine, Snap
from hushwave_client.reporter import Reporter
from hushwave_shared.access import Grant

# Each part is durable before the next, and is delivered while the next is privatized.
_ROWS_AT_ONCE = 2**19
_POLL_SECONDS = 0.5


@click.command()
@click.option("--stream", metavar="NAME", required=True, help="The stream to send to.")
@click.option(
    "--max-alpha", type=float, required=True, help="The most privacy that one reading may cost."
)
@file_options
@click.option(
    "--combine", type=click.Choice(["sum", "mean"]), help="Join readings finer than a slot."
)
@click.option(
    "--snap", type=click.Choice(["nearest", "down"]), help="Move times that lie between slots."
)
@click.option("--budget", type=float, help="The most α a device may spend, over all streams.")
@click.option("--budget-window", type=int, help="Apply the budget to any run of this many slots.")
@click.option(
    "--state",
    metavar="PATH",
    help="Where spent slots are remembered.  [default: $HUSHWAVE_STATE or your state folder]",
)
@server_options
def send(
    file: BinaryIO,
    stream: str,
    max_alpha: float,
    combine: Combine | None,
    snap: Snap | None,
    budget: float | None,
    budget_window: int | None,
    state: str | None,
    url: str | None,
    token: str | None,
    allow_http: bool,
    **described: Any,
) -> None:
    """Check FILE whole, privatize its readings here, and send the reports.

    A slot is spent for good, so look at `hushwave preview FILE` first. Sending a file again
    sends nothing new, and resumes a send that was interrupted.
    """
    with Connection(url, token, allow_http=allow_http) as connection:
        grant = Grant.model_validate_json(connection.request("GET", "/v1/access").content)
    if grant.role == "read":
        raise click.ClickException("this token may only read; send with an ingest token")
    with Reporter(
        url,
        stream,
        token=token,
        max_alpha=max_alpha,
        state=state,
        budget=budget,
        budget_window=budget_window,
        wait_for_room=60,
        allow_http=allow_http,
    ) as reporter:
        options = FileOptions(**described)
        series = read(file, options, reporter.stream.timezone)
        rows = fit_to_slots(series, reporter.stream, options, combine, snap, note)
        if grant.device and rows.names not in ([grant.device], [UNNAMED]):
            raise FileError(f"this token sends only as {grant.device!r}; give it as --device-name")
        if len(rows.names) == 1:
            rows.names[0] = settle_device(
                state, reporter.stream_id, _path_of(file), rows.names[0], grant.device
            )
        summary = _send(rows, reporter)
    click.echo(summary)


def _path_of(file: BinaryIO) -> bytes | None:
    path = Path(getattr(file, "name", "<stdin>"))
    return os.fsencode(path.resolve()) if path.is_file() else None


def _send(rows: Rows, reporter: Reporter) -> str:
    reporter.retry_refused()
    left_over = reporter.pending
    recorded = already_spent = clipped = 0
    with progress_bar("Sending", " readings", rows.value.size) as bar:
        for first in range(0, rows.value.size, _ROWS_AT_ONCE):
            part = slice(first, first + _ROWS_AT_ONCE)
            # Rows are by device, so a part needs only its own stretch of the names.
            codes = rows.device[part]
            names = pd.Index(rows.names[codes[0] : codes[-1] + 1], dtype=object)
            try:
                result = reporter.record_many(
                    rows.value[part],
                    index=rows.when[part],
                    device=pd.Categorical.from_codes(codes - codes[0], names),
                )
            except errors.BudgetExceeded:
                if recorded:
                    note(f"{recorded:,} readings were recorded; the rest pass the budget.")
                raise
            recorded += result.recorded
            already_spent += result.already_spent
            clipped += reporter.stream.mechanism.count_clipped(rows.value[part])
            bar.update(max(first + codes.size - reporter.pending - bar.n, 0))
        _deliver(reporter, bar)

    present = np.bincount(rows.device[~np.isnan(rows.value)], minlength=len(rows.names))
    busiest = rows.names[present.argmax()]
    one_device = len(rows.names) == 1
    lines = {
        "Sent": f"{recorded:,} reports to {reporter.stream.name!r}, from "
        + (f"device {busiest!r}" if one_device else f"{np.count_nonzero(present):,} devices")
        + (f", and {left_over:,} that an earlier run had left" if left_over else ""),
        "Skipped": f"{rows.value.size - present.sum():,} missing, {already_spent:,} already spent",
        "Clipped": f"{clipped:,} of the file's readings lie outside the stream's range",
        "Spent": f"α = {reporter.stream.alpha:g} a reading; {reporter.spent(busiest):,g} so far by "
        + ("this device" if one_device else f"{busiest!r}, which has the most readings here"),
    }
    if already_spent and one_device:
        note("Slots already spent keep their first reading. Another meter needs its own name.")
    return "\n".join(f"{label + ':':<9}{text}" for label, text in lines.items())


def _deliver(reporter: Reporter, bar: Any) -> None:
    """Move the bar while delivery is brisk, then wait with the reporter's own patience."""
    waiting = None
    while waiting != (waiting := reporter.pending):
        bar.update(max(bar.total - waiting - bar.n, 0))
        with suppress(errors.Undelivered):
            return reporter.flush(_POLL_SECONDS)
    try:
        reporter.flush()
    except errors.Undelivered as error:
        raise click.ClickException(f"{error}. Run the same command again to resume") from None
