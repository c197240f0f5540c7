"""Answers already computed, kept for as long as the stream's version stands."""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from itertools import count
from typing import NamedTuple
from weakref import WeakValueDictionary

# Trades a process's memory against computing again the questions that are seldom asked.
_CAPACITY_BYTES = 64 * 2**20
# An allowance for the Python objects of an entry, so that tiny answers also fill the cache.
_ENTRY_OVERHEAD_BYTES = 512


class TaggedAnswer(NamedTuple):
    """An answer as it is sent, with the tag of the reports that it was computed from."""

    etag: str
    body: bytes


class _CacheEntry(NamedTuple):
    answer: TaggedAnswer
    begun_at: int
    size_bytes: int


class AnswerCache:
    """Holds the latest answer to each question, and drops the least recently asked."""

    def __init__(self, capacity_bytes: int = _CAPACITY_BYTES) -> None:
        self._free_bytes = capacity_bytes
        self._entries: OrderedDict[bytes, _CacheEntry] = OrderedDict()
        self._locks: WeakValueDictionary[bytes, asyncio.Lock] = WeakValueDictionary()
        # A counter is clock enough: only the order of asking and computing matters.
        self._clock = count()

    async def get(
        self, key: bytes, etag: str, compute: Callable[[], Awaitable[TaggedAnswer]]
    ) -> TaggedAnswer:
        """The answer tagged `etag`, or else one whose computation began after this call.

        Only one computation runs for a key at a time. So however fast reports come and however
        many callers ask, each waits for at most two: the one under way, and the next.
        """
        asked_at = next(self._clock)
        if answer := self._find(key, etag, asked_at):
            return answer
        async with self._locks.setdefault(key, asyncio.Lock()):
            if answer := self._find(key, etag, asked_at):
                return answer
            begun_at = next(self._clock)
            answer = await compute()
            size_bytes = len(key) + len(answer.body) + _ENTRY_OVERHEAD_BYTES
            self._keep(key, _CacheEntry(answer, begun_at, size_bytes))
            return answer

    def _find(self, key: bytes, etag: str, asked_at: int) -> TaggedAnswer | None:
        entry = self._entries.get(key)
        if entry is None or (entry.answer.etag != etag and entry.begun_at < asked_at):
            return None
        self._entries.move_to_end(key)
        return entry.answer

    def _keep(self, key: bytes, entry: _CacheEntry) -> None:
        if replaced := self._entries.pop(key, None):
            self._free_bytes += replaced.size_bytes
        self._entries[key] = entry
        self._free_bytes -= entry.size_bytes
        while self._free_bytes < 0:
            _, least_recent = self._entries.popitem(last=False)
            self._free_bytes += least_recent.size_bytes
