"""Which slots are spent, and how many of them each device has."""

import zlib
from collections import OrderedDict
from functools import lru_cache
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from hushwave_client.reporter import pages
from hushwave_client.reporter.pages import INDEX_BITS, PAGE_BYTES, Page, Slots
from hushwave_client.reporter.state import State, transaction
from hushwave_shared import limits
from hushwave_shared.arrays import run_slices
from hushwave_shared.errors import LimitExceeded
from hushwave_shared.names import check_device_names

_TALLY_TYPE = np.dtype("<i8")
_TALLIES_PER_PAGE = PAGE_BYTES // _TALLY_TYPE.itemsize
# 32 MB: a thousand steps of 200,000 devices, or 16 million slots of one.
_OWN_PAGES = 4096


class Devices:
    """Dense numbers for device names, the same in every stream of a state."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._names: list[str] = []
        self._numbers: dict[str, int] = {}
        self._latest: tuple[list[str], Slots] = ([], np.empty(0, dtype=np.int64))

    def number(self, name: str) -> int:
        known = self._numbers.get(name)
        return int(self.numbers([name])[0]) if known is None else known

    def numbers(self, names: list[str]) -> Slots:
        """Number the names, new ones too. Call it outside a transaction."""
        # A simulator names the same fleet at every step, and comparing is quicker than looking up.
        latest_names, numbers = self._latest
        if names == latest_names:
            return numbers
        numbers = np.fromiter(map(self._numbers.get, names, repeat(-1)), np.int64, len(names))
        if not (numbers < 0).any():
            self._latest = (names, numbers)
            return numbers
        distinct = list(dict.fromkeys(names))
        check_device_names("\n".join(distinct), len(distinct))
        self._add(distinct)
        # Only what is committed may be remembered.
        self._state.transact(self._catch_up)
        return self.numbers(names)

    def find(self, name: str) -> int | None:
        """Inside a transaction, the number of a device if it has one."""
        self._catch_up()
        return self._numbers.get(name)

    def names(self, numbers: Slots) -> list[str]:
        """Inside a transaction, the names of devices that any process has numbered."""
        self._catch_up()
        return list(map(self._names.__getitem__, numbers.tolist()))

    @transaction
    def _add(self, names: list[str]) -> None:
        self._catch_up()
        new = [name for name in names if name not in self._numbers]
        if len(self._names) + len(new) > limits.MAX_STATE_DEVICES:
            raise LimitExceeded(
                "device",
                f"one state holds at most {limits.MAX_STATE_DEVICES} devices; "
                "give each part of the fleet a state of its own",
            )
        self._state.database.executemany(
            "INSERT INTO devices VALUES (?, ?)", enumerate(new, len(self._names))
        )

    def _catch_up(self) -> None:
        for number, name in self._state.database.execute(
            "SELECT number, name FROM devices WHERE number >= ? ORDER BY number",
            (len(self._names),),
        ):
            self._numbers[name] = number
            self._names.append(name)


class Ledger:
    """One stream's spent slots. Use it inside a transaction."""

    def __init__(self, state: State, stream: int) -> None:
        self._state = state
        self._stream = stream

    def is_spent(self, slot: int) -> bool:
        """The one question that also looks at reports still loose in the outbox."""
        name, bit = pages.locate(slot)
        is_loose, content = self._state.database.execute(
            "SELECT (SELECT 1 FROM loose WHERE stream = ?1 AND slot = ?2),"
            " (SELECT content FROM spent WHERE stream = ?1 AND page = ?3)",
            (self._stream, slot, name),
        ).fetchone()
        return bool(is_loose or (content and _inflated(content)[bit >> 3] >> (bit & 7) & 1))

    def spend(self, slots: Slots) -> NDArray[np.bool_]:
        """Mark sorted, distinct slots as spent, and say which of them were not yet."""
        fresh = np.empty(slots.size, dtype=np.bool_)
        for share in pages.shares(slots):
            page = self._load("spent", share.page)
            fresh[share.members] = was_free = ~share.read(page)
            if was_free.any():
                share.mark(page)
                self._save("spent", share.page, page)
        numbers = slots[fresh] >> INDEX_BITS
        for part in run_slices(numbers // _TALLIES_PER_PAGE):
            name = int(numbers[part.start]) // _TALLIES_PER_PAGE
            page = self._load("tallies", name)
            tallies = page.view(_TALLY_TYPE)
            tallies += np.bincount(numbers[part] % _TALLIES_PER_PAGE, minlength=tallies.size)
            self._save("tallies", name, page)
        return fresh

    def tallies(self, numbers: Slots) -> NDArray[np.int64]:
        """How many slots each of those devices has spent."""
        tallies = np.empty_like(numbers)
        for part in run_slices(numbers // _TALLIES_PER_PAGE):
            page = self._load("tallies", int(numbers[part.start]) // _TALLIES_PER_PAGE)
            tallies[part] = page.view(_TALLY_TYPE)[numbers[part] % _TALLIES_PER_PAGE]
        return tallies

    def spent_between(self, numbers: Slots, first: int, last: int) -> Slots:
        """The sorted slots that devices of one block have spent, from one index to another."""
        first, last = max(first, 0), min(last, limits.MAX_INDEX)
        if first > last:
            return numbers[:0]
        device = int(numbers[0]) << INDEX_BITS
        rows = self._state.database.execute(
            "SELECT page, content FROM spent WHERE stream = ? AND page BETWEEN ? AND ?",
            (self._stream, pages.locate(device | first)[0], pages.locate(device | last)[0]),
        )
        found = [pages.slots_in(name, _page_of(content), numbers) for name, content in rows]
        slots = np.concatenate([numbers[:0], *found])
        indices = slots & pages.INDEX_MASK
        return np.sort(slots[(first <= indices) & (indices <= last)])

    def _load(self, table: str, name: int) -> Page:
        row = self._state.database.execute(
            f"SELECT content FROM {table} WHERE stream = ? AND page = ?", (self._stream, name)
        ).fetchone()
        return _page_of(row[0]) if row else np.zeros(PAGE_BYTES, dtype=np.uint8)

    def _save(self, table: str, name: int, page: Page) -> None:
        self._state.database.execute(
            f"REPLACE INTO {table} VALUES (?, ?, ?)",
            (self._stream, name, zlib.compress(page.data, level=1)),
        )


class OwnSlots:
    """The slots that one reporter has lately recorded. Use it inside a transaction.

    It tells a mistake (two readings for one slot) from a replay of an earlier run. Privacy does
    not rest on it, so it may forget its oldest pages.
    """

    def __init__(self) -> None:
        self._pages: OrderedDict[int, Page] = OrderedDict()

    def add_one(self, slot: int) -> None:
        name, bit = pages.locate(slot)
        self._page(name).data[bit >> 3] |= 1 << (bit & 7)

    def add(self, slots: Slots) -> None:
        for share in pages.shares(slots):
            share.mark(self._page(share.page))

    def among(self, slots: Slots) -> Slots:
        """Those of `slots` that are in the set."""
        found = np.zeros(slots.size, dtype=np.bool_)
        for share in pages.shares(slots):
            if share.page in self._pages:
                found[share.members] = share.read(self._pages[share.page])
        return slots[found]

    def _page(self, name: int) -> Page:
        if name not in self._pages:
            if len(self._pages) == _OWN_PAGES:
                self._pages.popitem(last=False)
            self._pages[name] = np.zeros(PAGE_BYTES, dtype=np.uint8)
        return self._pages[name]


_inflated = lru_cache(maxsize=64)(zlib.decompress)


def _page_of(content: bytes) -> Page:
    return np.frombuffer(bytearray(_inflated(content)), dtype=np.uint8)
