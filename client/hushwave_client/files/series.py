"""From a file to one reading for each device and time, stamped at the start of its interval."""

import re
from dataclasses import dataclass, replace
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from hushwave_client.files.errors import FileError, refuse
from hushwave_client.files.layout import Layout, find_layout
from hushwave_client.files.numbers import tidied
from hushwave_client.files.options import FileOptions
from hushwave_client.files.registers import refuse_running_totals, take_differences
from hushwave_client.files.rows import Note, Progress, Rows, read_rows
from hushwave_client.files.table import Table
from hushwave_client.files.zones import move_to_utc
from hushwave_shared.clock import Instants, to_utc

_DAY = np.timedelta64(1, "D")
_END_WORDS = r"(interval|period|date|time|hour|stamp)*(end|ending|to|until)(date|time|utc|at)*"
_STAMP_OPTIONS = "give --stamp end if so, and otherwise --stamp start"


@dataclass(frozen=True)
class Series:
    rows: Rows  # by device, then by time
    step: np.timedelta64 | None  # how long a reading lasts, if that is known
    is_utc: bool  # false if times are local, in a zone that nobody named
    layout: Layout


def read_series(
    file: BinaryIO, options: FileOptions, stream_zone: str | None, note: Note, progress: Progress
) -> Series:
    """Read and check the whole file. `note` is told whatever is left out or moved."""
    table = Table(file, options)
    layout = find_layout(table, options)
    note(f"Taking {layout}.")
    rows, zoned = read_rows(table, layout, options, note, progress)
    if options.timezone is None and not zoned.all():
        options = replace(options, timezone=_zone_in_header(layout) or stream_zone)
    stamps_end = options.stamp == "end" and not options.cumulative
    if layout.time:
        if options.start:
            raise FileError("--start is for files without times; leave rows out with --from")
        _settle_stamps(rows, layout, options, bool(zoned.all()))
        if options.timezone and not zoned.all():
            note(f"Taking local times as {options.timezone}.")
            move_to_utc(rows, ~zoned, options.timezone, options, note)
        elif zoned.any():
            refuse(rows.line, ~zoned, "this time has no zone, but others do; give --timezone")
    else:
        _refuse_total_at_end(rows)
        _apply_start(rows, options)
    is_utc = bool(options.timezone or zoned.all() or not layout.time)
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
    rows.value = _combined(rows.value, options.multiply)
    if np.isnan(rows.value).all():
        raise FileError("the file holds no readings: all are missing or left out")
    return Series(rows, step, is_utc, layout)


def _zone_in_header(layout: Layout) -> str | None:
    labels = " ".join(label for column in layout.time for label in column.labels)
    if re.search(r"(?i)(utc|gmt) ?[-+]\d", labels):
        raise FileError("the header names an offset from UTC; give the zone with --timezone")
    return "UTC" if re.search(r"(?i)(?<![a-z])(utc|gmt)(?![a-z])", labels) else None


def _settle_stamps(rows: Rows, layout: Layout, options: FileOptions, is_zoned: bool) -> None:
    """Refuse to take for starts what looks like the ends of intervals."""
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
    first, last = times.min(), times.max()
    if not is_zoned and _is_midnight(last) and not _is_midnight(first):
        second = times.min(initial=last, where=times > first)
        if second < last and _is_midnight(first - (second - first)):
            refuse(rows.line, times == last, problem)


def _midnights_dated_a_day_early(rows: Rows) -> NDArray[np.intp]:
    """Where 23:30, 23:45, 00:00 all bear one date."""
    times = rows.when
    at = np.flatnonzero((times[2:] < times[1:-1]) & rows.has_next()[1:]) + 2
    step = times[at - 1] - times[at - 2]
    day_starts_again = times[np.minimum(at + 1, times.size - 1)] == times[at] + step
    day_starts_again &= rows.device[np.minimum(at + 1, times.size - 1)] == rows.device[at]
    is_next = (times[at] + _DAY == times[at - 1] + step) & _is_midnight(times[at])
    return np.asarray(at[is_next & ~day_starts_again])


def _is_midnight(times: Instants) -> NDArray[np.bool_]:
    return np.asarray(times == times.astype("M8[D]"))


def _refuse_total_at_end(rows: Rows) -> None:
    others, last = rows.value[:-1, 0], rows.value[-1, 0]
    # Among a few small numbers, that happens by chance.
    if np.count_nonzero(others > 0) >= 8 and np.isclose(np.nansum(others), last, rtol=1e-4):
        raise FileError(f"line {rows.line[-1]}: this is the total of the lines above; remove it")


def _apply_start(rows: Rows, options: FileOptions) -> None:
    if options.start is None:
        return
    if re.fullmatch(r"[0-9]{1,15}", options.start):
        rows.when += int(options.start)
    elif options.interval is None:
        raise FileError("--start: give a slot, or a time together with --interval")
    else:
        start = to_utc(options.start, options.timezone, "--start")
        rows.when = start + rows.when * np.timedelta64(options.interval, "s")


def _keep_window(rows: Rows, options: FileOptions, is_utc: bool, stamps_end: bool) -> None:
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


def _sort(rows: Rows) -> None:
    # Most files need neither sort, and most others only the first, which is the quicker.
    if (rows.device[1:] < rows.device[:-1]).any():
        rows.keep(rows.device.argsort(kind="stable"))
    if (rows.has_next() & (rows.when[1:] < rows.when[:-1])).any():
        rows.keep(np.lexsort((rows.when.view(np.int64), rows.device)))


def _drop_repeats(rows: Rows, is_utc: bool) -> None:
    repeats = rows.repeats_next()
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


def _step(rows: Rows, interval: int | None) -> np.timedelta64 | None:
    """The shortest common spacing: the longer ones are gaps, and a rare shorter one is a slip."""
    if not rows.is_timed:
        return None
    if interval:
        return np.timedelta64(interval, "s")
    gaps = np.diff(rows.when).view(np.int64)[rows.has_next()]
    if not gaps.size:
        return None
    tenth = (gaps.size - 1) // 10
    gaps.partition(tenth)
    return np.timedelta64(gaps.item(tenth), "us")


def _combined(values: NDArray[np.float64], factor: float | None) -> NDArray[np.float64]:
    if values.shape[1] == 1 and factor is None:
        return values[:, 0]
    totals = values.sum(axis=1) * (factor or 1)
    return tidied(totals, totals)
