"""Fit a file's readings to a stream's slots, or say why they do not fit."""

from typing import Literal

import numpy as np

from hushwave_client.files.detect.units import units_in
from hushwave_client.files.errors import FileError, Note, at_lines, refuse
from hushwave_client.files.normalize.intervals import EQUAL_GAPS_OF_SLOWER_METER
from hushwave_client.files.normalize.rows import MOST_DEVICES_EXAMINED, FileRows
from hushwave_client.files.normalize.series import FileSeries
from hushwave_client.files.options import FileOptions
from hushwave_client.meters import Combine, samples_to_slots
from hushwave_client.meters.spacing import is_about
from hushwave_shared import Stream, limits
from hushwave_shared.arrays import Floats, run_edges
from hushwave_shared.clock import Instants
from hushwave_shared.durations import HOUR, duration_as_option

Snap = Literal["nearest", "down"]

# So few equal gaps mean a longer interval, if they are all that a device has.
_EQUAL_GAPS_OF_SLOWER_DEVICE = 3
_NEARLY_ALL = 0.9
_FAR_BEYOND = 10  # times the range, which no busy home explains
_FEWEST_TO_JUDGE_DEVICE = 4  # readings; fewer may be a spike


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
        _check_unit(series, stream, combine)
    if rows.is_timed:
        slot = _slot_length(series, stream)
        has_lengths = bool(series.layout.end) and not (
            rows.length is None or np.isnat(rows.length).all()
        )
        parts = _samples_per_slot(series, slot, combine)
        _refuse_other_lengths(rows, slot // parts)
        _place_on_grid(rows, stream.time_at(0), slot // parts, snap)
        if options.interval is None and not has_lengths:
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


def refuse_clipped(rows: FileRows, stream: Stream) -> None:
    """Refuse a file, or one device in it, that is nearly all beyond the stream's range."""
    present = np.count_nonzero(~np.isnan(rows.value))
    clipped = stream.mechanism.count_clipped(rows.value)
    if not clipped:
        return
    cause = f"beyond the range of stream {stream.name!r}"
    remedy = (
        "convert their unit, as with --multiply 0.001 for Wh to kWh, give --cumulative for a "
        "register, or give --allow-clipping if they are right"
    )
    if clipped >= _NEARLY_ALL * present or _is_far_beyond(rows.value, stream):
        raise FileError(f"{clipped:,} of {present:,} readings lie {cause}; {remedy}")
    edges = rows.device_edges()
    # The suspects are the devices with the highest mean.
    totals = np.add.reduceat(np.nan_to_num(rows.value), edges[:-1].clip(max=rows.value.size - 1))
    counts = rows.count_by_device(np.abs(rows.value) > 0)
    means = np.abs(totals) / np.maximum(counts, 1) * (counts >= _FEWEST_TO_JUDGE_DEVICE)
    for device in np.argsort(-means)[:MOST_DEVICES_EXAMINED]:
        part = slice(edges[device], edges[device + 1])
        if means[device] and _is_far_beyond(rows.value[part], stream):
            raise FileError(
                f"line {rows.line[part].min()}: this device's readings lie far {cause}, unlike the "
                f"others'; send it by itself with --where, and {remedy}"
            )


def _is_far_beyond(values: Floats, stream: Stream) -> bool:
    # Zeros fit in any unit, and a solar panel's file is half zeros.
    nonzero = int(np.count_nonzero(np.abs(values) > 0))
    clipped = stream.mechanism.count_clipped(values)
    return clipped >= max(_NEARLY_ALL * nonzero, 1) and (
        2 * stream.mechanism.count_clipped(values / _FAR_BEYOND) > nonzero
    )


def _check_unit(series: FileSeries, stream: Stream, combine: Combine | None) -> None:
    wanted = units_in(stream.unit or "")
    if not (wanted and series.units):
        return
    if shared := wanted & series.units:
        if combine == "sum" and all(unit.quantity == "power" for unit in shared):
            raise FileError(
                f"{stream.unit} is a rate, so its sum means nothing; give --combine mean"
            )
        return
    stated = min(series.units)
    # Summed parts each last a step. Otherwise power and energy convert over a whole slot.
    seconds: float | None = stream.interval_seconds
    if series.step is not None and not (combine == "mean" and stated.quantity == "power"):
        seconds = float(series.step / np.timedelta64(1, "s"))
    factor = stated.factor_to(min(wanted), seconds and seconds / HOUR)
    if factor and combine == "sum" and min(wanted).quantity == "power":
        factor = None
    raise FileError(
        f"the file is in {stated.name}, but the stream is in {stream.unit}; give "
        + (f"--multiply {factor:.10g}" if factor else "the factor between them with --multiply")
    )


def _refuse_other_lengths(rows: FileRows, part: np.timedelta64) -> None:
    if rows.length is not None:
        refuse(
            rows.line,
            ~(is_about(rows.length, part) | np.isnat(rows.length) | np.isnan(rows.value)),
            f"this reading does not last {_as_option(part)}, as others do; leave such rows out "
            f"with --from, --to or --where. If it does, give --interval {_as_option(part)}",
        )
        rows.length = None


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
    spacings = np.diff(rows.when)
    (gaps,) = (same_device_as_next & (spacings > 1)).nonzero()
    if not gaps.size:
        return
    # Runs of gaps that follow one another and are equally long.
    edges = run_edges(gaps, spacings[gaps], step=1)
    first = gaps[edges[:-1]]
    count = np.diff(edges)
    is_whole_device = count + 1 == np.bincount(rows.device)[rows.device[first]]
    refuse(
        rows.line[first],
        (count >= EQUAL_GAPS_OF_SLOWER_METER)
        | (is_whole_device & (count >= _EQUAL_GAPS_OF_SLOWER_DEVICE)),
        f"from here readings come less often than every {_as_option(part)}; leave them out with "
        f"--where, --from or --to. If those are gaps, give --interval {_as_option(part)}",
    )


def _combine(rows: FileRows, parts: int, combine: Combine, note: Note) -> None:
    """Turn `parts` rows into one for each slot, and note the slots that are incomplete."""
    index, value, first = samples_to_slots(
        rows.when, rows.value, kind=combine, interval=parts, step=1, device=rows.device
    )
    rows.keep(first)
    rows.when, rows.value = index, value
    if (partial := np.isnan(value)).any():
        note(at_lines(rows.line[partial], f"skipped, as its slot has fewer than {parts} readings"))


def _as_option(length: np.timedelta64) -> str:
    return duration_as_option(float(length / np.timedelta64(1, "s")))
