"""From a file to one reading for each device and time, stamped at the start of its interval."""

import re
from dataclasses import dataclass, replace
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from hushwave_client.files.detect.layout import Layout, find_layout
from hushwave_client.files.errors import FileError, Note, refuse
from hushwave_client.files.normalize.parse import Progress, read_rows
from hushwave_client.files.normalize.registers import refuse_running_totals, take_differences
from hushwave_client.files.normalize.rows import FileRows
from hushwave_client.files.normalize.zones import move_to_utc
from hushwave_client.files.options import FileOptions
from hushwave_client.files.read.table import TextTable
from hushwave_client.meters.rounding import round_off_float_error
from hushwave_client.meters.spacing import usual_step
from hushwave_shared.clock import Instants, to_utc

_DAY = np.timedelta64(1, "D")
# Among fewer numbers than this, the last may equal the sum of the others by chance.
_FEWEST_ADDENDS = 8
_END_WORDS = r"(interval|period|date|time|hour|stamp)*(end|ending|to|until)(date|time|utc|at)*"
_STAMP_OPTIONS = "give --stamp end if so, and otherwise --stamp start"


@dataclass(frozen=True)
class FileSeries:
    """A file's checked readings, not yet fitted to any stream."""

    rows: FileRows  # by device, then by time
    step: np.timedelta64 | None  # how long a reading lasts, if that is known
    is_utc: bool  # false if times are local, in a zone that nobody named
    layout: Layout


def read_series(
    file: BinaryIO, options: FileOptions, stream_zone: str | None, note: Note, progress: Progress
) -> FileSeries:
    """Read and check the whole file, or raise FileError.

    Local times are in the zone of --timezone, else of the header, else `stream_zone`. `note` is
    told whatever is left out or moved.
    """
    table = TextTable(file, options)
    layout = find_layout(table, options)
    note(f"Taking {layout}.")
    rows, has_zone = read_rows(table, layout, options, note, progress)
    if options.timezone is None and not has_zone.all():
        options = replace(options, timezone=_zone_in_header(layout) or stream_zone)
    stamps_end = options.stamp == "end" and not options.cumulative
    if layout.time:
        if options.start:
            raise FileError("--start is for files without times; leave rows out with --from")
        _check_stamp_convention(rows, layout, options, bool(has_zone.all()))
        if options.timezone and not has_zone.all():
            note(f"Taking local times as {options.timezone}.")
            move_to_utc(rows, ~has_zone, options.timezone, options, note)
        elif has_zone.any():
            refuse(rows.line, ~has_zone, "this time has no zone, but others do; give --timezone")
    else:
        _refuse_total_at_end(rows)
        _apply_start(rows, options)
    is_utc = bool(options.timezone or has_zone.all() or not layout.time)
    _keep_window(rows, options, is_utc, stamps_end)
    _sort(rows)
    _drop_repeats(rows, is_utc)

    step = _step(rows, options.interval)
    if options.cumulative:
        take_differences(rows, step, options.resets, note)
    elif options.cumulative is None and layout.time:
        refuse_running_totals(rows)
    if stamps_end and layout.time:
        if step is None:
            raise FileError("one time cannot show how long a reading lasts; give --interval")
        rows.when -= step
    rows.value = _sum_and_scale(rows.value, options.multiply)
    if np.isnan(rows.value).all():
        raise FileError("the file holds no readings: all are missing or left out")
    return FileSeries(rows, step, is_utc, layout)


def _zone_in_header(layout: Layout) -> str | None:
    labels = " ".join(label for column in layout.time for label in column.labels)
    if re.search(r"(?i)(utc|gmt) ?[-+]\d", labels):
        raise FileError("the header names an offset from UTC; give the zone with --timezone")
    return "UTC" if re.search(r"(?i)(?<![a-z])(utc|gmt)(?![a-z])", labels) else None


def _check_stamp_convention(
    rows: FileRows, layout: Layout, options: FileOptions, is_zoned: bool
) -> None:
    """Refuse times that look like the ends of intervals, unless the user has said which they are.

    If they are ends, or a register's, move a midnight that closes its day to the next date.
    """
    times = rows.when
    closes_day = _midnights_dated_a_day_early(rows)
    if options.stamp == "end" or options.cumulative:
        times[closes_day] += _DAY
    if options.stamp or options.cumulative:
        return
    if any(column.is_called(_END_WORDS) for column in layout.time):
        raise FileError(f"{layout.time[-1]} seems to hold the ends of intervals; {_STAMP_OPTIONS}")
    problem = f"this midnight closes a day, as if times were ends of intervals; {_STAMP_OPTIONS}"
    refuse(rows.line[closes_day], closes_day >= 0, problem)
    # A file that runs from one step after midnight to a midnight also suggests ends.
    first, last = times.min(), times.max()
    if not is_zoned and _is_midnight(last) and not _is_midnight(first):
        second = times.min(initial=last, where=times > first)
        if second < last and _is_midnight(first - (second - first)):
            refuse(rows.line, times == last, problem)


