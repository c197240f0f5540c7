"""Tell a register's true values from its false ones, and find where its count is broken.

A true register never falls. Real ones read 0 when a reader fails, spike, restart each day, roll
over and get replaced. The work is done on levels: runs of samples with one value.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushwave_client.meters.nearby import NEIGHBOURS, neighbours_of, times_larger_than_nearby
from hushwave_client.meters.rounding import round_off_float_error
from hushwave_shared.arrays import Floats, Integers, run_edges

Mask = NDArray[np.bool_]

# A rise is a leap if it is so many times the rises around it. Real use must not be left out for
# being high: one socket's load can span 10,000 to 1, and a home's 200 to 1. So the more of the
# register's own value a rise is, the less it takes. As (share of the register, times the rises):
_LEAPS = ((0, 30_000), (0.01, 1000), (1, 300))
# Far less suffices from a first value of 0, which a reader gives before it has read the meter.
_FIRST_LEAP_IN_RISES = 20
# A reader that loses its total may count from 0 for a while before it finds the total again.
_RETURN_IN_CLIMBS = 5
# False values can hide one another, as in 91, 50, 0, 94. Each pass uncovers one more.
_MOST_PASSES = 16


class RegisterFaults(NamedTuple):
    """One entry for each sample."""

    falls: Mask  # lower than the sample before
    leaps: Mask  # higher than the sample before by more than use can explain
    is_false: Mask  # not the register's real value


class _Levels(NamedTuple):
    value: Floats
    device: Integers
    first: Integers  # the positions of each level's first and last samples
    last: Integers

    @property
    def moves(self) -> Floats:
        """The change that led to each level, and NaN for a device's first."""
        moves = np.diff(self.value, prepend=np.nan)
        moves[1:][self.device[1:] != self.device[:-1]] = np.nan
        return moves

    def without(self, unwanted: Mask) -> "_Levels":
        """Levels that then meet, and are equal, become one."""
        (kept,) = (~unwanted).nonzero()
        edges = run_edges(self.value[kept], self.device[kept])
        starts, ends = kept[edges[:-1]], kept[edges[1:] - 1]
        return _Levels(self.value[starts], self.device[starts], self.first[starts], self.last[ends])


def find_faults(times: Integers, values: Floats, device: Integers) -> RegisterFaults:
    """For one register without NaN. Between true samples, only a fall or a leap hides the use.

    In 90, 91, 0, 94 the 0 is false, and the count runs on from 91 to 94. In 90, 91, 1, 3 all are
    true, and the count breaks at the fall.
    """
    values = round_off_float_error(values.copy(), values)
    edges = run_edges(values, device)
    levels = _Levels(values[edges[:-1]], device[edges[:-1]], edges[:-1], edges[1:] - 1)
    falls, leaps, is_false = np.zeros((3, values.size), np.bool_)
    falls[levels.first[levels.moves < 0]] = True

    def leave_out(unwanted: Mask) -> _Levels:
        is_false[_within(levels.first[unwanted], levels.last[unwanted] + 1, values.size)] = True
        return levels.without(unwanted)

    has_slipped = False
    for _ in range(_MOST_PASSES):
        is_fall = levels.moves < 0
        # The simplest explanation of a fall is tried first.
        if is_fall.any():
            unwanted = _dropouts_and_spikes(levels)
            if not unwanted.any():
                unwanted = _lost_totals(levels)
            if not unwanted.any() and not has_slipped:
                unwanted, has_slipped = _slips(levels), True
            if unwanted.any():
                levels = leave_out(unwanted)
                continue
        is_leap = _leaps(levels, times)
        leaps[levels.first[is_leap]] = True
        if not (is_fall | is_leap).any():
            break
        if not (unwanted := _stranded(levels, is_fall | is_leap, is_leap)).any():
            break
        levels = leave_out(unwanted)
    else:
        leaps[levels.first[_leaps(levels, times)]] = True
    return RegisterFaults(falls, leaps, is_false)


def _dropouts_and_spikes(levels: _Levels) -> Mask:
    """Single levels out of line. In 90, 95, 92, 99 either 95 or 92 is false, so both go."""
    value, moves = levels.value, levels.moves
    before, next_moves = np.roll(value, 1), np.roll(moves, -1)
    is_dropout = (moves < 0) & (next_moves > 0)
    # Up from 0 and down again is no spike, but a day on a register that restarts.
    is_spike = (moves > 0) & (next_moves < 0) & (before > 0)
    return np.asarray((is_dropout | is_spike) & (np.roll(value, -1) >= before))


