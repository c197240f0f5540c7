"""Samples become slots: the one piece of code behind files, `listen` and `Meter`."""

from datetime import timedelta
from itertools import pairwise
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from hushwave_client.meters.faults import RegisterFaults, find_faults
from hushwave_client.meters.portions import (
    Portions,
    Stamp,
    Timing,
    lasting_portions,
    register_portions,
)
from hushwave_client.meters.rounding import round_off_float_error
from hushwave_shared.arrays import Floats, Integers, expand_runs, run_edges
from hushwave_shared.durations import DAY
from hushwave_shared.errors import InvalidInput
from hushwave_shared.limits import MAX_MAGNITUDE
from hushwave_shared.readings import as_readings

Combine = Literal["sum", "mean"]  # sum for amounts such as kWh, mean for rates such as kW
Kind = Literal["register", "mean", "sum", "reading"]
Length = float | timedelta | np.timedelta64

MICROSECONDS = 10**6
_SAMPLES_AT_ONCE = 2**17  # whole devices, about this many samples, keep temporary arrays small


class SlotReadings(NamedTuple):
    """One entry for each device and slot that the samples touch, by device and then by index."""

    index: Integers  # type: ignore[assignment]
    value: Floats  # NaN where the samples do not settle the slot's reading
    first_sample: Integers  # the position of the slot's first sample, and so its device


def samples_to_slots(
    times: Any,
    values: Any,
    *,
    kind: Kind,
    interval: Length,
    origin: np.datetime64 | None = None,
    device: Any = None,
    step: Length | None = None,
    stamp: Stamp = "start",
    max_gap: Length | None = None,
) -> SlotReadings:
    """Turn a meter's samples into one reading for each slot, or NaN sooner than a guess.

        >>> minutes = np.array([0, 10, 25, 35, 50, 60], "M8[m]")
        >>> samples_to_slots(minutes, [7, 8, 9, 11, 12, 15], kind="register", interval=1800).value
        array([3., 5.])

    Args:
        times: datetime64 in UTC, rising within each device. Lengths are then seconds or
            timedeltas. Or whole numbers, with lengths in the same unit.
        values: A value for each time, or a row of them to add up, such as one for each tariff.
            NaN and None are missing.
        kind: "register" takes a running total's rise over the slot, "mean" averages a rate over
            time, "sum" adds amounts up, and "reading" takes a slot's only sample as it is.
        interval, origin: The length of a slot, and when slot 0 starts (by default 1970).
        device: Each sample's device, with those of one device together.
        step: For "sum" and "mean", how long each sample lasts, if that is fixed.
        stamp: Which end of the time that it lasts a sample's time is. A register has neither.
        max_gap: The longest silence to bridge, for a meter that speaks only on change.
    """
    if kind not in get_args(Kind):
        raise InvalidInput("kind", f"must be one of {', '.join(get_args(Kind))}")
    if stamp not in get_args(Stamp):
        raise InvalidInput("stamp", "must be start or end")
    is_clock = np.asarray(times).dtype.kind == "M"
    times, values, device = _checked(times, values, device)
    timing = Timing(
        whole_length("interval", interval, is_clock),
        None if step is None else whole_length("step", step, is_clock),
        stamp,
        None if max_gap is None else whole_length("max_gap", max_gap, is_clock),
        DAY * MICROSECONDS if is_clock else 0,
    )
    zero = 0 if origin is None else np.asarray(origin, "M8[us]").astype(np.int64)
    edges = run_edges(device)
    cuts = np.unique(edges[edges.searchsorted(np.arange(0, times.size, _SAMPLES_AT_ONCE))])
    parts = [SlotReadings(np.empty(0, np.int64), np.empty(0), np.empty(0, np.int64))]
    for first, end in pairwise(np.union1d(cuts, [times.size]).tolist()):
        part = _slots(times[first:end] - zero, values[first:end], device[first:end], kind, timing)
        parts.append(part._replace(first_sample=part.first_sample + first))
    return SlotReadings._make(map(np.concatenate, zip(*parts, strict=True)))


def register_faults(times: Any, values: Any, device: Any = None) -> RegisterFaults:
    """Where any of the registers falls, leaps or is false. Arguments as for `samples_to_slots`."""
    times, values, device = _checked(times, values, device)
    (kept,) = (~np.isnan(values).any(axis=1)).nonzero()
    masks = np.zeros((3, times.size), np.bool_)
    for column in values.T:
        masks[:, kept] |= find_faults(times[kept], column[kept], device[kept])
    return RegisterFaults(*masks)


