"""From a file to one reading for each device and time, stamped at the start of its interval."""

import re
from dataclasses import dataclass, replace
from datetime import timedelta, timezone
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from hushwave_client.files.detect import words
from hushwave_client.files.detect.header import is_safe_to_quote, paste, paste_where
from hushwave_client.files.detect.layout import Layout, find_layout
from hushwave_client.files.detect.time_columns import side_named
from hushwave_client.files.detect.units import Unit
from hushwave_client.files.detect.zone_names import Zone
from hushwave_client.files.errors import FileError, Note, refuse
from hushwave_client.files.normalize import evidence, intervals
from hushwave_client.files.normalize.parse import ParsedFile, Progress, read_rows
from hushwave_client.files.normalize.registers import Grid, take_rises
from hushwave_client.files.normalize.rows import FileRows
from hushwave_client.files.normalize.times import is_zoned, short_of_round
from hushwave_client.files.normalize.zones import move_to_utc
from hushwave_client.files.options import FileOptions
from hushwave_client.files.read.cells import OBIS_CODE
from hushwave_client.files.read.table import TextTable
from hushwave_client.meters.rounding import round_off_float_error
from hushwave_client.meters.spacing import usual_step
from hushwave_shared.clock import Instants, to_utc

# Among fewer numbers than this, the last may equal the sum of the others by chance.
_FEWEST_ADDENDS = 8
# Columns are filled in turn if this share of rows has just one. A tariff may change in others.
_SHARE_FILLED_IN_TURN = 0.75


@dataclass(frozen=True)
class FileSeries:
    """A file's checked readings, not yet fitted to any stream."""

    rows: FileRows  # by device, then by time
    step: np.timedelta64 | None  # how long a reading lasts, if that is known
    is_utc: bool  # false if times are local, in a zone that nobody named
    units: set[Unit]  # those that the file states
    layout: Layout


def read_series(
    file: BinaryIO,
    options: FileOptions,
    stream_zone: str | None,
    grid: Grid | None,
    note: Note,
    progress: Progress,
) -> FileSeries:
    """Read and check the whole file, or raise FileError.

    Local times are in the zone of --timezone, else the one that the file states, else
    `stream_zone`. A register may be read off at the edges of `grid`. `note` is told whatever is
    left out or moved.
    """
    table = TextTable(file, options)
    layout = find_layout(table, options)
    note(f"Taking {layout}.")
    parsed = read_rows(table, layout, options, options.timezone or stream_zone, note, progress)
    rows = parsed.rows
    evidence.weigh_flags(rows, layout, parsed.remarks, note)
    if not options.cumulative:
        evidence.weigh_fillers(rows, note)
        evidence.weigh_dates_alone(parsed, layout)
    units = evidence.weigh_unit(rows, layout, parsed.remarks)
    _refuse_total_at_end(rows)
    has_zones = bool(parsed.has_zone.all())
    zone = evidence.weigh_zone(parsed, layout, options.timezone, stream_zone, note)
    step: np.timedelta64 | None = (
        np.timedelta64(options.interval, "s") if options.interval else None
    )
    are_ends = False
    if layout.time:
        are_ends, step = _place_times(parsed, layout, options, zone, step, note)
    else:
        _apply_start(rows, options, options.timezone or stream_zone)
    del parsed
    is_utc = zone is not None or has_zones or not layout.time
    _keep_window(rows, options, zone if is_utc else "UTC", are_ends and not options.cumulative)
    _sort(rows)
    _drop_repeats(rows, table, layout, is_utc)

    if evidence.weigh_register(rows, layout, options):
        step = take_rises(rows, options, grid, note)
    elif rows.is_timed:
        is_fixed = step is not None
        if rows.length is not None:
            if are_ends:
                intervals.take_off_stated_lengths(rows, note)
                are_ends = False
            step = intervals.settle_stated_lengths(rows)
        if step is None:
            step = usual_step(rows.when, rows.same_device_as_next())
        if are_ends:
            if step is None:
                raise FileError("one time cannot show how long a reading lasts; give --interval")
            intervals.move_ends_to_starts(rows, step, is_fixed, note)
    rows.value = _sum_and_scale(rows.value, options.multiply)
    if np.isnan(rows.value).all():
        raise FileError("the file holds no readings: all are missing or left out")
    return FileSeries(rows, step, is_utc, units, layout)


