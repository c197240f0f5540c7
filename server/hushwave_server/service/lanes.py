"""Where answers wait for their turn to be computed, holding no thread and no connection."""

from collections.abc import Callable
from typing import TypeVar
from weakref import WeakValueDictionary

from anyio import CapacityLimiter, to_thread

from hushwave_server.storage import TooManyScans
from hushwave_shared import limits

Value = TypeVar("Value")

_THREADS_PER_LANE = 2


class Lanes:
    """Each stream has a lane for its selections, and one for the whole of it.

    So a crowd of slow questions cannot starve another lane, and leaves the interpreter some time
    for ingest.
    """

    def __init__(self) -> None:
        self._limiters: WeakValueDictionary[object, CapacityLimiter] = WeakValueDictionary()

    async def run(self, stream_id: str, is_whole: bool, work: Callable[[], Value]) -> Value:
        """Run `work` in its turn. If the lane is full, raise TooManyScans at once."""
        lane = self._limiter((stream_id, is_whole), _THREADS_PER_LANE)
        if lane.statistics().tasks_waiting >= limits.MAX_WAITING_QUESTIONS:
            raise TooManyScans("too many questions about this stream wait; ask again shortly")
        # anyio's threads, not asyncio's few: lookups use those, and must not wait for a scan.
        if is_whole:
            return await to_thread.run_sync(work, limiter=lane)
        # Selections also queue for the store's scans here, since the store would soon refuse them.
        async with lane:
            scans = self._limiter("scans", limits.MAX_CONCURRENT_SCANS)
            return await to_thread.run_sync(work, limiter=scans)

    def _limiter(self, key: object, threads: int) -> CapacityLimiter:
        return self._limiters.setdefault(key, CapacityLimiter(threads))