def whole_length(name: str, length: Length, is_clock: bool = True) -> int:
    """In microseconds or, where times are plain numbers, in their unit."""
    if isinstance(length, timedelta | np.timedelta64):
        length = float(np.timedelta64(length) / np.timedelta64(1, "s"))
    units = length * (MICROSECONDS if is_clock else 1)
    if not 1 <= units < 2**62:
        raise InvalidInput(name, "must be a length of time above 0")
    return round(units)


def _checked(times: Any, values: Any, device: Any) -> tuple[Integers, Floats, Integers]:
    times, values = np.asarray(times), as_readings(values)
    if times.dtype.kind == "M" and not np.isnat(times).any():
        times = times.astype("M8[us]", copy=False).view(np.int64)
    if times.ndim != 1 or (times.size and times.dtype.kind not in "iu"):
        raise InvalidInput("times", "must be a column of datetime64 in UTC, or of whole numbers")
    device = np.zeros(times.size, np.int8) if device is None else np.asarray(device)
    if values.ndim > 2 or values.shape[:1] != times.shape or device.shape != times.shape:
        raise InvalidInput("values", "give a value, and a device if any, for each time")
    if ((times[1:] <= times[:-1]) & (device[1:] == device[:-1])).any():
        raise InvalidInput("times", "must rise within each device; sort them and drop repeats")
    if (is_absurd := np.abs(values) > MAX_MAGNITUDE).any():
        values = np.where(is_absurd, np.nan, values)
    return (
        times.astype(np.int64, copy=False),
        values[:, None] if values.ndim == 1 else values,
        device,
    )


def _slots(
    times: Integers, values: Floats, device: Integers, kind: Kind, timing: Timing
) -> SlotReadings:
    if kind == "register":
        return _share_out(register_portions(times, values, device, timing), device, timing)
    totals = values.sum(axis=1)
    if kind == "reading":
        return _only_samples(times, totals, device, timing)
    return _share_out(
        lasting_portions(times, totals, device, timing, kind == "mean"), device, timing
    )


def _only_samples(
    times: Integers, values: Floats, device: Integers, timing: Timing
) -> SlotReadings:
    (kept,) = (~np.isnan(values)).nonzero()
    # Half a slot back is within the slot that ended, whichever way the time jitters.
    index = (times[kept] - (-(-timing.slot // 2) if timing.stamp == "end" else 0)) // timing.slot
    edges = run_edges(index, device[kept])
    first = kept[edges[:-1]]
    return SlotReadings(
        index[edges[:-1]], np.where(np.diff(edges) == 1, values[first], np.nan), first
    )


def _share_out(portions: Portions, device: Integers, timing: Timing) -> SlotReadings:
    """Cut the portions into pieces at the slots' edges, and add up each slot that they fill."""
    slot, moment = timing.slot, timing.moment
    first, last = portions.start // slot, (portions.end - 1) // slot
    # A portion that may not be split is of use only near its ends, however long a gap it is.
    counts = np.where(portions.may_split, last - first + 1, np.minimum(last - first + 1, 3))
    index = expand_runs(first, counts)
    index[counts.cumsum() - 1] = last
    if index.size > counts.size:
        portions = Portions._make(np.repeat(column, counts) for column in portions)

    opens = index * slot
    start, end = np.maximum(portions.start, opens), np.minimum(portions.end, opens + slot)
    is_cut_near_samples = (np.minimum(start - portions.start, portions.end - start) <= moment) & (
        np.minimum(end - portions.start, portions.end - end) <= moment
    )
    is_known = ~np.isnan(portions.amount) & (portions.may_split | is_cut_near_samples)
    # A register that restarts at midnight hides a moment's use. That should not cost two slots.
    is_excused = ~is_known & ((end - opens <= moment) | (opens + slot - start <= moment))
    lengths = end - start
    amounts = np.where(is_known, portions.amount * (lengths / (portions.end - portions.start)), 0)

    starts = run_edges(index, device[portions.sample])[:-1]
    known = np.add.reduceat(lengths * is_known, starts)
    is_whole = known + np.add.reduceat(lengths * is_excused, starts) == slot
    totals = np.add.reduceat(amounts, starts) * (slot / np.where(is_whole, known, np.nan))
    round_off_float_error(totals, totals)
    return SlotReadings(index[starts], totals, portions.sample[starts])