def _midnights_dated_a_day_early(rows: FileRows) -> NDArray[np.intp]:
    """The positions of midnights that bear the date of the day they end: 23:30, 23:45, 00:00."""
    times = rows.when
    at = np.flatnonzero((times[2:] < times[1:-1]) & rows.same_device_as_next()[1:]) + 2
    step = times[at - 1] - times[at - 2]
    day_starts_again = times[np.minimum(at + 1, times.size - 1)] == times[at] + step
    day_starts_again &= rows.device[np.minimum(at + 1, times.size - 1)] == rows.device[at]
    is_next = (times[at] + _DAY == times[at - 1] + step) & _is_midnight(times[at])
    return np.asarray(at[is_next & ~day_starts_again])


def _is_midnight(times: Instants) -> NDArray[np.bool_]:
    return np.asarray(times == times.astype("M8[D]"))


def _refuse_total_at_end(rows: FileRows) -> None:
    """In a file without times, a row of totals would pass for one more reading."""
    others, last = rows.value[:-1, 0], rows.value[-1, 0]
    if np.count_nonzero(others > 0) >= _FEWEST_ADDENDS and np.isclose(
        np.nansum(others), last, rtol=1e-4
    ):
        raise FileError(f"line {rows.line[-1]}: this is the total of the lines above; remove it")


def _apply_start(rows: FileRows, options: FileOptions) -> None:
    if options.start is None:
        return
    if re.fullmatch(r"[0-9]{1,15}", options.start):
        rows.when += int(options.start)
    elif options.interval is None:
        raise FileError("--start: give a slot, or a time together with --interval")
    else:
        start = to_utc(options.start, options.timezone, "--start")
        rows.when = start + rows.when * np.timedelta64(options.interval, "s")


def _keep_window(rows: FileRows, options: FileOptions, is_utc: bool, stamps_end: bool) -> None:
    if (options.since or options.until) and not rows.is_timed:
        raise FileError("--from and --to need a file with times")
    # Times in no zone are compared as they are written.
    timezone = options.timezone if is_utc else "UTC"
    if options.since:
        since = to_utc(options.since, timezone, "--from")
        rows.keep(rows.when > since if stamps_end else rows.when >= since)
    if options.until:
        until = to_utc(options.until, timezone, "--to")
        rows.keep(rows.when <= until if stamps_end or options.cumulative else rows.when < until)


def _sort(rows: FileRows) -> None:
    # Most files are in order already, and most others need only the quicker sort by device.
    if (rows.device[1:] < rows.device[:-1]).any():
        rows.keep(rows.device.argsort(kind="stable"))
    if (rows.same_device_as_next() & (rows.when[1:] < rows.when[:-1])).any():
        rows.keep(np.lexsort((rows.when.view(np.int64), rows.device)))


def _drop_repeats(rows: FileRows, is_utc: bool) -> None:
    """Keep one of rows that are repeated exactly, and refuse those that disagree."""
    repeats = rows.same_time_as_next()
    (at,) = repeats.nonzero()
    same = np.isclose(rows.value[at], rows.value[at + 1], rtol=0, atol=0, equal_nan=True)
    if (conflicts := at[~same.all(axis=1)]).size:
        first = conflicts[rows.line[conflicts + 1].argmin()]
        raise FileError(
            f"line {rows.line[first + 1]}: a different reading for the device and time of line "
            f"{rows.line[first]}; name a column of devices with --device, or choose rows with "
            "--where" + ("" if is_utc else ", or give --timezone if the clocks went back")
        )
    if at.size:
        rows.keep(np.append(True, ~repeats))


def _step(rows: FileRows, interval: int | None) -> np.timedelta64 | None:
    """How long a reading lasts: --interval, or else the file's usual spacing."""
    if not rows.is_timed:
        return None
    if interval:
        return np.timedelta64(interval, "s")
    return usual_step(rows.when, rows.same_device_as_next())


def _sum_and_scale(values: NDArray[np.float64], factor: float | None) -> NDArray[np.float64]:
    if values.shape[1] == 1 and factor is None:
        return values[:, 0]
    totals = values.sum(axis=1) * (factor or 1)
    return round_off_float_error(totals, totals)
