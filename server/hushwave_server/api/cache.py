"""Answers already computed, kept for as long as the stream's version stands."""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from itertools import count
from typing import NamedTuple
from weakref import WeakValueDictionary

_MOST_BYTES = 64 * 2**20
_BOOKKEEPING_BYTES = 512


class Answer(NamedTuple):
    etag: str
    body: bytes


class _Entry(NamedTuple):
    answer: Answer
    begun: int
    size: int


class AnswerCache:
    """Holds the latest answer to each question, and drops the least recently asked."""

    def __init__(self, most_bytes: int = _MOST_BYTES) -> None:
        self._free_bytes = most_bytes
        self._entries: OrderedDict[bytes, _Entry] = OrderedDict()
        self._turns: WeakValueDictionary[bytes, asyncio.Lock] = WeakValueDictionary()
        self._clock = count()

    async def get(
        self, question: bytes, etag: str, compute: Callable[[], Awaitable[Answer]]
    ) -> Answer:
        """The answer tagged `etag`, or else one whose computation began after this call.

        A question is computed once at a time, so however fast reports come and however many ask,
        each waits for at most two computations.
        """
        asked = next(self._clock)
        if answer := self._find(question, etag, asked):
            return answer
        async with self._turns.setdefault(question, asyncio.Lock()):
            if answer := self._find(question, etag, asked):
                return answer
            begun = next(self._clock)
            answer = await compute()
            size = len(question) + len(answer.body) + _BOOKKEEPING_BYTES
            self._keep(question, _Entry(answer, begun, size))
            return answer

    def _find(self, question: bytes, etag: str, asked: int) -> Answer | None:
        entry = self._entries.get(question)
        if entry is None or (entry.answer.etag != etag and entry.begun < asked):
            return None
        self._entries.move_to_end(question)
        return entry.answer

    def _keep(self, question: bytes, entry: _Entry) -> None:
        if replaced := self._entries.pop(question, None):
            self._free_bytes += replaced.size
        self._entries[question] = entry
        self._free_bytes -= entry.size
        while self._free_bytes < 0:
            self._free_bytes += self._entries.popitem(last=False)[1].size
