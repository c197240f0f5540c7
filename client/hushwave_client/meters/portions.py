"""What each kind of sample says, as a portion: an amount, spread evenly from a start to an end.

Times and lengths are whole numbers in one unit. The rules for gaps look at times alone, so that
whether a slot is reported says nothing of its reading. The exception is a register that is
logged only on change: to leave its silences out would raise the mean, and show when a home is idle.
"""

from typing import Literal, NamedTuple

import numpy as np

from hushwave_client.meters.faults import Mask, find_faults
from hushwave_client.meters.nearby import BOTH_SIDES, neighbours_of, times_larger_than_nearby
from hushwave_client.meters.rounding import round_off_float_error
from hushwave_shared.arrays import Floats, Integers, run_edges

Stamp = Literal["start", "end"]

# A twentieth of a slot is too short to matter: 90 s of 30 min.
_SLOT_IN_MOMENTS = 20
# A spacing this many times those around it is an outage. One lost message and jitter stay below.
_OUTAGE_IN_SPACINGS = 3
# Loggers jitter by up to a tenth of their spacing.
_JITTER = 1.1
# Fewer equal rises in a row may be chance.
_EQUAL_RISES_ON_CHANGE = 5
# A pause is far longer than the spacing beside it, yet its rise is not much larger. In an outage
# the rise grows with the length.
_PAUSE_IN_SPACINGS, _PAUSE_IN_RISES = 10, 3


class Timing(NamedTuple):
    """The arguments of `samples_to_slots` that are about time, in the unit of the times."""

    slot: int
    step: int | None
    stamp: Stamp
    max_gap: int | None
    longest_silence: int  # of a register that is logged on change

    @property
    def moment(self) -> int:
        return self.slot // _SLOT_IN_MOMENTS


class Portions(NamedTuple):
    """In order, and without overlap within a device."""

    sample: Integers  # the position of the sample that a portion comes from
    start: Integers
    end: Integers
    amount: Floats  # NaN where a register's count is broken
    may_split: Mask  # whether it can be shared out between slots, wherever their edge falls


def register_portions(
    times: Integers, values: Floats, device: Integers, timing: Timing
) -> Portions:
    """The rise from each true sample to the next. `values` has a column for each register."""
    kept = np.flatnonzero(~np.isnan(values).any(axis=1))
    faults = [find_faults(times[kept], column[kept], device[kept]) for column in values.T]
    is_true = ~np.any([each.is_false for each in faults], axis=0)
    # A break stays a break though another register's false value removes the sample at it.
    breaks = np.zeros(kept.size, np.int64)
    for each, column in zip(faults, values.T, strict=True):
        (own,) = (~each.is_false).nonzero()
        rounded = round_off_float_error(column[kept[own]], column[kept[own]])
        breaks[own[1:]] += np.diff(rounded) < 0
        breaks += each.leaps
    kept, breaks = kept[is_true], breaks.cumsum()[is_true]

    is_pair = device[kept[1:]] == device[kept[:-1]]
    first, second = kept[:-1][is_pair], kept[1:][is_pair]
    rises = round_off_float_error(values[second] - values[first], values[second]).sum(axis=1)
    rises[np.diff(breaks)[is_pair] > 0] = np.nan
    lengths, is_unbroken = times[second] - times[first], second - first == 1
    may_split = _is_bridged(lengths, device[first], is_unbroken, timing, timing.slot / 2)
    if timing.longest_silence and timing.max_gap is None and not may_split.all():
        is_quiet = _is_logged_at_each_step(rises, lengths, device[first])
        is_quiet |= _is_pause_in_changes(rises, lengths, device[first], timing.moment)
        may_split |= is_quiet & (lengths <= timing.longest_silence)
    return Portions(first, times[first], times[second], rises, may_split)


