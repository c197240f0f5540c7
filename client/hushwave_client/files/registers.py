"""Cumulative registers: each interval's use is the rise from its start to its end."""

import numpy as np
from numpy.typing import NDArray

from hushwave_client.files.errors import FileError, Mask, at_lines, refuse
from hushwave_client.files.numbers import tidied
from hushwave_client.files.rows import Note, Rows, is_about

_FEWEST_RISES = 10
# A running total soon stands far above its own rises. A signal that merely trends does not.
_LEVEL_IN_RISES = 20
_EQUAL_RISES_OF_RAMP = 0.6


def take_differences(rows: Rows, step: np.timedelta64 | None, resets: bool, note: Note) -> None:
    """Use across a gap or a reset belongs to no one slot, so it becomes missing."""
    rows.keep(~np.isnan(rows.value.sum(axis=1)))
    has_next, next_line = rows.has_next(), rows.line[1:]
    rises = tidied(np.diff(rows.value, axis=0), rows.value[1:])
    falls = has_next & (rises < 0).any(axis=1)
    if not resets:
        refuse(
            next_line,
            falls,
            "the register falls; give --resets if it starts again here, "
            "or --missing with the text that stands for a failed reading",
        )
    elif falls.any():
        note(at_lines(next_line[falls], "the register starts again, so one reading is missing"))
        for column in rises.T:
            falls |= _dropouts(np.where(has_next, column, np.nan))

    spans = np.diff(rows.when)
    gaps = has_next & (spans != 1 if step is None else ~is_about(spans, step))
    if gaps.any():
        note(
            at_lines(
                next_line[gaps],
                "the register was not read one interval before, so that use is missing",
            )
        )
    rises[gaps | falls] = np.nan
    rows.keep(has_next.nonzero()[0])
    rows.value = rises[has_next]


def _dropouts(rises: NDArray[np.float64]) -> Mask:
    """From a fall to the leap that undoes it: the register was unread, not reset."""
    (moves,) = rises.nonzero()
    fall, leap = moves[:-1], moves[1:]
    is_undone = (rises[fall] < 0) & (rises[leap] >= -rises[fall])
    edges = np.zeros(rises.size + 1, np.int8)
    edges[fall[is_undone]] += 1
    edges[leap[is_undone] + 1] -= 1
    return edges.cumsum()[:-1] > 0


def refuse_running_totals(rows: Rows) -> None:
    """Ask about a column that hardly ever falls, unless it is a plain ramp."""
    some = slice(100_000)
    for values in rows.value[some].T:
        changes = np.diff(values)[rows.has_next()[: values.size - 1]]
        rises = changes[changes > 0]
        if (
            rises.size >= max(_FEWEST_RISES, 100 * np.count_nonzero(changes < 0))
            and np.isclose(changes, np.median(rises)).mean() < _EQUAL_RISES_OF_RAMP
            and np.nanmax(values) > _LEVEL_IN_RISES * np.median(rises)
        ):
            raise FileError(
                f"line {rows.line.min()}: from here the readings keep rising, like a meter's "
                "register; give --cumulative to take each interval's rise, or --no-cumulative"
            )
