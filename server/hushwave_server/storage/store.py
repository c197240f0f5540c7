"""The store, as the rest of the server sees it."""

import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Self

from hushwave_server.storage import scan
from hushwave_server.storage.catalog import streams
from hushwave_server.storage.catalog.streams import StoredStream
from hushwave_server.storage.db.database import Database
from hushwave_server.storage.db.migrate import migrate
from hushwave_server.storage.errors import Backlogged, TooManyScans
from hushwave_server.storage.fold.scheduler import FoldScheduler
from hushwave_server.storage.ingest.group_commit import GroupCommit
from hushwave_server.storage.maintenance import erasure
from hushwave_server.storage.maintenance.verify import verify
from hushwave_server.storage.scan import ReportColumns, StoredReports
from hushwave_shared import Stream, StreamInfo, limits
from hushwave_shared.batch import Batch
from hushwave_shared.queries import EVERYTHING, Selection

# How long a scan waits for its turn. Most are short, and one dashboard may start several at once.
_SCAN_PATIENCE_SECONDS = 2.0


class Store:
    """A database of streams, with the threads that commit and fold its reports.

    Every method but `append` blocks, and may be called from any thread.

        with Store("sqlite:///hushwave.db") as store:
            with store.reports(store.stream("homes")) as reports:
                print(reports.sums.reports)
    """

    def __init__(self, url: str) -> None:
        # Called after each fold, with its number of reports and its duration in seconds.
        self.on_fold: Callable[[int, float], None] = lambda reports, seconds: None
        self._scans = threading.Semaphore(limits.MAX_CONCURRENT_SCANS)
        with ExitStack() as resources:
            self.database = Database(url)
            resources.callback(self.database.close)
            migrate(self.database)
            self._scheduler = FoldScheduler(self.database, lambda *fold: self.on_fold(*fold))
            resources.callback(self._scheduler.close)
            self._commits = GroupCommit(self.database, self._scheduler.note_appended)
            resources.callback(self._commits.close)
            self._resources = resources.pop_all()

    def close(self) -> None:
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def create_stream(self, stream: Stream) -> StreamInfo:
        with self.database.write() as writer:
            return streams.create(writer, stream)

    def stream(self, name: str) -> StoredStream:
        with self.database.read() as connection:
            return streams.find(connection, name)

    def list_streams(self) -> list[StreamInfo]:
        """All streams, by name. Nothing is folded first: `pending` counts what still waits."""
        with self.database.read() as connection:
            return [streams.describe(row) for row in streams.read_rows(connection)]

    def describe(self, stream: StoredStream) -> StreamInfo:
        """The stream's parameters and counts, after folding what waits."""
        self._scheduler.catch_up(stream)
        with self.database.read() as connection:
            return streams.describe(streams.read_row(connection, stream))

    def delete_stream(self, name: str) -> None:
        stream = self.stream(name)
        with self.database.lock(stream.key), self.database.write() as writer:
            streams.remove(writer, stream.key)
        self._scheduler.device_numbers.forget(stream)

    async def append(self, stream: StoredStream, batch: Batch) -> None:
        """Return once the batch is durable."""
        if self._scheduler.backlogs.get(stream.key, 0) >= limits.MAX_BACKLOG_REPORTS:
            raise Backlogged(
                "the stream has too many reports waiting; send the batch again shortly"
            )
        if batch.reports:
            await self._commits.submit(stream, batch)

    def backlog(self) -> int:
        """The reports waiting in all streams, as of some seconds ago."""
        return sum(self._scheduler.backlogs.copy().values())

    def version(self, stream: StoredStream) -> str:
        """Changes whenever an answer about the stream could."""
        with self.database.read() as connection:
            return streams.version(stream, streams.read_progress(connection, stream))

    @contextmanager
    def reports(
        self, stream: StoredStream, selection: Selection = EVERYTHING
    ) -> Iterator[StoredReports]:
        """Fold what waits, then give one snapshot of the selected reports."""
        self._scheduler.catch_up(stream)
        with ExitStack() as resources:

            @cache
            def wait_for_turn_to_scan() -> None:
                if not self._scans.acquire(timeout=_SCAN_PATIENCE_SECONDS):
                    raise TooManyScans(
                        f"{limits.MAX_CONCURRENT_SCANS} scans are running; ask again shortly"
                    )
                resources.callback(self._scans.release)

            connection = resources.enter_context(self.database.read())
            yield StoredReports(connection, stream, selection, wait_for_turn_to_scan)

    def export(
        self, stream: StoredStream, selection: Selection = EVERYTHING
    ) -> Generator[ReportColumns, None, None]:
        """Fold all that waits, however long it takes: a file cannot say that some is `pending`."""
        with self.database.lock(stream.key) as connection:
            self._scheduler.drain(connection, stream)
        return scan.export(self.database.read, stream, selection)

    def erase_device(self, stream: StoredStream, name: str) -> int:
        """Erase the device's reports, name and tokens, and drop whatever it sends later."""
        with self.database.lock(stream.key) as connection:
            self._scheduler.drain(connection, stream)
            erasure.refuse_device(self.database, stream, name)
            erased = erasure.erase(self.database, connection, stream, Selection(device=name))
        self._scheduler.device_numbers.forget(stream)
        return erased

    def erase_before(self, stream: StoredStream, index: int) -> int:
        """Erase the reports before `index`, and drop those that come later."""
        index = min(index, EVERYTHING.stop)
        with self.database.lock(stream.key) as connection:
            self._scheduler.drain(connection, stream)
            erasure.refuse_before(self.database, stream, index)
            return erasure.erase(self.database, connection, stream, Selection(stop=index))

    def verify(self, stream: StoredStream, repair: bool = False) -> list[str]:
        """Describe how the stream differs from what its tiles give. Only a repair locks it."""
        self._scheduler.catch_up(stream)
        with self.database.lock(stream.key) if repair else self.database.read() as connection:
            return verify(self.database, connection, stream, repair)
