"""When each reading starts and how long it lasts, in files that give ends or number the hours."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hushwave_client.files.detect.zone_names import Zone, offsets_in
from hushwave_client.files.errors import FileError, Mask, Note, at_lines, refuse
from hushwave_client.files.normalize.rows import IF_DEVICES_DIFFER, FileRows
from hushwave_client.files.normalize.times import short_of_round
from hushwave_client.files.options import FileOptions
from hushwave_client.meters.spacing import is_about
from hushwave_shared.arrays import run_edges
from hushwave_shared.clock import Instants

DAY = np.timedelta64(86_400_000_000, "us")
# This many equal gaps in a row mean a longer interval, not missing readings. A lower number would
# catch shorter stretches, but mistake more gaps that are equal by chance.
EQUAL_GAPS_OF_SLOWER_METER = 12
_HOUR = DAY // 24


def midnights_dated_a_day_early(rows: FileRows) -> Mask:
    """Mark midnights that bear the date of the day they end: 23:30, 23:45, 00:00, or reversed.

    `rows` are by device, and otherwise in the file's order.
    """
    marked = np.zeros(rows.when.size, np.bool_)
    for order in (slice(None), slice(None, None, -1)):
        times, device = rows.when[order], rows.device[order]
        is_back = times[1:] < times[:-1]
        at = np.flatnonzero(is_back[1:] & ~is_back[:-1] & (device[2:] == device[:-2])) + 2
        step, following = times[at - 1] - times[at - 2], np.minimum(at + 1, times.size - 1)
        is_next = (times[at] + DAY == times[at - 1] + step) & (step < DAY // 2)
        starts_again = (times[following] == times[at] + step) & (device[following] == device[at])
        marked[order][at[is_next & (step > 0 * step) & ~starts_again]] = True
    return marked


def devices_a_step_late(rows: FileRows, closes_day: Mask, ends_at_midnight: bool) -> Mask:
    """Mark the devices that run from 00:30 to 00:00, say, beside some from 00:00 to 23:30.

    `rows` are by device. `ends_at_midnight` is whether the file's latest time is a local midnight.
    """
    at = rows.device_edges()[:-1]
    times = rows.when + DAY * closes_day if closes_day.any() else rows.when
    first, last = np.minimum.reduceat(times, at), np.maximum.reduceat(times, at)
    # The common divisor of a device's spacings is its step, whatever its gaps and its rows' order.
    spacings = np.zeros(times.size, "m8[us]")
    np.subtract(times[1:], times[:-1], out=spacings[:-1], where=rows.same_device_as_next())
    step = np.gcd.reduceat(spacings.view(np.int64), at).view("m8[us]")
    # Times that jitter have a divisor too, such as a second, but no two rows are that far apart.
    is_seen = np.abs(spacings) == step.repeat(np.diff(at, append=times.size))
    step *= np.isin(step, step[np.logical_or.reduceat(is_seen, at)])
    is_short = (short_of_round(first) > 0 * DAY) & (short_of_round(last) > 0 * DAY)
    first, last = (each + short_of_round(each) * is_short for each in (first, last))

    def at_usual_edge(if_starts: NDArray[Any], if_ends: NDArray[Any]) -> Mask:
        """Whether each device's edge is the commonest, with its times as starts and as ends."""
        edges = np.stack([if_starts, if_ends])
        edges = np.where(step < DAY, edges - edges.astype("M8[D]"), edges.view("m8[us]"))
        distinct, counts = np.unique(edges, return_counts=True)
        is_usual = np.isin(edges, distinct[counts == counts.max()])
        return is_usual & ~is_usual[::-1]  # one that fits both ways shows nothing

    opens, closes = at_usual_edge(first, first - step), at_usual_edge(last + step, last)
    is_early, is_late = opens & closes
    # A device that lacks its first rows still gives itself away, by a midnight that most lack.
    # Not so if it opens as they do, or if every time is a midnight: then it only has one more row.
    if ends_at_midnight and closes[0].sum() >= closes[1].sum():
        is_early = closes[0]
        opens_apart = ~np.isin(first, first[is_early])
        is_late |= closes[1] & (last == last.max()) & opens_apart & (step < DAY)
    # Where devices come and go at all times, some are a step apart by chance.
    is_split = is_early.any() and 2 * np.count_nonzero(is_early | is_late) > at.size
    return np.asarray(is_late & is_split)