def _place_times(
    parsed: ParsedFile,
    layout: Layout,
    options: FileOptions,
    zone: Zone | None,
    step: np.timedelta64 | None,
    note: Note,
) -> tuple[bool, np.timedelta64 | None]:
    """Move the times to UTC. Return whether they are ends, and a reading's length if fixed."""
    rows, has_zone = parsed.rows, parsed.has_zone
    if options.start:
        raise FileError("--start is for files without times; leave rows out with --from")
    if parsed.periods is not None:
        named = None if layout.is_wide else side_named(layout.time[1].name)
        is_hourly = layout.is_wide or words.HOUR.found_in(layout.time[1].name)
        step, are_ends, has_zone = intervals.place_periods(
            rows, parsed.periods, is_hourly, zone, replace(options, stamp=options.stamp or named)
        )
    elif rows.length is not None:
        are_ends = False
        if options.cumulative:
            _choose_time_of_register(rows, options)
        if options.cumulative or options.interval:
            rows.length = None
    else:
        if not (options.cumulative or options.interval):
            rows.length = evidence.weigh_lengths(rows, layout, parsed.remarks)
        if (rows.device[1:] < rows.device[:-1]).any():
            order = rows.device.argsort(kind="stable")
            rows.keep(order)
            has_zone = has_zone if has_zone.all() else has_zone[order]
        closes_day = intervals.midnights_dated_a_day_early(rows)
        if not options.cumulative:
            evidence.refuse_mixed_stamps(parsed, layout, closes_day, zone)
        stamp = options.stamp
        if stamp is None and not options.cumulative:
            stamp = evidence.weigh_stamps(parsed, layout, closes_day, zone)
        are_ends = stamp == "end"
        if are_ends and evidence.are_last_moments(rows):
            rows.when += short_of_round(rows.when)
        if are_ends or options.cumulative:
            rows.when[closes_day] += intervals.DAY
    if are_ends and not options.cumulative:
        note("Taking each time as the end of its interval.")

    if zone is None and has_zone.any():
        refuse(rows.line, ~has_zone, "this time has no zone, but others do; give --timezone")
    elif isinstance(zone, timedelta):
        note(f"Taking local times as {timezone(zone)}.")
        rows.when[~has_zone] -= np.timedelta64(zone)
    elif zone and not has_zone.all():
        note(f"Taking local times as {zone}.")
        move_to_utc(rows, ~has_zone, zone, are_ends, options, note)
    return are_ends, step


def _choose_time_of_register(rows: FileRows, options: FileOptions) -> None:
    if options.stamp is None:
        raise FileError(
            "each row has a start and an end; say at which the register was read, "
            "with --stamp start or --stamp end"
        )
    if options.stamp == "end" and rows.length is not None:
        refuse(rows.line, np.isnat(rows.length), "this row has no end")
        rows.when += rows.length


def _refuse_total_at_end(rows: FileRows) -> None:
    """A row of totals would pass for one more reading, if it has a time or needs none."""
    others, last = rows.value[:-1, 0], rows.value[-1, 0]
    if np.count_nonzero(others > 0) >= _FEWEST_ADDENDS and np.isclose(
        others.sum(where=others > 0), last, rtol=1e-4
    ):
        raise FileError(f"line {rows.line[-1]}: this is the total of the lines above; remove it")


