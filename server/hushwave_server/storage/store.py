"""The store, as the rest of the server sees it."""

from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from typing import Self

from hushwave_server.storage.catalog import streams
from hushwave_server.storage.catalog.streams import StoredStream
from hushwave_server.storage.db.database import Database
from hushwave_server.storage.db.turns import Turns
from hushwave_server.storage.errors import Backlogged, Damaged, DiskFull, Unavailable
from hushwave_server.storage.fold.scheduler import FoldScheduler
from hushwave_server.storage.ingest.group_commit import GroupCommit
from hushwave_server.storage.maintenance import deletion, erasure, labelling
from hushwave_server.storage.maintenance.export import export
from hushwave_server.storage.maintenance.readiness import Readiness
from hushwave_server.storage.maintenance.room import Room
from hushwave_server.storage.maintenance.segment_scheduler import SegmentScheduler
from hushwave_server.storage.maintenance.unnamed import verify_names
from hushwave_server.storage.maintenance.upgrade import upgrade
from hushwave_server.storage.maintenance.verify import verify
from hushwave_server.storage.scan import ReportColumns, Snapshot, StoredReports
from hushwave_shared import Stream, StreamInfo, limits
from hushwave_shared.batch import Batch
from hushwave_shared.labels import Labelled, LabelsByDevice
from hushwave_shared.queries import EVERYTHING, Selection


class Store:
    """A database of streams, with the threads that commit and fold its reports.

    Every method but `append` blocks, and may be called from any thread.

        with Store("sqlite:///hushwave.db") as store:
            with store.reports(store.stream("homes")) as reports:
                print(reports.device_levels().reports)
    """

    def __init__(self, url: str) -> None:
        # Called after each fold, with its number of reports and its duration in seconds.
        self.on_fold: Callable[[int, float], None] = lambda reports, seconds: None
        self._turns = Turns()
        with ExitStack() as resources:
            self.database = Database(url)
            resources.callback(self.database.close)
            upgrade(self.database)
            self._finish_erasures()
            self._room = Room(self.database)
            self._readiness = Readiness(self.database)
            self._scheduler = FoldScheduler(self.database, self._note_fold)
            resources.callback(self._scheduler.close)
            segments = SegmentScheduler(self.database, self._room.has_to_spare)
            resources.callback(segments.close)
            self._commits = GroupCommit(self.database, self._scheduler.note_appended)
            resources.callback(self._commits.close)
            self._resources = resources.pop_all()

    def close(self) -> None:
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def check_ready(self) -> None:
        """Raise Unavailable if the database is out of reach, read-only or full."""
        self._readiness.check()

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
        with self._room.erasing():
            self._room.run(deletion.delete_stream, self.database, stream)
            self._scheduler.forget(stream)
            self._room.run(deletion.sweep, self.database)
            self._make_room_for_ingest()

    async def append(self, stream: StoredStream, batch: Batch) -> None:
        """Return once the batch is durable."""
        if self._scheduler.backlogs.get(stream.key, 0) >= limits.MAX_BACKLOG_REPORTS:
            raise Backlogged(
                "the stream has too many reports waiting; send the batch again shortly"
            )
        if self._room.is_reserve_in_use:
            raise Unavailable("the database's full disk is being cleared; try again")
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
    def snapshot(self, stream: StoredStream) -> Iterator[Snapshot]:
        """Fold what waits, then give the stream's reports and labels as they are at one moment."""
        with self._turns.question(stream.id), ExitStack() as resources:

            @cache
            def wait_for_turn_to_scan() -> None:
                resources.enter_context(self._turns.scan())

            self._scheduler.catch_up(stream)
            connection = resources.enter_context(self.database.read_at_length())
            yield Snapshot(connection, stream, wait_for_turn_to_scan)

    @contextmanager
    def reports(
        self, stream: StoredStream, selection: Selection = EVERYTHING
    ) -> Iterator[StoredReports]:
        """The selected reports of a `snapshot`."""
        with self.snapshot(stream) as snapshot:
            yield snapshot.reports(selection)

    def set_labels(self, stream: StoredStream, by_device: LabelsByDevice) -> Labelled:
        """Set labels that have passed `check_labels`, all of them or none."""
        self._scheduler.catch_up(stream)  # so that a device whose reports wait counts as reporting
        return labelling.set_labels(self.database, stream, by_device)

    def remove_label(self, stream: StoredStream, label: str) -> int:
        """Take a label off every device, and count them."""
        return labelling.remove_label(self.database, stream, label)

    def export(
        self, stream: StoredStream, selection: Selection = EVERYTHING
    ) -> Generator[ReportColumns, None, None]:
        """Fold all that waits, however long it takes: a file cannot say that some is `pending`."""
        with self.database.lock(stream.key) as connection:
            self._scheduler.drain(connection, stream)
        return export(self.database, stream, selection)

    def erase_device(self, stream: StoredStream, name: str) -> int:
        """Erase the device's reports, name, labels and tokens, and drop what it sends later."""
        refuse = partial(erasure.refuse_device, self.database, stream, name)
        return self._erase(stream, Selection(device=name), refuse)

    def erase_before(self, stream: StoredStream, index: int) -> int:
        """Erase the reports before `index`, and drop those that come later."""
        index = min(index, EVERYTHING.stop)
        refuse = partial(erasure.refuse_before, self.database, stream, index)
        return self._erase(stream, Selection(stop=index), refuse)

    def verify(self, stream: StoredStream, repair: bool = False) -> list[str]:
        """Describe how the stream differs from what its tiles give. Only a repair locks it."""
        self._scheduler.catch_up(stream)
        database = self.database
        with database.lock(stream.key) if repair else database.read_at_length() as connection:
            differences = verify(database, connection, stream, repair)
            # A damaged tile is among the differences already.
            with suppress(Damaged):
                differences += verify_names(database, connection, stream, repair)
        return differences

    def _erase(self, stream: StoredStream, selection: Selection, refuse: Callable[[], None]) -> int:
        database, with_room = self.database, self._room.run
        with self._room.erasing():
            with database.lock(stream.key) as connection:
                # So that waiting reports count as erased. On a full disk they are dropped below.
                with suppress(DiskFull):
                    self._scheduler.drain(connection, stream)
                before: int = streams.read_row(connection, stream).reports
                with_room(refuse)
                with_room(erasure.erase, database, connection, stream, selection)
                erased: int = before - streams.read_row(connection, stream).reports
                with_room(self._scheduler.drain, connection, stream)
                with_room(erasure.blank_damaged_batches, database, stream)
                self._scheduler.forget(stream)
            with_room(deletion.sweep, database)
            if selection.device is None:
                self._make_room_for_ingest()
        return erased

    def _make_room_for_ingest(self) -> None:
        """PostgreSQL gives the space that tiles had to other tiles only, and not to the inbox."""
        with suppress(DiskFull):
            self._room.run(self._readiness.check_room)

    def _finish_erasures(self) -> None:
        """Do what a crash or an earlier release left undone. Failing that, an erasure will."""
        with suppress(Unavailable, Damaged):
            self.database.prevent_copies()
            if deletion.deleted_streams(self.database):
                deletion.sweep(self.database)

    def _note_fold(self, reports: int, seconds: float) -> None:
        self._room.note_folded(reports)
        self.on_fold(reports, seconds)
