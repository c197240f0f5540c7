"""Small database reads, shared between the requests that want them at the same moment."""

import asyncio
from collections.abc import Callable, Mapping
from time import monotonic
from typing import Generic, TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")

# Also how long a revoked token may still work on another replica.
REMEMBERED_SECONDS = 2.0
# Remember at most about this many keys, so that memory stays flat on a large fleet.
_MAX_REMEMBERED = 50_000

# Reads many keys at once, and gives each its value or the error to raise for it.
ReadMany = Callable[[list[Key]], Mapping[Key, Value | Exception]]


class Lookup(Generic[Key, Value]):
    """Batches concurrent reads of the database, and remembers their values for a short while.

    One read runs at a time, in a thread. The keys asked for meanwhile go into the next read
    together, so many devices with a token each cost one query, and not one each.
    """

    def __init__(self, read_many: ReadMany[Key, Value]) -> None:
        self._read_many = read_many
        self._waiting: dict[Key, list[asyncio.Future[Value]]] = {}
        self._reader: asyncio.Task[None] | None = None
        self._remembered: dict[Key, Value] = {}
        self._forget_at = 0.0

    async def recent(self, key: Key) -> Value:
        """A value whose read began at most REMEMBERED_SECONDS ago. Errors are not remembered."""
        value = self._remembered.get(key) if monotonic() < self._forget_at else None
        return await self.fresh(key) if value is None else value

    def fresh(self, key: Key) -> asyncio.Future[Value]:
        """A value whose read begins after this call."""
        future: asyncio.Future[Value] = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(key, []).append(future)
        if self._reader is None:
            self._reader = asyncio.create_task(self._read_while_asked())
        return future

    def forget(self) -> None:
        """Drop all remembered values, and those of a read under way. Safe from any thread."""
        self._forget_at = 0.0

    async def _read_while_asked(self) -> None:
        while self._waiting:
            waiting, self._waiting = self._waiting, {}
            if monotonic() >= self._forget_at or len(self._remembered) >= _MAX_REMEMBERED:
                self._remembered = {}
                self._forget_at = monotonic() + REMEMBERED_SECONDS
            try:
                outcomes = await asyncio.to_thread(self._read_many, list(waiting))
            except Exception as error:
                outcomes = dict.fromkeys(waiting, error)
            for key, futures in waiting.items():
                self._settle(key, outcomes[key], [each for each in futures if not each.done()])
        self._reader = None

    def _settle(
        self, key: Key, outcome: Value | Exception, futures: list[asyncio.Future[Value]]
    ) -> None:
        if isinstance(outcome, Exception):
            self._remembered.pop(key, None)
            for future in futures:
                future.set_exception(outcome)
        else:
            self._remembered[key] = outcome
            for future in futures:
                future.set_result(outcome)


def one_by_one(read: Callable[[Key], Value]) -> ReadMany[Key, Value]:
    """Make a ReadMany from a function of one key. A missing or damaged key fails alone."""

    def outcome(key: Key) -> Value | Exception:
        try:
            return read(key)
        except Exception as error:
            return error

    return lambda keys: {key: outcome(key) for key in keys}
