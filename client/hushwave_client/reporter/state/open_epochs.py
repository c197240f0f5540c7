"""Which epochs are open, and which of them a call closes. It is kept in memory only.

An epoch closes when its last slot is offered, or a slot of a later epoch of the same device. So a
device's open epochs form a stack, with the earliest on top. There is usually one. A late reading
opens another, and so does the first good reading after one that was wrongly dated in the future.

Each open epoch has a row, in which `privacy/epoch_recorder.py` keeps its readings. This module is
told which slots are present, and never a value, so no value can decide whether an epoch closes.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushwave_client.reporter.state.bitmaps import INDEX_BITS, INDEX_MASK, Slots
from hushwave_shared import limits
from hushwave_shared.arrays import Integers, run_edges
from hushwave_shared.errors import LimitExceeded

# Row 0 is never used. It stays empty, lies under every stack, and stands for "no row".
NO_ROW = 0
_AFTER_EVERY_EPOCH = np.iinfo(np.int64).max
_GROWTH = 1.25


class Touched(NamedTuple):
    """The epochs that some slots fall in or close, in order."""

    keys: Slots  # the device and the epoch's number, packed as a slot is
    rows: Integers  # of those that are open already
    offered: Integers  # how many of the slots that are present fall in each
    closes: NDArray[np.bool_]


class OpenEpochs:
    """Use it under the state's lock."""

    def __init__(self, epoch: int, row_bytes: int) -> None:
        self._epoch = epoch
        self._most_rows = limits.MAX_HELD_BYTES // (row_bytes + 32)  # and the four columns here
        self._top = np.zeros(0, np.int64)  # for each device, the row on top of its stack
        self._keys = np.array([_AFTER_EVERY_EPOCH])
        self._under = np.array([NO_ROW], np.int64)
        self.counts = np.zeros(1, np.int64)  # the readings in each row
        self._free_rows = np.zeros(1, np.int64)
        self._free_count = 0

    def row_that_stays_open(self, number: int, index: int) -> int:
        """The row of a slot's epoch, if that is open and the slot closes nothing."""
        epoch, position = divmod(index, self._epoch)
        if number >= self._top.size or position == self._epoch - 1:
            return NO_ROW
        row: int = self._top.item(number)
        return row if self._keys.item(row) == number << INDEX_BITS | epoch else NO_ROW

    def locate(self, slots: Slots) -> tuple[Slots, Integers]:
        """The key of each slot's epoch, and the slot's position in that epoch."""
        indices = slots & INDEX_MASK
        epochs = indices // self._epoch
        return slots - indices + epochs, indices - epochs * self._epoch

    def touched_by(self, keys: Slots, positions: Integers, present: NDArray[np.bool_]) -> Touched:
        """For sorted slots, as `locate` gives them: all that a call has for their devices."""
        edges = run_edges(keys)
        keys, last_positions = keys[edges[:-1]], positions[edges[1:] - 1]
        offered = np.diff(np.append(0, present.cumsum())[edges])
        latest = run_edges(keys >> INDEX_BITS)[1:] - 1  # each device's last epoch
        closes = np.ones(keys.size, np.bool_)
        closes[latest] = last_positions[latest] == self._epoch - 1

        latest_keys = keys[latest]
        if (lacking := int(keys[-1] >> INDEX_BITS) + 1 - self._top.size) > 0:
            self._top = np.pad(self._top, (0, max(lacking, self._top.size)))
        top = self._top[latest_keys >> INDEX_BITS]
        earlier = []
        while (is_earlier := self._keys[top] < latest_keys).any():
            earlier.append(top[is_earlier])
            top = np.where(is_earlier, self._under[top], top)
        rows = np.zeros_like(keys)
        rows[latest] = top * (self._keys[top] == latest_keys)
        touched = Touched(keys, rows, offered, closes)
        return self._with_closing(touched, np.concatenate(earlier)) if earlier else touched

    def reserve(self, change: int) -> None:
        """Make room for this many more open epochs, or raise."""
        size = self.counts.size
        if (needed := size + change - self._free_count) <= size:
            return
        if needed - 1 > self._most_rows:
            raise LimitExceeded(
                "readings",
                f"a reporter holds at most {self._most_rows:,} open epochs of {self._epoch:,} "
                f"slots, and this call would leave {needed - 1:,}; nothing was recorded. Give "
                "whole epochs in one call, or give each part of the fleet a reporter of its own",
            )
        added = min(max(needed, int(size * _GROWTH)), self._most_rows + 1) - size
        self._keys, self._under, self._free_rows, self.counts = (
            np.pad(each, (0, added))
            for each in (self._keys, self._under, self._free_rows, self.counts)
        )
        self._free(np.arange(size, size + added)[::-1])

    def close(self, rows: Integers) -> None:
        """Take rows, in the order of their epochs, off the tops of their stacks."""
        numbers = self._keys[rows] >> INDEX_BITS
        deepest = run_edges(numbers)[1:] - 1
        self._top[numbers[deepest]] = self._under[rows[deepest]]
        self.counts[rows] = 0
        self._free(rows[::-1])

    def open(self, keys: Slots) -> Integers:
        """A reserved row for each epoch, which must be before its device's other open ones."""
        self._free_count -= keys.size
        rows = self._free_rows[self._free_count :][: keys.size][::-1].copy()
        self._keys[rows], self._under[rows] = keys, self._top[keys >> INDEX_BITS]
        self._top[keys >> INDEX_BITS] = rows
        return rows

    def _with_closing(self, touched: Touched, rows: Integers) -> Touched:
        """Add open epochs that a later one closes, whether or not the call has slots in them."""
        rows = rows[self._keys[rows].argsort()]
        places = touched.keys.searchsorted(self._keys[rows])
        is_listed = touched.keys[places] == self._keys[rows]
        touched.rows[places[is_listed]] = rows[is_listed]
        rows, places = rows[~is_listed], places[~is_listed]
        return Touched(
            np.insert(touched.keys, places, self._keys[rows]),
            np.insert(touched.rows, places, rows),
            np.insert(touched.offered, places, 0),
            np.insert(touched.closes, places, True),
        )

    def _free(self, rows: Integers) -> None:
        self._free_rows[self._free_count :][: rows.size] = rows
        self._free_count += rows.size
