"""A file's readings as arrays, which each step of normalizing changes in place."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hushwave_client.files.errors import Lines, Mask

UNNAMED = ""  # the device of a file that names none
# A check that looks at devices one by one takes so many of the most suspect, to stay quick.
MOST_DEVICES_EXAMINED = 20
IF_DEVICES_DIFFER = "; if the devices differ, send each kind by itself with --where"


@dataclass
class FileRows:
    """Arrays with an entry for each row. They are replaced one by one, to keep peak memory low."""

    names: list[str]
    device: NDArray[np.int32]  # a position in `names`
    when: NDArray[Any]  # datetime64[us] times, or int64 indices of slots
    value: NDArray[np.float64]  # NaN where missing. 2-D until the --value columns are summed
    line: Lines
    length: NDArray[np.timedelta64] | None = None  # if the file shows each one; NaT where unknown

    @property
    def is_timed(self) -> bool:
        return self.when.dtype.kind == "M"

    def keep(self, chosen: NDArray[Any]) -> None:
        """Keep the rows of a mask, or those at some positions in that order."""
        if chosen.dtype == np.bool_:
            if chosen.all():
                return
            chosen = np.flatnonzero(chosen)
        self.device = self.device.take(chosen)
        self.when = self.when.take(chosen)
        self.value = self.value.take(chosen, axis=0)
        self.line = self.line.take(chosen)
        if self.length is not None:
            self.length = self.length.take(chosen)

    def device_edges(self) -> NDArray[np.intp]:
        """Once sorted: where each device's rows start, and then where the last one's end."""
        return self.device.searchsorted(np.arange(len(self.names) + 1, dtype=np.int32))

    def count_by_device(self, marked: Mask) -> NDArray[np.intp]:
        """Once sorted: how many of each device's rows are marked."""
        return np.diff(np.flatnonzero(marked).searchsorted(self.device_edges()))

    def same_device_as_next(self) -> Mask:
        """For each row but the last, whether the next is of the same device."""
        return np.asarray(self.device[1:] == self.device[:-1])

    def same_time_as_next(self) -> Mask:
        """For each row but the last, whether the next has the same device and time."""
        return np.asarray(self.same_device_as_next() & (self.when[1:] == self.when[:-1]))
