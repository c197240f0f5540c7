"""A capacity that uploads or downloads share, and that a stalled client cannot keep from others."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from time import monotonic
from typing import Self


class Capacity:
    """So many units, such as bytes of bodies or running exports, for one process."""

    def __init__(self, units: int, stall_seconds: float) -> None:
        self.free = units
        self._stall_seconds = stall_seconds
        self.waiting_for_client: set[Transfer] = set()

    def reclaim_from_stalled(self) -> None:
        """Cut off stalled transfers, the longest stalled first, until nothing is overdrawn."""
        stalled_before = monotonic() - self._stall_seconds
        for transfer in sorted(self.waiting_for_client, key=lambda each: each.progress_at):
            if self.free >= 0 or transfer.progress_at > stalled_before:
                return
            transfer.cut_off()


class Transfer:
    """One request's share of a capacity, which it gives back when its `with` block ends."""

    def __init__(self, capacity: Capacity) -> None:
        self._capacity = capacity
        self._deadline: asyncio.Timeout | None = None
        self.units = 0
        self.progress_at = monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._release()

    def grow_to(self, units: int) -> bool:
        """Hold this many units, which counts as progress. If they are taken, hold none."""
        self.progress_at = monotonic()
        self._capacity.free -= units - self.units
        self.units = units
        if self._capacity.free < 0:
            self._capacity.reclaim_from_stalled()
        if self._capacity.free < 0:
            self._release()
        return self.units == units

    @asynccontextmanager
    async def waiting_for_client(self, seconds: float | None = None) -> AsyncIterator[None]:
        """Raises TimeoutError after `seconds`, or once stalled while another needs the room."""
        try:
            async with asyncio.timeout(seconds) as self._deadline:
                self._capacity.waiting_for_client.add(self)
                yield
        finally:
            self._capacity.waiting_for_client.discard(self)

    def cut_off(self) -> None:
        self._capacity.waiting_for_client.discard(self)
        self._release()
        if self._deadline is not None and not self._deadline.expired():
            self._deadline.reschedule(0)

    def _release(self) -> None:
        self._capacity.free += self.units
        self.units = 0
