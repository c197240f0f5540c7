"""What one fold leaves in memory for the next, so that a fleet's next slot reads no tile.

It serves only while the stream's revision is the one that the fold wrote. Any other change, by an
erasure, a repair, another replica or a failover, gives the stream another revision.
"""

import threading
from typing import NamedTuple

from hushwave_server.reports.rows import ReportRows
from hushwave_server.storage.catalog.streams import StoredStream
from hushwave_server.storage.formats.block_sums import Outline
from hushwave_server.storage.formats.patches import Patch

# Over all streams. With 512 lags, that is about 20,000 devices of `range`.
MOST_REMEMBERED_BYTES = 32 * 2**20
# What is not counted exactly: a stream's small arrays, and all that a leaf takes in an outline.
_BYTES_FOR_A_STREAM, _BYTES_FOR_A_LEAF = 8192, 100


class Neighbourhood(NamedTuple):
    """All of a stream's reports in one stretch, and in those within the longest lag of it."""

    stretch: int
    rows: ReportRows  # some may be empty


class Remembered(NamedTuple):
    revision: int
    outline: Outline
    patches: dict[int, Patch]
    neighbourhood: Neighbourhood

    @property
    def nbytes(self) -> int:
        parts: list[ReportRows | Patch] = [self.neighbourhood.rows, *self.patches.values()]
        outline = _BYTES_FOR_A_STREAM + _BYTES_FOR_A_LEAF * len(self.outline.directory.leaves)
        return outline + sum(part.keys.nbytes + part.codes.nbytes for part in parts)


class FoldMemory:
    """A fold takes out what is remembered and changes it, so one that fails leaves nothing."""

    def __init__(self) -> None:
        # By stream id, least recently used first.
        self._streams: dict[str, Remembered] = {}
        self._nbytes = 0
        self._guard = threading.RLock()

    def take(self, stream: StoredStream, revision: int) -> Remembered | None:
        remembered = self.forget(stream.id)
        return remembered if remembered and remembered.revision == revision else None

    def keep(self, stream: StoredStream, remembered: Remembered) -> None:
        if remembered.nbytes > MOST_REMEMBERED_BYTES:
            return
        with self._guard:
            # If this fold's lock was lost after its commit, another fold may have come between.
            self.forget(stream.id)
            self._streams[stream.id] = remembered
            self._nbytes += remembered.nbytes
            while self._nbytes > MOST_REMEMBERED_BYTES:
                self.forget(next(iter(self._streams)))

    def forget(self, stream_id: str) -> Remembered | None:
        with self._guard:
            if remembered := self._streams.pop(stream_id, None):
                self._nbytes -= remembered.nbytes
        return remembered
