"""Keeps large segments' stored sums up to date, on a background thread that mostly rests."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from sqlalchemy import exists, select

from hushwave_server.reports.blocks import NO_BLOCKS, Blocks
from hushwave_server.reports.summaries import summary_for
from hushwave_server.storage.catalog import streams
from hushwave_server.storage.catalog.streams import StoredStream
from hushwave_server.storage.db import schema
from hushwave_server.storage.db.database import Database
from hushwave_server.storage.errors import Damaged, Unavailable, UnknownStream
from hushwave_server.storage.formats.block_sums import read_outline
from hushwave_server.storage.maintenance import segment_plan, segment_writer

logger = logging.getLogger(__name__)

# Between rounds. A block is summed only when no report has come for it from one round to the next.
_PAUSE_SECONDS = 5.0
# Ingest and questions come first.
_REST_PER_SECOND_OF_WORK = 3


class SegmentScheduler:
    """`has_room` says whether the disk can spare space for what is only a saving of time."""

    def __init__(self, database: Database, has_room: Callable[[], bool]) -> None:
        self._database, self._has_room = database, has_room
        # By stream id: its leaves in the last round, and its state when it last lacked nothing.
        self._leaves: dict[str, Blocks] = {}
        self._finished: dict[str, object] = {}
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="hushwave-segments", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._closing.wait(_PAUSE_SECONDS):
            # Folds log these already.
            with suppress(Unavailable, Damaged):
                self._round()

    def _round(self) -> None:
        large = select(schema.streams.c.key).where(
            schema.streams.c.reports >= segment_plan.FEWEST_STREAM_REPORTS
        )
        with self._database.read() as connection:
            found = [
                streams.find_by_key(connection, key) for key in connection.scalars(large).all()
            ]
        working = {stream.id: self._steps(stream) for stream in found if stream}
        self._leaves = {key: self._leaves[key] for key in self._leaves.keys() & working}
        self._finished = {key: self._finished[key] for key in self._finished.keys() & working}
        # Streams take turns, so that a very large one keeps no other waiting.
        while working:
            for key, steps in list(working.items()):
                started = time.monotonic()
                if not (self._has_room() and next(steps, False)):
                    del working[key]
                if self._closing.wait(_REST_PER_SECOND_OF_WORK * (time.monotonic() - started)):
                    return

    def _steps(self, stream: StoredStream) -> Iterator[bool]:
        try:
            yield from self._store_segments(stream)
        except (Unavailable, Damaged, UnknownStream):
            pass  # Folds and questions report these.
        except Exception:
            logger.exception("cannot sum the segments of stream %r", stream.parameters.name)

    def _store_segments(self, stream: StoredStream) -> Iterator[bool]:
        database, max_lag = self._database, summary_for(stream.parameters).max_lag
        with database.read() as connection:
            row = streams.read_row(connection, stream)
            leaves = read_outline(connection, stream.key, row.reports).directory.leaves
            is_stored, is_labelled = (
                connection.scalar(select(exists().where(table.c.stream == stream.key)))
                for table in (schema.segment_sums, schema.labels)
            )
        earlier, self._leaves[stream.id] = self._leaves.get(stream.id, NO_BLOCKS), leaves
        blocks = segment_plan.complete_blocks(leaves, max_lag)
        counts = earlier.count_overlapping(blocks.starts, blocks.stops)
        state = row.device_mark, is_stored, blocks[blocks.counts == counts].counts.tobytes()
        if not (is_stored or is_labelled) or self._finished.get(stream.id) == state:
            return
        with database.read_at_length() as connection:
            segments = segment_plan.largest_segments(connection, stream.key, row.devices)
        with database.lock(stream.key):
            segment_writer.delete_others(database, stream, segments)
        for segment in segments:
            yield True
            while segment_writer.store_some(database, stream, segment, earlier):
                yield True
        self._finished[stream.id] = state
