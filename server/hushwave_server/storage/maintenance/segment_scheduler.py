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
from hushwave_server.storage.formats.segment_sums import segment_key
from hushwave_server.storage.maintenance import segment_plan, segment_writer

logger = logging.getLogger(__name__)

# Between rounds. A block is summed only when no report has come for it from one round to the next.
_PAUSE_SECONDS = 5.0
# A round breaks off after this long, so that the next can take up streams that have new work.
_LONGEST_ROUND_SECONDS = 20.0
# Ingest and questions come first.
_REST_PER_SECOND_OF_WORK = 3


class SegmentScheduler:
    """`has_room` says whether the disk can spare space for what is only a saving of time."""

    def __init__(self, database: Database, has_room: Callable[[], bool]) -> None:
        self._database, self._has_room = database, has_room
        # By stream id: the steps that remain of its pass over its segments, its leaves when it was
        # last looked at, and its state at the start of its last pass.
        self._passes: dict[str, Iterator[bool]] = {}
        self._leaves: dict[str, Blocks] = {}
        self._states: dict[str, object] = {}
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
                self._start_passes()
            self._take_steps()

    def _start_passes(self) -> None:
        large = select(schema.streams.c.key).where(
            schema.streams.c.reports >= segment_plan.FEWEST_STREAM_REPORTS
        )
        with self._database.read() as connection:
            found = [
                streams.find_by_key(connection, key) for key in connection.scalars(large).all()
            ]
        self._passes = {
            stream.id: self._passes.get(stream.id) or self._pass(stream)
            for stream in found
            if stream
        }
        self._leaves = {key: self._leaves[key] for key in self._leaves.keys() & self._passes}
        self._states = {key: self._states[key] for key in self._states.keys() & self._passes}

    def _take_steps(self) -> None:
        """Streams take turns, so that a very large one keeps no other waiting."""
        deadline = time.monotonic() + _LONGEST_ROUND_SECONDS
        while self._passes and self._has_room():
            for key, steps in list(self._passes.items()):
                started = time.monotonic()
                if not next(steps, False):
                    del self._passes[key]
                if self._closing.wait(_REST_PER_SECOND_OF_WORK * (time.monotonic() - started)):
                    return
            if time.monotonic() > deadline:
                return

    def _pass(self, stream: StoredStream) -> Iterator[bool]:
        """Yields after each step. Only a failure that may go away by itself is tried again."""
        try:
            earlier_leaves = self._leaves.get(stream.id, NO_BLOCKS)
            if self._has_new_work(stream, earlier_leaves):
                yield from self._update_segments(stream, earlier_leaves)
        except (Unavailable, UnknownStream):
            self._states.pop(stream.id, None)
        except Damaged:
            pass  # Folds and questions report it.
        except Exception:
            logger.exception("cannot sum the segments of stream %r", stream.parameters.name)

    def _has_new_work(self, stream: StoredStream, earlier_leaves: Blocks) -> bool:
        """Whether its devices, labels or quiet blocks have changed since its last pass began."""
        with self._database.read() as connection:
            is_stored, is_labelled = (
                connection.scalar(select(exists().where(table.c.stream == stream.key)))
                for table in (schema.segment_sums, schema.labels)
            )
            if not (is_stored or is_labelled):
                return False
            row = streams.read_row(connection, stream)
            leaves = read_outline(connection, stream.key, row.reports).directory.leaves
        blocks = segment_plan.complete_blocks(leaves, summary_for(stream.parameters).max_lag)
        is_quiet = blocks.counts == earlier_leaves.count_overlapping(blocks.starts, blocks.stops)
        state = row.device_mark, is_stored, blocks.counts[is_quiet].tobytes()
        is_new = state != self._states.get(stream.id)
        self._leaves[stream.id], self._states[stream.id] = leaves, state
        return is_new

    def _update_segments(self, stream: StoredStream, earlier_leaves: Blocks) -> Iterator[bool]:
        database = self._database
        with database.read_at_length() as connection:
            fleet = streams.read_row(connection, stream).devices
            segments = segment_plan.largest_segments(connection, stream.key, fleet)
            stored = segment_writer.stored_segments(connection, stream)
        for unwanted in stored - set(map(segment_key, segments)):
            yield True
            segment_writer.delete_segment(database, stream, unwanted)
        for segment in segments:
            yield True
            # Other segments may not need the damaged row. Questions report it.
            with suppress(Damaged):
                while segment_writer.store_some(database, stream, segment, earlier_leaves):
                    yield True
