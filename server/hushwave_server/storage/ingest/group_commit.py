"""Requests that arrive together share one durable commit."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from hushwave_server.storage.catalog.streams import StoredStream
from hushwave_server.storage.db.database import Database
from hushwave_server.storage.errors import UnknownStream
from hushwave_server.storage.ingest import inbox
from hushwave_shared.batch import Batch

# The most that waiting for further requests adds to a request's latency.
_LONGEST_GATHERING_SECONDS = 0.005
# The event loop takes a turn each to write the last group's replies, to read its senders' next
# requests and to run them. With one to spare, this many turns without a new batch mean that none is
# on its way. With fewer, busy senders stay split into two groups, which take twice the commits.
_TURNS_TO_ARRIVE = 4


class _Waiting(NamedTuple):
    stream: StoredStream
    batches: list[Batch]
    requests: list[asyncio.Future[None]]


class GroupCommit:
    """While one group is written the next one gathers, so nobody waits on a timer."""

    def __init__(self, database: Database, on_commit: Callable[[int, int], None]) -> None:
        self._database = database
        self._on_commit = on_commit
        self._thread = ThreadPoolExecutor(1, "hushwave-commit")
        self._waiting: dict[str, _Waiting] = {}
        self._submitted = 0
        self._task: asyncio.Task[None] | None = None

    def close(self) -> None:
        self._thread.shutdown()

    def submit(self, stream: StoredStream, batch: Batch) -> asyncio.Future[None]:
        """Queue a batch. The future is done once it is durable, or fails with the reason."""
        loop = asyncio.get_running_loop()
        waiting = self._waiting.get(stream.id)
        if waiting is None:
            waiting = self._waiting[stream.id] = _Waiting(stream, [], [])
        request = loop.create_future()
        self._submitted += 1
        waiting.batches.append(batch)
        waiting.requests.append(request)
        if self._task is None or self._task.done():
            self._task = loop.create_task(self._commit_groups())
        return request

    async def _commit_groups(self) -> None:
        loop = asyncio.get_running_loop()
        while self._waiting:
            await self._gather()
            group, self._waiting = list(self._waiting.values()), {}
            try:
                outcomes = await loop.run_in_executor(self._thread, self._commit, group)
            except Exception as error:
                outcomes = [error] * len(group)
            for waiting, failure in zip(group, outcomes, strict=True):
                for request in waiting.requests:
                    if request.cancelled():
                        continue
                    if failure is None:
                        request.set_result(None)
                    else:
                        request.set_exception(failure)

    async def _gather(self) -> None:
        """Wait while requests keep coming, since the commit thread would compete for the GIL."""
        deadline, idle_turns = time.monotonic() + _LONGEST_GATHERING_SECONDS, 0
        while idle_turns < _TURNS_TO_ARRIVE and time.monotonic() < deadline:
            seen = self._submitted
            await asyncio.sleep(0)
            idle_turns = idle_turns + 1 if self._submitted == seen else 0

    def _commit(self, group: list[_Waiting]) -> list[Exception | None]:
        with self._database.write() as connection:
            stored = [inbox.append(connection, each.stream, each.batches) for each in group]
        outcomes: list[Exception | None] = []
        for (stream, batches, _), exists in zip(group, stored, strict=True):
            self._on_commit(stream.key, sum(batch.reports for batch in batches))
            outcomes.append(None if exists else UnknownStream(stream.parameters.name))
        return outcomes
