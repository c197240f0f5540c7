"""`hushwave send`: privatize a meter file and deliver its reports."""

import math
import os
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import click
import numpy as np
import pandas as pd
from tqdm import tqdm

from hushwave_client import errors
from hushwave_client.cli.common import privacy_options, server_options, state_options
from hushwave_client.cli.meter_file import file_options, note, progress_bar, read_with_progress
from hushwave_client.connection import Connection
from hushwave_client.files import FileError, FileOptions, FileRows, fit_to_slots, refuse_clipped
from hushwave_client.files.device_names import settle_device
from hushwave_client.files.normalize.registers import Grid
from hushwave_client.files.normalize.rows import UNNAMED
from hushwave_client.files.normalize.slots import Snap
from hushwave_client.meters import Combine
from hushwave_client.reporter import Reporter, Unreported
from hushwave_shared.access import GrantInfo
from hushwave_shared.arrays import run_edges
from hushwave_shared.stream import Stream

# Each part is durable before the next, and is delivered while the next is privatized. An epoch
# that two parts share is reported whole, since the reporter holds it open between them.
_ROWS_AT_ONCE = 2**19
_POLL_SECONDS = 0.5


@click.command()
@click.option("--stream", metavar="NAME", required=True, help="The stream to send to.")
@privacy_options
@file_options
@click.option(
    "--combine", type=click.Choice(["sum", "mean"]), help="Join readings finer than a slot."
)
@click.option(
    "--snap", type=click.Choice(["nearest", "down"]), help="Move times that lie between slots."
)
@click.option("--allow-clipping", is_flag=True, help="Send though nearly all would be clipped.")
@state_options
@server_options
def send(
    file: BinaryIO,
    stream: str,
    max_alpha: float,
    min_epoch: int | str | None,
    combine: Combine | None,
    snap: Snap | None,
    allow_clipping: bool,
    budget: float | None,
    budget_window: int | str | None,
    state: str | None,
    url: str | None,
    token: str | None,
    allow_http: bool,
    **file_settings: Any,
) -> None:
    """Check FILE whole, privatize its readings here, and send the reports.

    A slot is spent for good, so look at `hushwave preview FILE` first. Sending a file again
    sends nothing new, and resumes a send that was interrupted. On a sketch stream, an epoch that
    the file ends in is left for a later, longer export.
    """
    with Connection(url, token, allow_http=allow_http) as connection:
        grant = connection.fetch(GrantInfo, "GET", "/v1/access")
    if grant.role == "read":
        raise click.ClickException("this token may only read; send with an ingest token")
    with Reporter(
        url,
        stream,
        token=token,
        max_alpha=max_alpha,
        min_epoch=min_epoch,
        state=state,
        budget=budget,
        budget_window=budget_window,
        wait_for_room=60,
        allow_http=allow_http,
    ) as reporter:
        reporter.retry_refused()
        left_over = reporter.pending
        options = FileOptions(**file_settings)
        # The mean of a register's rises needs the file's own intervals.
        grid = None if combine == "mean" else Grid.of(reporter.stream)
        series = read_with_progress(file, options, reporter.stream.timezone, grid)
        rows = fit_to_slots(series, reporter.stream, options, combine, snap, note)
        if not allow_clipping:
            refuse_clipped(rows, reporter.stream)
        if grant.device and rows.names not in ([grant.device], [UNNAMED]):
            raise FileError(f"this token sends only as {grant.device!r}; give it as --device-name")
        if len(rows.names) == 1:
            rows.names[0] = settle_device(
                state, reporter.stream_id, _path_of(file), rows.names[0], grant.device
            )
        summary = _summary(rows, _send(rows, reporter), left_over, reporter)
    click.echo(summary)


def _path_of(file: BinaryIO) -> bytes | None:
    path = Path(getattr(file, "name", "<stdin>"))
    return os.fsencode(path.resolve()) if path.is_file() else None


