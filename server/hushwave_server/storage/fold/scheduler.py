"""When to fold: lazily in the background, and at once when somebody asks."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress

from sqlalchemy import Connection

from hushwave_server.storage.catalog import streams
from hushwave_server.storage.catalog.devices import DeviceNumbers
from hushwave_server.storage.catalog.streams import StoredStream
from hushwave_server.storage.db.database import Database
from hushwave_server.storage.errors import Damaged, StreamLocked, Unavailable, UnknownStream
from hushwave_server.storage.fold.memory import FoldMemory
from hushwave_server.storage.fold.merge import fold
from hushwave_server.storage.ingest import inbox

logger = logging.getLogger(__name__)

# A fold costs much the same for few reports as for many, so the background thread pauses between
# rounds to let them gather. The pause, in seconds, grows with the last round's duration: a longer
# one leaves more of the processor to ingest, and more for a question to fold first.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 1.0, 10.0
_PAUSE_PER_SECOND_OF_WORK = 8
# A pause ends early once a stream's backlog reaches this many reports for each of its seconds.
_URGENT_REPORTS = 1_000_000
# Past this, an answer goes out with `pending` rather than keep the analyst waiting.
_CATCH_UP_SECONDS = 10.0
# To bound memory, only _LARGE_FOLDS folds of more than _LARGE_REPORTS reports run at once. Smaller
# folds never wait for them.
_LARGE_REPORTS = 100_000
_LARGE_FOLDS = 2


class FoldScheduler:
    """Folds every stream's inbox on a background thread, and one stream's on demand."""

    def __init__(self, database: Database, on_fold: Callable[[int, float], None]) -> None:
        self._numbers = DeviceNumbers(database)
        self._memory = FoldMemory()
        # Reports waiting, by stream key: the database's last count, plus this process's appends.
        self.backlogs: dict[int, int] = {}
        self._database = database
        self._on_fold = on_fold
        self._large_folds = threading.Semaphore(_LARGE_FOLDS)
        self._last_errors: dict[int | None, str] = {}
        self._wake = threading.Event()
        self._urgent_reports = float(_URGENT_REPORTS)
        self._is_closing = False
        self._thread = threading.Thread(target=self._run, name="hushwave-fold", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """What is still in the inbox is durable, and is folded at the next start."""
        self._is_closing = True
        self._wake.set()
        self._thread.join()

    def forget(self, stream: StoredStream) -> None:
        """Drop the stream's names and reports from memory."""
        self._numbers.forget(stream)
        self._memory.forget(stream.id)

    def note_appended(self, stream: int, reports: int) -> None:
        backlog = self.backlogs[stream] = self.backlogs.get(stream, 0) + reports
        if backlog >= self._urgent_reports:
            self._wake.set()

    def catch_up(self, stream: StoredStream) -> None:
        """Fold all that was acknowledged before now, unless that takes long or cannot be done."""
        deadline = time.monotonic() + _CATCH_UP_SECONDS
        with self._database.read() as connection:
            if not streams.read_progress(connection, stream).pending:
                return
        # With a full disk or a damaged tile, the analyst still gets what is already folded.
        with (
            suppress(Unavailable, Damaged),
            self._database.lock(stream.key, _CATCH_UP_SECONDS) as connection,
        ):
            self.drain(connection, stream, deadline)

    def drain(
        self, connection: Connection, stream: StoredStream, deadline: float = float("inf")
    ) -> None:
        """Fold what a locked stream's inbox has now, stopping even if more keeps arriving."""
        if self._fold_once(connection, stream).is_all:
            return
        remaining = streams.read_progress(connection, stream).pending
        while remaining >= 0 and time.monotonic() <= deadline:
            portion = self._fold_once(connection, stream)
            remaining -= portion.reports
            if portion.is_all:
                return

    def _fold_once(self, connection: Connection, stream: StoredStream) -> inbox.Portion:
        portion = inbox.oldest(connection, stream.key)
        if portion.ids:
            with self._large_folds if portion.reports > _LARGE_REPORTS else nullcontext():
                started = time.perf_counter()
                fold(self._database, connection, self._numbers, self._memory, stream, portion.ids)
                self._on_fold(portion.reports, time.perf_counter() - started)
            self.backlogs[stream.key] = max(self.backlogs.get(stream.key, 0) - portion.reports, 0)
        return portion

    def _run(self) -> None:
        while not self._is_closing:
            self._wake.clear()
            started = time.monotonic()
            with self._logging_errors(None):
                self._fold_all()
            pause = _PAUSE_PER_SECOND_OF_WORK * (time.monotonic() - started)
            pause = min(max(pause, _SHORTEST_PAUSE), _LONGEST_PAUSE)
            self._urgent_reports = min(pause * _URGENT_REPORTS, inbox.FOLD_REPORTS)
            if not self._is_closing:
                self._wake.wait(pause)

    def _fold_all(self) -> None:
        with self._database.read() as connection:
            self.backlogs = inbox.backlogs(connection)
        for key in list(self.backlogs):
            if not self._is_closing:
                with self._logging_errors(key):
                    self._fold_stream(key)

    def _fold_stream(self, key: int) -> None:
        with (
            suppress(StreamLocked, UnknownStream),
            self._database.lock(key, patience=0) as connection,
        ):
            stream = streams.find_by_key(connection, key)
            if stream is None:
                # In PostgreSQL an append can commit just after its stream was deleted.
                with self._database.write() as writer:
                    streams.drop_waiting(writer, key)
            elif not self._fold_once(connection, stream).is_all:
                self._wake.set()

    @contextmanager
    def _logging_errors(self, key: int | None) -> Iterator[None]:
        """Keep one stream's error from stopping the others, and log it once, not every round."""
        try:
            yield
        except Exception as error:
            if self._last_errors.get(key) != str(error):
                what = "streams" if key is None else f"the stream with key {key}"
                is_bug = not isinstance(error, Unavailable | Damaged)
                logger.error("cannot fold %s for now: %s", what, error, exc_info=is_bug)
            self._last_errors[key] = str(error)
        else:
            self._last_errors.pop(key, None)
