"""Local times to UTC, through the hours that a clock change repeats or skips."""

from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hushwave_client.files.detect.zone_names import offsets_in
from hushwave_client.files.errors import Mask, Note, at_lines, refuse
from hushwave_client.files.normalize.rows import FileRows
from hushwave_client.files.options import FileOptions
from hushwave_shared.clock import Instants

# A file counts as ordered if this share of its steps from row to row go one way. It is below 1
# because time steps back at each new device and clock change.
_ORDERLY_SHARE = 0.75
_INSTANT = np.timedelta64(1, "us")


def move_to_utc(
    rows: FileRows, is_local: Mask, zone: str, are_ends: bool, options: FileOptions, note: Note
) -> None:
    """Convert the times that `is_local` marks to UTC, in place, leaving out ambiguous ones.

    `rows` must still be in the file's order, since only that tells apart the two passes of the hour
    that is repeated in autumn.
    """
    local = rows.when
    if are_ends:
        # An end belongs to the moment before it: 02:00 may end an hour that is then repeated.
        nudge = _INSTANT * (is_local & ~_shows_clock_after_change(rows, zone))
        local = local - nudge
    else:
        nudge = np.broadcast_to(0 * _INSTANT, local.shape)
    rows.when = np.where(is_local, _in_utc(local, zone), local)
    rows.when += nudge
    (at_change,) = np.isnat(rows.when).nonzero()
    if not at_change.size:
        return
    before, after = (local[at_change] - offsets_in(zone, local[at_change], fold) for fold in (0, 1))
    is_skipped = after < before

    # Where a device has a repeated time twice, the file's order shows which came first.
    same_time = pd.Series(at_change).groupby([rows.device[at_change], local[at_change]])
    direction = _direction(local)
    is_paired = (same_time.transform("size").to_numpy() > 1) & (direction != 0)
    is_second = same_time.cumcount(ascending=direction > 0).to_numpy() % 2 == 1
    is_second = np.where(is_paired, is_second, options.repeated_hour == "second") & ~is_skipped
    rows.when[at_change] = np.where(is_second, after, before) + nudge[at_change]

    is_empty = np.isnan(rows.value[at_change]).all(axis=1)
    is_dropped = is_skipped & (is_empty | options.drop_skipped_hour)
    _check_skipped(rows, at_change[is_skipped & ~is_dropped], zone, note)
    is_ambiguous = ~is_skipped & ~is_paired & (options.repeated_hour is None)
    if (is_ambiguous & ~is_empty).any():
        problem = (
            f"left out, as clocks in {zone} showed this time twice and the file does not say "
            "which is meant; place it with --repeated-hour first or --repeated-hour second"
        )
        note(at_lines(rows.line[at_change[is_ambiguous & ~is_empty]], problem))
    kept = np.ones(local.size, np.bool_)
    kept[at_change[is_ambiguous | is_dropped]] = False
    rows.keep(kept)


def _in_utc(local: Instants, zone: str) -> Instants:
    """NaT where a clock change repeats or skips the time."""
    localized = pd.DatetimeIndex(local).tz_localize(
        ZoneInfo(zone), ambiguous="NaT", nonexistent="NaT"
    )
    return np.asarray(localized, "M8[us]")


def _shows_clock_after_change(rows: FileRows, zone: str) -> Mask:
    """Mark ends at a clock change, in files that write the end on the change by the new clock.

    When 02:00 becomes 03:00 in spring, such a file has no 02:00. When 03:00 becomes 02:00 in
    autumn, it has 02:00 twice. Other files go by the old clock: 02:00, and 03:00 twice.
    """
    is_odd, was_odd = (
        np.isnat(_in_utc(rows.when - back, zone)) for back in (0 * _INSTANT, _INSTANT)
    )
    (at,) = (is_odd != was_odd).nonzero()
    inside = rows.when[at] - _INSTANT * was_odd[at]
    is_spring = offsets_in(zone, inside, 1) > offsets_in(zone, inside, 0)
    opens = is_odd[at] & ~(is_spring & np.isnan(rows.value[at]).all(axis=1))
    count = pd.Series(opens).groupby([rows.device[at], inside.astype("M8[D]")]).transform("sum")
    marked = np.zeros(rows.when.size, np.bool_)
    marked[at] = np.where(is_spring, count == 0, count > 1)
    return marked


def _direction(times: Instants) -> int:
    """1 for oldest first, -1 for newest first, 0 for no order."""
    later = np.count_nonzero(times[1:] > times[:-1])
    earlier = np.count_nonzero(times[1:] < times[:-1])
    if max(later, earlier) < _ORDERLY_SHARE * (later + earlier):
        return 0
    return 1 if later >= earlier else -1


def _check_skipped(rows: FileRows, skipped: NDArray[np.intp], timezone: str, note: Note) -> None:
    """Accept times in spring's skipped hour only if the device lacks the hour after.

    A meter whose clock changes late writes 02:30 for 03:30. A file with both is in another zone.
    """
    if not skipped.size:
        return
    is_near = pd.Index(rows.when).isin(rows.when[skipped]) & ~np.isnan(rows.value).all(axis=1)
    is_near[skipped] = False
    taken = pd.MultiIndex.from_arrays([rows.device[is_near], rows.when[is_near]])
    wanted = pd.MultiIndex.from_arrays([rows.device[skipped], rows.when[skipped]])
    cause = f"clocks in {timezone} skipped this time"
    refuse(
        rows.line[skipped],
        wanted.isin(taken),
        f"{cause}, so the file seems to be in another zone; give it, as in --timezone UTC. "
        "If that hour holds only fillers, give --drop-skipped-hour",
    )
    note(at_lines(rows.line[skipped], f"{cause}; taken as the next hour, which the file lacks"))
