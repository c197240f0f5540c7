"""Fit a file's readings to a stream's slots, or say why they do not fit."""

import re
from typing import Literal

import numpy as np

from hushwave_client.files.errors import FileError, Note, at_lines, refuse
from hushwave_client.files.normalize.rows import FileRows
from hushwave_client.files.normalize.series import FileSeries
from hushwave_client.files.options import FileOptions
from hushwave_client.meters.aggregation import Combine, combine_samples
from hushwave_client.meters.spacing import is_about
from hushwave_shared import Stream, limits
from hushwave_shared.arrays import run_edges
from hushwave_shared.clock import Instants
from hushwave_shared.durations import duration_as_option

Snap = Literal["nearest", "down"]

_ENERGY_OR_POWER = r"(?i)(?<![a-z])[kmg]?wh?(?![a-z])"
# This many equal gaps in a row mean a longer interval, not missing readings. A lower number would
# catch shorter stretches, but refuse more files whose gaps are equal by chance.
_EQUAL_GAPS_OF_SLOWER_METER = 12
# Fewer suffice if they are all that a device has.
_EQUAL_GAPS_OF_SLOWER_DEVICE = 3


def fit_to_slots(
    series: FileSeries,
    stream: Stream,
    options: FileOptions,
    combine: Combine | None,
    snap: Snap | None,
    note: Note,
) -> FileRows:
    """Return `series.rows`, changed in place to hold the stream's indices instead of times.

    `combine` joins readings shorter than a slot, and `snap` moves times that are off the grid.
    Where either is needed and is None, FileError names the option.
    """
    rows = series.rows
    if options.multiply is None:
        _check_unit(series, stream.unit)
    if rows.is_timed:
        slot = _slot_length(series, stream)
        parts = _samples_per_slot(series, slot, combine)
        _place_on_grid(rows, stream.time_at(0), slot // parts, snap)
        if options.interval is None:
            _refuse_slower_stretches(rows, slot // parts)
        if combine and parts > 1:
            _combine(rows, parts, combine, note)
    elif stream.interval_seconds and not (options.start or series.layout.index):
        raise FileError(
            f"the file has no times, but stream {stream.name!r} does; give the first reading's "
            "slot with --start, or its time with --start and --interval"
        )
    outside = (rows.when < 0) | (rows.when > limits.MAX_INDEX)
    refuse(rows.line, outside, f"slots run from 0 to {limits.MAX_INDEX}")
    return rows


def _check_unit(series: FileSeries, unit: str | None) -> None:
    if unit is None or not re.fullmatch(_ENERGY_OR_POWER, unit):
        return
    for column in series.layout.values:
        named = re.findall(_ENERGY_OR_POWER, " ".join(column.labels))
        if named and unit.lower() not in map(str.lower, named):
            raise FileError(
                f"{column} is in {named[0]}, but the stream is in {unit}; "
                "give the factor between them with --multiply"
            )


def _slot_length(series: FileSeries, stream: Stream) -> np.timedelta64:
    if stream.interval_seconds is None:
        raise FileError(
            f"the file has times, but stream {stream.name!r} has no clock; "
            "send it to a stream created with --interval"
        )
    if not series.is_utc:
        raise FileError(
            f"line {series.rows.line.min()}: the times have no zone, and the stream has none; "
            "give --timezone, such as UTC or Europe/London"
        )
    return np.timedelta64(stream.interval_seconds * 10**6, "us")


def _place_on_grid(
    rows: FileRows, origin: Instants, part: np.timedelta64, snap: Snap | None
) -> None:
    """Replace each time by the number of whole `part`s since the origin."""
    first_time = f"{origin.item():%Y-%m-%dT%H:%M:%SZ}"
    elapsed = rows.when.view("m8[us]")  # in place, as times are the largest column
    elapsed -= origin - np.datetime64(0, "us")
    if snap == "nearest":
        elapsed += part // 2
    refuse(
        rows.line,
        elapsed < np.timedelta64(0, "s"),
        f"this is before the stream's origin; leave such rows out with --from {first_time}",
    )
    if snap is None:
        refuse(
            rows.line,
            elapsed.view(np.int64) % part.astype(np.int64) != 0,
            f"this time is not on the stream's grid of {_as_option(part)} from "
            f"{first_time}; check --timezone, or give --snap nearest or --snap down",
        )
    rows.when = elapsed.view(np.int64)
    rows.when //= part.astype(np.int64)
    refuse(
        rows.line[1:],
        rows.same_time_as_next(),
        "a second reading falls in one slot; leave it out with --where, --from or --to, or give "
        "the length of the shortest readings with --interval, and --combine",
    )


def _samples_per_slot(series: FileSeries, slot: np.timedelta64, combine: Combine | None) -> int:
    rows, step = series.rows, series.step
    if step is None or is_about(step, slot):
        return 1
    line = rows.line[1:][is_about(np.diff(rows.when), step)].min(initial=rows.line.max())
    cause = f"line {line}: readings come every {_as_option(step)}, but slots are {_as_option(slot)}"
    parts = round(float(slot / step))
    if step > slot or parts < 2 or not is_about(step * parts, slot):
        raise FileError(
            f"{cause}; send them to a stream with their interval or a multiple of it. "
            f"If each does last one slot, give --interval {_as_option(slot)}"
        )
    if combine is None:
        raise FileError(
            f"{cause}; give --combine sum for amounts such as kWh, "
            "or --combine mean for rates such as kW"
        )
    return parts


def _refuse_slower_stretches(rows: FileRows, part: np.timedelta64) -> None:
    """Refuse hourly readings among half-hourly ones, say, which would pass for gaps."""
    same_device_as_next = rows.same_device_as_next()
    spans = np.diff(rows.when)
    (gaps,) = (same_device_as_next & (spans > 1)).nonzero()
    if not gaps.size:
        return
    # Runs of gaps that follow one another and are equally long.
    edges = run_edges(gaps, spans[gaps], step=1)
    first = gaps[edges[:-1]]
    count = np.diff(edges)
    is_whole_device = count + 1 == np.bincount(rows.device)[rows.device[first]]
    refuse(
        rows.line[first],
        (count >= _EQUAL_GAPS_OF_SLOWER_METER)
        | (is_whole_device & (count >= _EQUAL_GAPS_OF_SLOWER_DEVICE)),
        f"from here readings come less often than every {_as_option(part)}; leave them out with "
        f"--where, --from or --to. If those are gaps, give --interval {_as_option(part)}",
    )


def _combine(rows: FileRows, parts: int, combine: Combine, note: Note) -> None:
    """Turn `parts` rows into one for each slot, and note the slots that are incomplete."""
    rows.when //= parts
    slots = combine_samples(rows.device, rows.when, rows.value, parts, combine)
    rows.keep(slots.first_sample)
    rows.value = slots.value
    if (partial := slots.is_partial).any():
        note(at_lines(rows.line[partial], f"skipped, as its slot has fewer than {parts} readings"))


def _as_option(span: np.timedelta64) -> str:
    return duration_as_option(float(span / np.timedelta64(1, "s")))