def place_periods(
    rows: FileRows,
    numbers: NDArray[np.int64],
    is_hourly: bool,
    zone: Zone | None,
    options: FileOptions,
) -> tuple[np.timedelta64, bool, Mask]:
    """Add to each date the time that its period's number stands for, in place.

    Returns a period's length, whether the times are now ends, and which are now in UTC.
    """
    highest = int(numbers.max())
    per_day = next((n for n in (24, 48, 96) if n - n // 24 <= highest <= n + n // 24), None)
    if options.interval:
        length = np.timedelta64(options.interval * 10**6, "us")
    elif per_day or (is_hourly and highest <= 25):
        length = DAY // (per_day or 24)
    else:
        raise FileError(
            "the periods of a day are numbered; give their length, as in --interval 30m"
        )
    usual = int(DAY // length)
    is_from_one = numbers.min() > 0
    if is_from_one and highest < usual and options.stamp is None:
        raise FileError(
            "no day is whole, so the periods could be numbered from 1 or from 0; "
            "give --stamp end if the first of a day is 1, and --stamp start if it is 0"
        )
    are_ends = options.stamp == "end" or bool(is_from_one and highest >= usual)
    days = rows.when.copy()
    rows.when = days + numbers * length
    in_utc = np.zeros(numbers.size, np.bool_)
    if are_ends and isinstance(zone, str):
        in_utc = _count_through_clock_changes(rows, days, numbers, length, zone)
    is_empty = np.isnan(rows.value).all(axis=1)
    is_beyond = ~in_utc & (numbers > usual - (not are_ends))
    refuse(
        rows.line,
        is_beyond & ~is_empty,
        "the day has no period of this number; give the --timezone in which clocks went back on it"
        + IF_DEVICES_DIFFER * (len(rows.names) > 1),
    )
    rows.keep(~is_beyond)
    return length, are_ends, in_utc[~is_beyond]


def _count_through_clock_changes(
    rows: FileRows, days: Instants, numbers: NDArray[np.int64], length: np.timedelta64, zone: str
) -> Mask:
    """On days of 23 or 25 hours, count periods from midnight, unless they follow the clock."""
    distinct, day_of_row = np.unique(days, return_inverse=True)
    opens, closes = (each - offsets_in(zone, each) for each in (distinct, distinct + DAY))
    periods = ((closes - opens) // length)[day_of_row]
    at = np.flatnonzero((periods != DAY // length) & ~np.isnan(rows.value).all(axis=1))
    same_day = pd.Series(numbers[at]).groupby([rows.device[at], day_of_row[at]])
    highest, count = (same_day.transform(how).to_numpy() for how in ("max", "nunique"))
    is_unbroken = (highest == count) & (count == same_day.transform("size").to_numpy())
    is_counted = (highest == periods[at]) | (is_unbroken & (highest < DAY // length))
    # Some markets call the repeated hour 25, and list it where it happened.
    jumps = same_day.diff().abs().to_numpy()
    refuse(
        rows.line[at],
        is_counted & (numbers[at] > DAY // length) & (jumps > DAY // length // 2),
        "the day's extra hour is out of order, so the later hours could be counted in two ways; "
        "leave the day out with --where",
    )
    at = at[is_counted]
    rows.when[at] = opens[day_of_row[at]] + numbers[at] * length
    in_utc = np.zeros(numbers.size, np.bool_)
    in_utc[at] = True
    return in_utc


def settle_stated_lengths(rows: FileRows) -> np.timedelta64 | None:
    """Correct `rows.length`, which is by the clock, to real time, and return the usual length."""
    assert rows.length is not None
    # Over a clock change, the next start shows the real length.
    _limit_to_spacings(rows, rows.length[:-1])
    known = rows.length[~np.isnat(rows.length)].view(np.int64)
    return (
        np.timedelta64(int(np.quantile(known, 0.1, method="lower")), "us") if known.size else None
    )


def take_off_stated_lengths(rows: FileRows, note: Note) -> None:
    """Turn ends into starts by `rows.length`, though never to before the end of the row above."""
    assert rows.length is not None
    _limit_to_spacings(rows, rows.length[1:])
    rows.when -= rows.length
    if (is_unknown := np.isnat(rows.length)).any():
        note(at_lines(rows.line[is_unknown], "left out, as it does not say how long it lasts"))
        rows.keep(~is_unknown)


def _limit_to_spacings(rows: FileRows, lengths: NDArray[np.timedelta64]) -> None:
    np.minimum(lengths, np.diff(rows.when), out=lengths, where=rows.same_device_as_next())


def move_ends_to_starts(rows: FileRows, step: np.timedelta64, is_fixed: bool, note: Note) -> None:
    """Take each reading's length off its time. Unless it `is_fixed`, the spacing may change."""
    spacings, same_device = np.diff(rows.when), rows.same_device_as_next()
    if is_fixed or ((spacings == step) | ~same_device).all():
        rows.when -= step
        return
    # Days and months differ in length, but other spacings near the step differ only by jitter.
    is_usual = is_about(spacings, step) | (
        (step >= DAY - _HOUR) & is_about(spacings, step + step // 20)
    )
    spacings = np.where(is_usual & (step < DAY - _HOUR), step, spacings)
    edges = run_edges(np.where(same_device, spacings.view(np.int64), -1))
    counts = np.diff(edges)
    is_boundary = np.concatenate([[True], ~same_device, [True]])
    is_outermost = is_boundary[edges[:-1]] | is_boundary[edges[1:] + 1]
    # Gaps interrupt one spacing, whereas a spacing of its own may lie between two others.
    run_spacings = spacings[edges[:-1]]
    is_between = (np.roll(run_spacings, 1) != np.roll(run_spacings, -1)) & (counts > 2)
    is_between &= np.minimum(np.roll(counts, 1), np.roll(counts, -1)) > 1
    is_steady = (counts >= EQUAL_GAPS_OF_SLOWER_METER) | (is_outermost & (counts > 1)) | is_between
    is_steady = np.repeat(is_steady, counts) | is_usual | (spacings < step)

    # A row after a gap lasts as long as those on both sides of it, if they agree.
    unknown = np.timedelta64("NaT", "us")
    own = pd.Series(np.append(unknown, np.where(is_steady & same_device, spacings, unknown)))
    by_device = own.groupby(rows.device)
    earlier, later = by_device.ffill(), by_device.bfill()
    earlier, later = earlier.fillna(later).fillna(step), later.fillna(earlier).fillna(step)
    rows.length = np.array(earlier, "m8[us]")
    is_doubtful = ~is_about(later / earlier * _HOUR, _HOUR)
    is_doubtful[1:] |= np.repeat(counts > 2, counts) & ~is_steady & same_device
    rows.when -= rows.length
    if is_doubtful.any():
        problem = "left out, as the spacing changes here and hides when this reading began"
        note(at_lines(rows.line[is_doubtful], f"{problem}; if all are as long, give --interval"))
        rows.keep(~is_doubtful)