def _returns(levels: _Levels) -> tuple[Integers, Integers]:
    """Each fall that a later rise undoes at once, and that rise: 0 and 14 in 11, 0, 1, 14."""
    value, moves = levels.value, levels.moves
    fall = np.maximum.accumulate(np.where(moves > 0, 0, np.arange(value.size)))
    before, old_total = np.roll(value, 1), value[fall - 1]
    is_return = (moves[fall] < 0) & (before < old_total) & (value >= old_total)
    is_return &= moves > _RETURN_IN_CLIMBS * (before - value[fall])
    return fall[is_return], is_return.nonzero()[0]


def _lost_totals(levels: _Levels) -> Mask:
    """The levels from a fall to its return, unless they climb for so long that the use is real."""
    fall, rise = _returns(levels)
    is_brief = rise - fall <= NEIGHBOURS
    return _within(fall[is_brief], rise[is_brief], levels.value.size)


def _slips(levels: _Levels) -> Mask:
    """A fall by under half is no restart: the levels before it are too high, or those after low."""
    value, moves = levels.value, levels.moves
    (slips,) = ((moves < 0) & (value > -moves)).nonzero()
    unwanted = np.zeros(value.size, np.bool_)
    earlier, exists = neighbours_of(slips, np.arange(-NEIGHBOURS, 0), levels.device)
    unwanted[earlier[exists & (value[earlier] > value[slips, None])]] = True
    later, exists = neighbours_of(slips, np.arange(NEIGHBOURS), levels.device)
    unwanted[later[exists & (value[later] < value[slips - 1, None])]] = True
    return unwanted


def _leaps(levels: _Levels, times: Integers) -> Mask:
    moves = levels.moves
    is_leap = np.zeros(moves.size, np.bool_)
    if (moves < 0).any():
        is_leap[_returns(levels)[1]] = True
    for _ in range(_MOST_PASSES):
        (at,) = ((moves > 0) & ~is_leap).nonzero()
        rises, before, device = moves[at], levels.value[at - 1], levels.device[at]
        rates = rises / (times[levels.first[at]] - times[levels.last[at - 1]])
        # A rise across a gap is large but not fast, and one between close samples only fast.
        excess = times_larger_than_nearby(rises, device, _FIRST_LEAP_IN_RISES)
        if excess.any():
            excess = np.minimum(
                excess, times_larger_than_nearby(rates, device, _FIRST_LEAP_IN_RISES)
            )
        is_found = (excess > _FIRST_LEAP_IN_RISES) & (before <= 0) & np.isnan(moves[at - 1])
        is_found |= np.isnan(excess) & (rises > _FIRST_LEAP_IN_RISES * np.abs(before))
        for share, least_excess in _LEAPS:
            is_found |= (excess > least_excess) & (rises >= share * before)
        if not is_found.any():
            break
        is_leap[at[is_found]] = True
    return is_leap


def _stranded(levels: _Levels, is_break: Mask, is_leap: Mask) -> Mask:
    """Levels beside a break that nothing shows to be true.

    A value that the register never counts up from, or up to, may be a filler, as are zeros at
    either end of a file. So may all that lies between a leap and a fall back to the old count.
    """
    value, moves = levels.value, levels.moves
    (starts,) = (is_break | np.isnan(moves)).nonzero()
    ends = np.append(starts[1:], value.size)
    following = ends % value.size  # the last stretch is followed by a device's first level
    never_counts = (ends - starts == 1) | (value[ends - 1] <= 0)
    is_stuck = never_counts & (is_break[starts] | is_break[following])
    old_count = value[starts - 1]
    is_excursion = is_leap[starts] & (moves[following] < 0) & (value[following] >= old_count)
    return np.repeat(is_stuck | (is_excursion & (old_count > 0)), ends - starts)


def _within(starts: Integers, ends: Integers, size: int) -> Mask:
    """Mark each position from a start up to its end."""
    depth = np.bincount(starts, minlength=size + 1) - np.bincount(ends, minlength=size + 1)
    return depth.cumsum()[:-1] > 0
