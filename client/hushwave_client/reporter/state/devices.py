"""Device names as small integers, so that a device and an index fit one 64-bit slot."""

from functools import lru_cache
from itertools import count, repeat

import numpy as np

from hushwave_client.reporter.state.bitmaps import Slots
from hushwave_client.reporter.state.database import State, transaction
from hushwave_client.reporter.state.schema import Damaged
from hushwave_shared import limits
from hushwave_shared.errors import LimitExceeded
from hushwave_shared.names import check_device_names


class KnownDevices:
    """Numbers from 0 for device names, the same in every stream of a state."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._names: list[str] = []
        self._numbers: dict[str, int] = {}
        self._latest: tuple[list[str], Slots] = ([], np.empty(0, dtype=np.int64))
        # A number never changes its name, and a large fleet's step asks for the same few runs.
        self._joined = lru_cache(maxsize=64)(self._join)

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
        # Load them in a second transaction: had the first rolled back, a cached number could later
        # be given to another device.
        self._state.transact(self._load_new_names)
        return self.numbers(names)

    def find(self, name: str) -> int | None:
        """Inside a transaction, the number of a device if it has one."""
        self._load_new_names()
        return self._numbers.get(name)

    def names(self, numbers: Slots) -> list[str]:
        """Inside a transaction, the names of devices that any process has numbered."""
        self._load_new_names()
        if numbers.size > 1 and (np.diff(numbers) == 1).all():  # a fleet's step, in its usual order
            return self._names[numbers[0] : numbers[-1] + 1]
        return list(map(self._names.__getitem__, numbers.tolist()))

    def names_from(self, name: str, count: int) -> bytes:
        """Inside a transaction, the joined names of `count` devices that are numbered in a row.

        Empty if there are not that many from `name` on.
        """
        first = self.find(name)
        is_known = first is not None and first + count <= len(self._names)
        return self._joined(first, count) if is_known else b""

    def _join(self, first: int, count: int) -> bytes:
        return "\n".join(self._names[first : first + count]).encode()

    @transaction
    def _add(self, names: list[str]) -> None:
        self._load_new_names()
        new = [name for name in names if name not in self._numbers]
        if len(self._names) + len(new) > limits.MAX_STATE_DEVICES:
            raise LimitExceeded(
                "device",
                f"one state holds at most {limits.MAX_STATE_DEVICES} devices; "
                "give each part of the fleet a state of its own",
            )
        if new:
            self._state.put("devices", len(self._names), "\n".join(new))

    def _load_new_names(self) -> None:
        for first, lines in self._state.rows("devices", "first >= ? ORDER BY 1", len(self._names)):
            if first != len(self._names):
                raise Damaged("a row of its table 'devices' is lost")
            names = lines.split("\n")
            self._numbers.update(zip(names, count(first)))
            self._names += names
