"""SQLite: one writing connection, a log that stays short, and a file that keeps nothing deleted."""

import os
import shutil
import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import URL, Connection, Engine, create_engine, event, exc

from hushwave_server.storage.db.sqlite_pages import pages_in_log, zero_unallocated_space
from hushwave_server.storage.errors import CannotOpen, Unavailable

# The write-ahead log starts afresh only at a moment when nobody reads from it, and readers that
# overlap leave none. Past the first size a new long reader waits briefly for the others to end,
# which is enough unless one is slow. Past the second it waits for slow ones too.
_LONG_LOG_BYTES, _LONGEST_LOG_BYTES = 32 * 2**20, 96 * 2**20
_BRIEF_WAIT_SECONDS, _LONG_WAIT_SECONDS = 0.5, 60.0
_LOG_CHECK_SECONDS = 0.05
# Ingest waits while a checkpoint waits for readers, so it gives up soon and then pauses.
_CHECKPOINT_PATIENCE_MILLISECONDS = 100
_CHECKPOINT_PAUSE_SECONDS = 0.5
_WRITER_PATIENCE_MILLISECONDS = 5000
# Room to move a long log into the file, and then for one step of an erasure.
_RESERVE_BYTES = 64 * 2**20
# `user_version` of a file that has had `secure_delete` on ever since it was made or rewritten.
_ALWAYS_ZEROED = 1

_WRITER_PRAGMAS = (
    "page_size=4096",
    "journal_mode=WAL",
    # Only FULL makes a commit survive a power cut, and on macOS only with fullfsync.
    "synchronous=FULL",
    "fullfsync=ON",
    "secure_delete=ON",
    f"journal_size_limit={_LONG_LOG_BYTES}",
    f"cache_size=-{32 * 1024}",
)