def _send(rows: FileRows, reporter: Reporter) -> Counter[str]:
    counts: Counter[str] = Counter()
    with progress_bar("Sending", " readings", rows.value.size) as bar:
        for first in range(0, rows.value.size, _ROWS_AT_ONCE):
            part = slice(first, first + _ROWS_AT_ONCE)
            # The rows are sorted by device, so a part needs only a slice of the names.
            codes = rows.device[part]
            names = pd.Index(rows.names[codes[0] : codes[-1] + 1], dtype=object)
            devices = pd.Categorical.from_codes(codes - codes[0], names)
            try:
                result = reporter.record_many(
                    rows.value[part], index=rows.when[part], device=devices
                )
            except errors.BudgetExceeded:
                if first:
                    note(f"{counts['recorded']:,} readings came before the part that fails:")
                raise
            counts.update(result.as_dict())
            _advance(bar, first + codes.size, reporter.pending, reporter)
        counts["held"] = reporter.discard_held().held
        _deliver(reporter, bar)
    return counts


def _advance(bar: tqdm, offered: int, waiting: int, reporter: Reporter) -> None:
    bar.update(max(offered - waiting * reporter.stream.slots_per_report - bar.n, 0))


def _deliver(reporter: Reporter, bar: tqdm) -> None:
    """Advance the bar while the outbox shrinks, then wait for the rest as `flush` does."""
    before = math.inf
    try:
        while 0 < (waiting := reporter.pending) < before:
            _advance(bar, bar.total, waiting, reporter)
            before = waiting
            with suppress(errors.Undelivered):
                reporter.flush(_POLL_SECONDS)
        reporter.flush()
    except (errors.Undelivered, errors.BatchRefused) as error:
        raise click.ClickException(f"{error}. Run the same command again to resume") from None


def _summary(rows: FileRows, counts: Counter[str], left_over: int, reporter: Reporter) -> str:
    edges = rows.device.searchsorted(np.arange(len(rows.names) + 1, dtype=np.int32))
    missing = np.bincount(rows.device[np.isnan(rows.value)], minlength=len(rows.names))
    present = np.diff(edges) - missing
    busiest = rows.names[present.argmax()]
    source, spender = f"device {busiest!r}", "this device"
    if (devices := np.count_nonzero(present)) > 1:
        source, spender = f"{devices:,} devices", f"{busiest!r}, which has the most readings here"
    elif counts["already_spent"]:
        note("Slots already spent keep their first reading. Another meter needs its own name.")
    if left_over:
        source += f", and {left_over:,} that an earlier run had left"
    by_budget = f", {counts['skipped']:,} to keep within the budget" if counts["skipped"] else ""
    sent, stream, spent = counts["reports"], reporter.stream, reporter.spent(busiest)
    epochs = ""
    if stream.slots_per_report > 1:
        unreported = Unreported(counts["held"], counts["too_sparse"])
        epochs = f"Epochs:  {counts['recorded']:,} readings are in those reports"
        epochs += f"; {unreported}\n" if any(unreported) else "\n"
        if unreported.held:
            note(f"To complete what is open, send a longer export from {_open_since(rows, stream)}")
    return (
        f"Sent:    {sent:,} report{'' if sent == 1 else 's'} to {stream.name!r}, from {source}\n"
        f"{epochs}Skipped: {counts['missing']:,} missing, {counts['already_spent']:,} already spent"
        f"{by_budget}\n"
        f"Clipped: {counts['clipped']:,} of the file's readings, to the stream's range\n"
        f"Spent:   {stream.privacy_loss}; {spent:,.12g} so far by {spender}"
    )


def _open_since(rows: FileRows, stream: Stream) -> str:
    """The start of the earliest epoch that any device's readings leave open."""
    after_last = rows.when[run_edges(rows.device)[1:] - 1] + 1
    first = stream.first_slot_of(stream.report_holding(after_last))
    start = int(first[first != after_last].min())
    if stream.origin is None:
        return f"index {start}"
    return f"{np.datetime_as_string(stream.time_at(start), 'm')} UTC"
