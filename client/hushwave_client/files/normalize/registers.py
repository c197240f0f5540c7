"""Apply `meters.registers` to a file's rows, naming the lines where something is wrong."""

import numpy as np

from hushwave_client.files.errors import FileError, Note, at_lines, refuse
from hushwave_client.files.normalize.rows import FileRows
from hushwave_client.meters.registers import looks_like_register, register_rises


def take_differences(rows: FileRows, step: np.timedelta64 | None, resets: bool, note: Note) -> None:
    """Replace each value of a register by its rise to the next. A fall needs `resets`."""
    rows.keep(~np.isnan(rows.value.sum(axis=1)))
    same_device = rows.same_device_as_next()
    next_line = rows.line[1:]
    rises, falls, gaps = register_rises(rows.when, rows.value, same_device, step)
    if not resets:
        refuse(
            next_line,
            falls,
            "the register falls; give --resets if it starts again here, "
            "or --missing with the text that stands for a failed reading",
        )
    elif falls.any():
        note(at_lines(next_line[falls], "the register starts again, so one reading is missing"))
    if gaps.any():
        note(
            at_lines(
                next_line[gaps],
                "the register was not read one interval before, so that use is missing",
            )
        )
    rows.keep(same_device.nonzero()[0])
    rows.value = rises[same_device]


def refuse_running_totals(rows: FileRows) -> None:
    """Refuse a column that looks like a register, since the user has not said whether it is."""
    same_device = rows.same_device_as_next()
    for values in rows.value.T:
        if looks_like_register(values, same_device):
            raise FileError(
                f"line {rows.line.min()}: from here the readings keep rising, like a meter's "
                "register; give --cumulative to take each interval's rise, or --no-cumulative"
            )
