"""Apply `meters` to a register in a file, naming the lines where something is wrong."""

from typing import Any, NamedTuple

import numpy as np

from hushwave_client.files.errors import FileError, Mask, Note, at_lines, refuse
from hushwave_client.files.normalize.rows import FileRows
from hushwave_client.files.options import FileOptions
from hushwave_client.meters import register_faults, samples_to_slots
from hushwave_client.meters.spacing import is_about, usual_step
from hushwave_shared import Stream


class Grid(NamedTuple):
    """A stream's slots."""

    origin: Any  # a datetime64
    slot: np.timedelta64

    @classmethod
    def of(cls, stream: Stream) -> "Grid | None":
        seconds = stream.interval_seconds
        return cls(stream.time_at(0), np.timedelta64(seconds * 10**6, "us")) if seconds else None


def take_rises(
    rows: FileRows, options: FileOptions, grid: Grid | None, note: Note
) -> np.timedelta64 | None:
    """Replace a register's values by its rise in each interval, and return an interval's length.

    The intervals are the file's own if it is evenly spaced. If it is read at uneven times, or more
    often than needed, they are those of --interval or else of `grid`.
    """
    rows.keep(np.flatnonzero(~np.isnan(rows.value).any(axis=1)))
    _check_faults(rows, options.resets, note)
    same_device = rows.same_device_as_next()
    if not rows.is_timed:
        _rises_between_samples(rows, np.diff(rows.when) == 1, note)
        return None
    spacings, usual = np.diff(rows.when), usual_step(rows.when, same_device)
    if usual is None:
        raise FileError("the file holds no readings: a register's rise takes two times")
    wanted = np.timedelta64(options.interval, "s") if options.interval else grid and grid.slot
    is_finer = wanted is not None and usual < wanted and not is_about(usual, wanted)
    step = wanted if options.interval and wanted is not None else usual
    beyond_whole_steps = spacings - (np.rint(spacings / step) - 1).astype(np.int64) * step
    if not is_finer and is_about(beyond_whole_steps, step)[same_device].mean() >= 0.75:
        _rises_between_samples(rows, is_about(spacings, step), note)
        return step
    if wanted is None:
        raise FileError(
            "the register is read at uneven times; give the length of a slot, as in --interval 30m"
        )
    index, rises, first = samples_to_slots(
        rows.when,
        rows.value,
        kind="register",
        interval=wanted,
        origin=grid and grid.origin,
        device=rows.device,
    )
    rows.keep(first)
    rows.when = (grid.origin if grid else np.datetime64(0, "us")) + index * wanted
    rows.value = rises[:, None]
    return wanted


def _check_faults(rows: FileRows, resets: bool, note: Note) -> None:
    falls, leaps, _ = register_faults(rows.when, rows.value, rows.device)
    if not (is_broken := falls | leaps).any():
        return
    first = np.flatnonzero(is_broken)[rows.line[is_broken].argmin()]
    what = f"the register {'falls' if falls[first] else 'leaps'}"
    refuse(
        rows.line,
        is_broken & (not resets),
        f"{what}; give --resets if it starts again here or was misread, "
        "or --missing with the text that stands for a failed reading",
    )
    note(at_lines(rows.line[is_broken], f"{what}, so the use beside this is missing"))


def _rises_between_samples(rows: FileRows, is_next: Mask, note: Note) -> None:
    """Each row gets the rise to the next, if that `is_next` interval's. Nothing is interpolated."""
    same_device = rows.same_device_as_next()
    if (gaps := same_device & ~is_next).any():
        problem = "the register was not read one interval before, so that use is missing"
        note(at_lines(rows.line[1:][gaps], problem))
    ticks = np.append(0, np.where(is_next, 1, 2).cumsum())[: rows.when.size]
    index, rises, first = samples_to_slots(
        ticks, rows.value, kind="register", interval=1, device=rows.device
    )
    is_own = index == ticks[first]
    values = np.full(ticks.size, np.nan)
    values[first[is_own]] = rises[is_own]
    rows.value = values[:, None]
    rows.keep(same_device.nonzero()[0])
