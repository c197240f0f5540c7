"""Which slots are spent, and how many of them each device has."""

import zlib
from collections import OrderedDict
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hushwave_client.errors import DuplicateReading
from hushwave_client.reporter.state import bitmaps, schema
from hushwave_client.reporter.state.bitmaps import BITMAP_BYTES, INDEX_BITS, Bitmap, Slots
from hushwave_client.reporter.state.database import State
from hushwave_client.reporter.state.devices import KnownDevices
from hushwave_shared import limits
from hushwave_shared.arrays import run_slices

_TALLY_TYPE = np.dtype("<i8")
_TALLIES_PER_ROW = BITMAP_BYTES // _TALLY_TYPE.itemsize
# 32 MB of bitmaps: 1,000 slots each of 200,000 devices, or 16 million slots of one device.
_MAX_OWN_BITMAPS = 4096


class Ledger:
    """One stream's spent slots. Use it inside a transaction."""

    def __init__(self, state: State, stream: int) -> None:
        self._state = state
        self._stream = stream

    def crowded_out(self) -> "Ledger":
        """The stream's slots that a window had no room for. They are not spent."""
        return Ledger(self._state, -self._stream)

    def is_spent(self, slot: int) -> bool:
        """Whether a slot is spent. Only this method also counts the outbox's loose reports."""
        key, bit = bitmaps.locate(slot)
        # One query for both, since each is a tenth of the cost of recording a reading.
        is_loose, *row = self._state.database.execute(
            "SELECT EXISTS (SELECT 1 FROM loose WHERE stream = ?1 AND slot = ?2), content, checksum"
            " FROM (SELECT 1) LEFT JOIN spent ON stream = ?1 AND page = ?3",
            (self._stream, slot, key),
        ).fetchone()
        if is_loose or row == [None, None]:
            return bool(is_loose)
        return bool(_checked_bitmap(self._stream, key, *row)[bit >> 3] >> (bit & 7) & 1)

    def are_free(self, slots: Slots) -> NDArray[np.bool_]:
        """Which of these sorted, distinct slots are not yet spent."""
        free = np.empty(slots.size, dtype=np.bool_)
        for group in bitmaps.group_by_bitmap(slots):
            free[group.positions] = ~group.read(self._load("spent", group.key))
        return free

    def spend(self, slots: Slots) -> NDArray[np.bool_]:
        """Mark sorted, distinct slots as spent, and say which of them were not yet."""
        fresh = np.empty(slots.size, dtype=np.bool_)
        for group in bitmaps.group_by_bitmap(slots):
            bitmap = self._load("spent", group.key)
            fresh[group.positions] = was_free = ~group.read(bitmap)
            if was_free.any():
                group.mark(bitmap)
                self._save("spent", group.key, bitmap)
        self._add_to_tallies(slots[fresh] >> INDEX_BITS)
        return fresh

    def _add_to_tallies(self, numbers: Slots) -> None:
        for part in run_slices(numbers // _TALLIES_PER_ROW):
            key = int(numbers[part.start]) // _TALLIES_PER_ROW
            content = self._load("tallies", key)
            tallies = content.view(_TALLY_TYPE)
            tallies += np.bincount(numbers[part] % _TALLIES_PER_ROW, minlength=tallies.size)
            self._save("tallies", key, content)

    def tallies(self, numbers: Slots) -> NDArray[np.int64]:
        """How many slots each of those devices has spent."""
        tallies = np.empty_like(numbers)
        for part in run_slices(numbers // _TALLIES_PER_ROW):
            content = self._load("tallies", int(numbers[part.start]) // _TALLIES_PER_ROW)
            tallies[part] = content.view(_TALLY_TYPE)[numbers[part] % _TALLIES_PER_ROW]
        return tallies

    def spent_between(self, numbers: Slots, first: int, last: int) -> Slots:
        """The sorted slots that devices of one block have spent, from one index to another."""
        first, last = max(first, 0), min(last, limits.MAX_INDEX)
        if first > last:
            return numbers[:0]
        device = int(numbers[0]) << INDEX_BITS
        keys = (bitmaps.locate(device | index)[0] for index in (first, last))
        rows = self._state.rows("spent", "stream = ? AND page BETWEEN ? AND ?", self._stream, *keys)
        found = [bitmaps.slots_in(key, _writable(content), numbers) for _, key, content in rows]
        slots = np.concatenate([numbers[:0], *found])
        indices = slots & bitmaps.INDEX_MASK
        return np.sort(slots[(first <= indices) & (indices <= last)])

    def _load(self, table: str, key: int) -> NDArray[np.uint8]:
        """The bytes of a row of `spent` or `tallies`, or zeros if there is no such row."""
        content = self._content(table, key)
        return _writable(content) if content else np.zeros(BITMAP_BYTES, dtype=np.uint8)

    def _content(self, table: str, key: int) -> bytes | None:
        rows = self._state.rows(table, "stream = ? AND page = ?", self._stream, key)
        return rows[0][-1] if rows else None

    def _save(self, table: str, key: int, content: NDArray[np.uint8]) -> None:
        self._state.put(table, self._stream, key, zlib.compress(content.data, level=1))


class OwnSlots:
    """The slots that one reporter has lately recorded. Use it inside a transaction.

    A second reading for one of these is the caller's mistake, whereas a slot spent by an earlier
    run is a harmless replay. Privacy does not rest on this set, so it may forget its oldest
    bitmaps.
    """

    def __init__(self) -> None:
        self._bitmaps: OrderedDict[int, Bitmap] = OrderedDict()

    def add_one(self, slot: int) -> None:
        key, bit = bitmaps.locate(slot)
        self._bitmap(key).data[bit >> 3] |= 1 << (bit & 7)

    def add(self, slots: Slots) -> None:
        for group in bitmaps.group_by_bitmap(slots):
            group.mark(self._bitmap(group.key))

    def among(self, slots: Slots) -> Slots:
        """Those of `slots` that are in the set."""
        found = np.zeros(slots.size, dtype=np.bool_)
        for group in bitmaps.group_by_bitmap(slots):
            if group.key in self._bitmaps:
                found[group.positions] = group.read(self._bitmaps[group.key])
        return slots[found]

    def _bitmap(self, key: int) -> Bitmap:
        if key not in self._bitmaps:
            if len(self._bitmaps) == _MAX_OWN_BITMAPS:
                self._bitmaps.popitem(last=False)
            self._bitmaps[key] = np.zeros(BITMAP_BYTES, dtype=np.uint8)
        return self._bitmaps[key]


def refuse_duplicates(devices: KnownDevices, slots: Slots) -> None:
    """Raise `DuplicateReading` for the first of these slots, if there are any."""
    if slots.size:
        (name,) = devices.names(slots[:1] >> INDEX_BITS)
        raise DuplicateReading(
            f"device {name!r} has a second reading for index {slots[0] & bitmaps.INDEX_MASK}, and "
            "a slot takes one; if readings are finer than the stream's interval, aggregate them "
            "first. Nothing of this call was recorded"
        )


# Recording readings one at a time looks at the same few bitmaps again and again.
_decompressed = lru_cache(maxsize=64)(zlib.decompress)


@lru_cache(maxsize=64, typed=True)
def _checked_bitmap(*row: Any) -> bytes:
    return _decompressed(schema.checked("spent", row)[-1])


def _writable(content: bytes) -> Bitmap:
    return np.frombuffer(bytearray(_decompressed(content)), dtype=np.uint8)