def _apply_start(rows: FileRows, options: FileOptions, zone: str | None) -> None:
    if options.start is None:
        return
    if re.fullmatch(r"[0-9]{1,15}", options.start):
        rows.when += int(options.start)
    elif options.interval is None:
        raise FileError("--start: give a slot, or a time together with --interval")
    else:
        start = to_utc(options.start, zone, "--start")
        rows.when = start + rows.when * np.timedelta64(options.interval, "s")


def _keep_window(rows: FileRows, options: FileOptions, zone: Zone | None, stamps_end: bool) -> None:
    if (options.since or options.until) and not rows.is_timed:
        raise FileError("--from and --to need a file with times")

    def instant(text: str, option: str) -> Instants:
        if not isinstance(zone, timedelta):
            return to_utc(text, zone, option)
        return to_utc(text, "UTC", option) - np.timedelta64(zone) * (not is_zoned(text))

    if options.since:
        since = instant(options.since, "--from")
        rows.keep(rows.when > since if stamps_end else rows.when >= since)
    if options.until:
        until = instant(options.until, "--to")
        rows.keep(rows.when <= until if stamps_end or options.cumulative else rows.when < until)


def _sort(rows: FileRows) -> None:
    # Most files are in order already, and most others need only the quicker sort by device.
    if (rows.device[1:] < rows.device[:-1]).any():
        rows.keep(rows.device.argsort(kind="stable"))
    if (rows.same_device_as_next() & (rows.when[1:] < rows.when[:-1])).any():
        rows.keep(np.lexsort((rows.when.view(np.int64), rows.device)))


def _drop_repeats(rows: FileRows, table: TextTable, layout: Layout, is_utc: bool) -> None:
    """Keep one of rows that are repeated exactly, and refuse those that disagree."""
    repeats = rows.same_time_as_next()
    (at,) = repeats.nonzero()
    same = np.isclose(rows.value[at], rows.value[at + 1], rtol=0, atol=0, equal_nan=True)
    if (conflicts := at[~same.all(axis=1)]).size:
        first = conflicts[rows.line[conflicts + 1].argmin()]
        line, other = rows.line[first + 1], rows.line[first]
        raise FileError(
            f"line {line}: a different reading for the device and time of line {other}; "
            + _how_to_part(table.row_at(other), table.row_at(line), layout)
            + ("" if is_utc else ", or give --timezone if the clocks went back")
        )
    if at.size:
        rows.keep(np.append(True, ~repeats))


def _how_to_part(row: list[str], other: list[str], layout: Layout) -> str:
    """The options that would tell two rows apart, by a column of words if one differs."""
    for column in layout.header.columns:
        text, other_text = row[column.position], other[column.position]
        is_words = is_safe_to_quote(text) or re.fullmatch(OBIS_CODE, text)
        if text != other_text and is_words and column not in (*layout.time, *layout.values):
            # "Offtake day" and "Injection day" have fellows at night.
            first_word, *rest = text.split() or [""]
            wanted = f"{first_word}*" if rest and not other_text.startswith(first_word) else text
            return (
                f"they differ in {column}, so choose rows, as in "
                f"{paste_where(column, '=', wanted)}, or give {paste('--device', column)} "
                "if it names devices"
            )
    return "name a column of devices with --device, or choose rows with --where"


def _sum_and_scale(values: NDArray[np.float64], factor: float | None) -> NDArray[np.float64]:
    if values.shape[1] == 1 and factor is None:
        return values[:, 0]
    filled = np.count_nonzero(~np.isnan(values), axis=1)
    totals = values.sum(axis=1)
    is_alone = filled == 1
    # If the lone column is always the same, and some rows are whole, the others merely failed.
    is_in_turn = np.count_nonzero(is_alone) >= _SHARE_FILLED_IN_TURN * np.count_nonzero(
        filled
    ) and (
        filled.max(initial=0) == 1
        or np.count_nonzero((~np.isnan(values[is_alone])).any(axis=0)) > 1
    )
    if is_in_turn:
        totals = np.where(filled > 0, np.nansum(values, axis=1), np.nan)
    totals *= factor or 1
    return round_off_float_error(totals, totals)