class Sqlite:
    """`Database` says what each method is for."""

    def __init__(self, url: URL) -> None:
        path = Path(str(url.database))
        self._log = Path(f"{path.resolve()}-wal")
        self._reserve = Path(f"{path.resolve()}.reserve")
        with ExitStack() as resources:
            try:
                resources.callback(_claim_file(path).release)
                # Closed after the connections: closing any handle drops the process's file locks.
                self._file = resources.enter_context(path.open("r+b", buffering=0))
            except OSError as error:
                raise CannotOpen(f"cannot open {path}: {error.strerror}") from None
            resources.callback(self.release_reserve)
            # Older SQLite can corrupt its log when two connections write and checkpoint at once.
            self._writer = _engine(url, _WRITER_PRAGMAS, pool_size=1, max_overflow=0)
            resources.callback(self._writer.dispose)
            self._reader = _engine(url, ("query_only=ON",), pool_size=8, max_overflow=-1)
            resources.callback(self._reader.dispose)
            self._resources = resources.pop_all()
        self._readers_changed = threading.Condition()
        self._long_readers: Counter[int] = Counter()  # by thread
        self._wipes = 0
        self._wiping = threading.Lock()
        self._next_log_check = self._paused_until = 0.0

    def close(self) -> None:
        self._resources.close()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self._reader.connect() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def read_at_length(self) -> Iterator[Connection]:
        thread = Counter([threading.get_ident()])
        # A thread that is reading already would wait for itself.
        if threading.get_ident() not in self._long_readers:
            self._give_way()
        with self._readers_changed:
            self._long_readers += thread
        try:
            with self.read() as connection:
                yield connection
        finally:
            with self._readers_changed:
                self._long_readers -= thread
                self._readers_changed.notify_all()

    @contextmanager
    def write(self) -> Iterator[Connection]:
        with self._writer.begin() as connection:
            if time.monotonic() > self._next_log_check:
                self._shorten_log(connection)
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def lock(self, key: int, patience: float | None) -> AbstractContextManager[Connection]:
        """No other process has the file, so there is nothing more to lock."""
        return self._reader.connect()

    def prevent_copies(self) -> None:
        """Release 0.1 did not zero freed pages, so what they held may be anywhere in its files."""
        with self._writer.connect() as connection:
            if connection.exec_driver_sql("PRAGMA user_version").scalar() != _ALWAYS_ZEROED:
                try:
                    connection.exec_driver_sql("VACUUM")
                    connection.exec_driver_sql(f"PRAGMA user_version={_ALWAYS_ZEROED}")
                finally:
                    _empty_log(connection)

    def wipe(self) -> None:
        """`secure_delete` leaves two kinds of copy: in the log, and where rows were moved from."""
        deadline = time.monotonic() + _LONG_WAIT_SECONDS
        while True:
            try:
                with self._wiping:
                    if self._try_to_wipe():
                        return
            except OSError as error:
                raise Unavailable(f"cannot wipe the database file: {error.strerror}") from None
            if time.monotonic() > deadline:
                raise Unavailable(
                    "the data is erased, but a backup or another long reader keeps its bytes "
                    "from being wiped; the next erasure after that has ended wipes them"
                )
            # Questions go on meanwhile, since another program's read may last for minutes.
            time.sleep(_CHECKPOINT_PAUSE_SECONDS)

    def keep_reserve(self) -> None:
        held = self._reserve.stat().st_size if self._reserve.exists() else 0
        if held < _RESERVE_BYTES:
            wanted = min((held + shutil.disk_usage(self._reserve.parent).free) // 3, _RESERVE_BYTES)
            if wanted > held:
                with self._reserve.open("ab") as file:
                    if hasattr(os, "posix_fallocate"):
                        os.posix_fallocate(file.fileno(), 0, wanted)
                    else:
                        file.write(bytes(wanted - held))

    def release_reserve(self) -> None:
        self._reserve.unlink(missing_ok=True)

    def _log_bytes(self) -> int:
        try:
            return self._log.stat().st_size
        except FileNotFoundError:
            return 0

    def _give_way(self) -> None:
        """Before a long read, let a wipe finish and a long log start afresh."""
        with self._readers_changed:
            self._readers_changed.wait_for(lambda: not self._wipes)
            size = self._log_bytes()
            if size <= _LONG_LOG_BYTES:
                return
            self._readers_changed.wait_for(
                lambda: not self._long_readers or self._log_bytes() <= _LONG_LOG_BYTES,
                _LONG_WAIT_SECONDS if size > _LONGEST_LOG_BYTES else _BRIEF_WAIT_SECONDS,
            )
        with self._writer.connect() as connection:
            if time.monotonic() > self._paused_until:
                self._shorten_log(connection)

    def _shorten_log(self, writer: Connection) -> None:
        if not self._long_readers and self._log_bytes() > _LONG_LOG_BYTES:
            # On a full disk this fails, and a question can still be answered.
            with suppress(exc.OperationalError):
                _empty_log(writer)
            if self._log_bytes():
                self._paused_until = time.monotonic() + _CHECKPOINT_PAUSE_SECONDS
        self._next_log_check = max(time.monotonic() + _LOG_CHECK_SECONDS, self._paused_until)

    @contextmanager
    def _without_long_readers(self) -> Iterator[None]:
        with self._readers_changed:
            self._wipes += 1
            self._readers_changed.wait_for(lambda: not self._long_readers, _LONG_WAIT_SECONDS)
        try:
            yield
        finally:
            with self._readers_changed:
                self._wipes -= 1
                self._readers_changed.notify_all()

    def _try_to_wipe(self) -> bool:
        """Wipe the whole file while ingest goes on, then stop it for the pages it has written."""
        with ExitStack() as snapshot:
            with self._without_long_readers():
                self.prevent_copies()
                with self._writer.connect() as writer:
                    _empty_log(writer)
                    # A snapshot of an empty log is the file itself, so no checkpoint can change it.
                    roots = _root_pages(snapshot.enter_context(self.read()))
                    if self._log.stat().st_size:
                        return False
            interior = zero_unallocated_space(self._file, roots)
            with self._without_long_readers(), self._writer.connect() as writer:
                written = pages_in_log(self._file, self._log)
                snapshot.close()
                _empty_log(writer)
                writer.exec_driver_sql("BEGIN IMMEDIATE")
                if self._log.stat().st_size:
                    return False
                # The log is empty and nobody can write, so the file is the whole database.
                try:
                    zero_unallocated_space(self._file, _root_pages(writer), interior | written)
                finally:
                    # Its cached pages would put the old bytes back.
                    writer.invalidate()
        return True


def _root_pages(connection: Connection) -> list[int]:
    roots = connection.exec_driver_sql("SELECT rootpage FROM sqlite_master WHERE rootpage")
    return list(roots.scalars())


def _empty_log(writer: Connection) -> None:
    """Move the log into the file and cut it to nothing, unless a reader still needs it."""
    writer.exec_driver_sql(f"PRAGMA busy_timeout={_CHECKPOINT_PATIENCE_MILLISECONDS}").close()
    try:
        writer.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").close()
    finally:
        writer.exec_driver_sql(f"PRAGMA busy_timeout={_WRITER_PATIENCE_MILLISECONDS}").close()


def _claim_file(path: Path) -> FileLock:
    lock = FileLock(f"{path.resolve()}.lock", thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise CannotOpen(
            f"another Hushwave server is using {path}. One process owns a SQLite file: "
            "stop the other, or use PostgreSQL for several"
        ) from None
    if not path.exists():
        # Reports are personal data. SQLite gives its other files the same mode.
        path.touch(mode=0o600)
    return lock


def _engine(url: URL, pragmas: tuple[str, ...], **pool: int) -> Engine:
    # The driver opens no transaction for a SELECT, so `read` and `write` open their own.
    engine = create_engine(
        url, hide_parameters=True, connect_args={"isolation_level": None}, **pool
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        for pragma in pragmas:
            connection.execute(f"PRAGMA {pragma}")

    return engine