def lasting_portions(
    times: Integers, values: Floats, device: Integers, timing: Timing, is_rate: bool
) -> Portions:
    """Each sample lasts until the next or, if that is overdue, for as long as samples usually do.

    The amount of a rate is its value times the share of a slot that it lasts.
    """
    if timing.stamp == "end":  # the same, with time running backwards
        forward = timing._replace(stamp="start")
        mirror = lasting_portions(-times[::-1], values[::-1], device[::-1], forward, is_rate)
        back = Portions._make(column[::-1] for column in mirror)
        return back._replace(sample=times.size - 1 - back.sample, start=-back.end, end=-back.start)

    (kept,) = (~np.isnan(values)).nonzero()
    times, device = times[kept], device[kept]
    (pairs,) = (device[1:] == device[:-1]).nonzero()
    to_next, is_unbroken = np.diff(times)[pairs], np.diff(kept)[pairs] == 1
    lengths = np.zeros(kept.size, np.int64)
    if timing.step is None and (is_rate or timing.max_gap):
        is_bridged = _is_bridged(to_next, device[pairs], is_unbroken, timing, timing.slot)
        is_bridged &= is_rate | is_unbroken
        if is_rate:
            lengths[pairs[is_bridged] + 1] = np.minimum(to_next[is_bridged], timing.slot)
        lengths[pairs] = np.where(is_bridged, to_next, np.minimum(lengths[pairs], to_next))
    else:
        lengths[:] = timing.step or _median_by_device(to_next, pairs, device)
        step = lengths[pairs]
        # One that comes much too soon may be a repeat, and would be counted twice.
        lengths[pairs] = np.select(
            [2 * to_next <= step, 2 * to_next < 3 * step], [0, to_next], step
        )
        lengths[lengths > _JITTER * timing.slot] = 0
    amounts = values[kept] * (lengths / timing.slot) if is_rate else values[kept]
    portions = Portions(kept, times, times + lengths, amounts, np.ones(kept.size, np.bool_))
    return Portions._make(column[lengths > 0] for column in portions)


def _is_bridged(
    lengths: Integers, device: Integers, is_unbroken: Mask, timing: Timing, longest: float
) -> Mask:
    """Whether two samples are close enough to speak for the time between them."""
    excess = times_larger_than_nearby(lengths.astype(np.float64), device, _OUTAGE_IN_SPACINGS)
    is_outage = excess > _OUTAGE_IN_SPACINGS
    is_usual: Mask = (lengths <= timing.moment) | ((lengths <= _JITTER * longest) & ~is_outage)
    if timing.max_gap is None:
        return is_usual
    # Silence can mean that nothing changed, but not once the meter is known to have been away.
    return (lengths <= timing.max_gap) & (is_unbroken | is_usual)


def _is_logged_at_each_step(rises: Floats, lengths: Integers, device: Integers) -> Mask:
    """Equal rises at uneven times. A long silence is then low use, right to within one step."""
    edges = run_edges(rises, device)
    counts = np.diff(edges)
    previous = np.roll(lengths, 1)
    is_uneven = np.maximum(lengths, previous) > _JITTER * np.minimum(lengths, previous)
    uneven = np.add.reduceat(is_uneven, edges[:-1], dtype=np.int64)
    is_run = (counts >= _EQUAL_RISES_ON_CHANGE) & (2 * uneven > counts) & (rises[edges[:-1]] > 0)
    return np.repeat(is_run, counts)


def _is_pause_in_changes(rises: Floats, lengths: Integers, device: Integers, moment: int) -> Mask:
    """A silence among frequent samples that never repeat a value, with no more rise than theirs."""
    shorter_neighbour = np.minimum(np.roll(lengths, 1), np.roll(lengths, -1))
    (pauses,) = ((lengths > _PAUSE_IN_SPACINGS * shorter_neighbour) & (rises > 0)).nonzero()
    around, exists = neighbours_of(pauses, BOTH_SIDES, device)
    frequent_rises = np.where(exists & (lengths[around] <= moment), rises[around], 0)
    is_pause = np.zeros(rises.size, np.bool_)
    is_pause[pauses] = rises[pauses] <= _PAUSE_IN_RISES * frequent_rises.max(axis=1)
    is_pause[pauses] &= (~exists | (rises[around] > 0)).all(axis=1)
    return is_pause


def _median_by_device(to_next: Integers, pairs: Integers, device: Integers) -> Integers:
    """For each sample, its device's median spacing, or 0 if the device has no other sample."""
    run = np.cumsum(np.append(False, device[1:] != device[:-1]))[: device.size]
    ordered = to_next[np.lexsort((to_next, run[pairs]))]
    edges = run_edges(run[pairs])
    medians = np.zeros(device.size, np.int64)
    medians[run[pairs[edges[:-1]]]] = ordered[(edges[:-1] + edges[1:] - 1) // 2]
    return np.asarray(medians[run])
