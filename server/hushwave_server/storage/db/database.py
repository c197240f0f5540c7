"""Connections, transactions and locks, the same on SQLite and on PostgreSQL."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from weakref import WeakValueDictionary

from sqlalchemy import Connection, Table, exc
from sqlalchemy.dialects import postgresql, sqlite

from hushwave_server.storage.db.postgres import Postgres
from hushwave_server.storage.db.sqlite import Sqlite
from hushwave_server.storage.db.url import parse_url, without_secrets
from hushwave_server.storage.errors import Damaged, DiskFull, StreamLocked, Unavailable

_POSTGRES_DISK_FULL = "53100"
# A quota or a limit on a file's size shows as a failed write.
_SQLITE_DISK_FULL = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE)


class Database:
    """An open database. A SQLite file stays locked against other processes until `close`."""

    def __init__(self, url: str) -> None:
        parsed = parse_url(url)
        self.url = without_secrets(parsed)
        self.is_sqlite = parsed.get_backend_name() == "sqlite"
        # Set when a write finds no room. Whoever then finds room clears it.
        self.was_full = False
        self._backend = Sqlite(parsed) if self.is_sqlite else Postgres(parsed)
        self._locks: WeakValueDictionary[int, threading.Lock] = WeakValueDictionary()
        self._locks_guard = threading.Lock()

    def close(self) -> None:
        self._backend.close()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A connection that sees one snapshot, and blocks no writer. Keep it for a moment only."""
        with _translated_errors(), self._backend.read() as connection:
            yield connection

    @contextmanager
    def read_at_length(self) -> Iterator[Connection]:
        """Like `read`, for work that may take seconds. The caller limits how many there are."""
        with _translated_errors(), self._backend.read_at_length() as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """One transaction, durable on return. SQLite has one at a time, so keep it short.

        Inside `lock`, it raises StreamLocked if that lock has been lost.
        """
        try:
            with _translated_errors(), self._backend.write() as connection:
                yield connection
        except DiskFull:
            self.was_full = True
            raise

    @contextmanager
    def lock(self, key: int, patience: float | None = None) -> Iterator[Connection]:
        """Lock a stream's key against all other threads and replicas.

        Raise StreamLocked after `patience` seconds; None waits for ever. The connection is for
        reading, and sees each commit as it is made.
        """
        with self._locks_guard:
            lock = self._locks.setdefault(key, threading.Lock())
        if not lock.acquire(timeout=-1 if patience is None else patience):
            raise StreamLocked("the stream is busy; try again")
        try:
            with _translated_errors(), self._backend.lock(key, patience) as connection:
                yield connection
        finally:
            lock.release()

    def prevent_copies(self) -> None:
        """Keep the database from holding copies of rows that `wipe` could not reach."""
        with _translated_errors():
            self._backend.prevent_copies()

    def wipe(self) -> None:
        """Get rid of what deleted rows have left behind, and make their space reusable."""
        with _translated_errors():
            self._backend.wipe()

    def keep_reserve(self) -> None:
        """Set disk space aside if there is room, since even deleting needs some."""
        with suppress(Unavailable, OSError), _translated_errors():
            self._backend.keep_reserve()

    def release_reserve(self) -> None:
        with _translated_errors():
            self._backend.release_reserve()


def insert_for(dialect: str, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that takes ON CONFLICT."""
    return sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)


@contextmanager
def _translated_errors() -> Iterator[None]:
    try:
        yield
    except exc.TimeoutError:
        raise Unavailable("the database has no connection to spare; try again") from None
    except (exc.IntegrityError, exc.DataError):
        raise
    except exc.DBAPIError as error:
        code = getattr(error.orig, "sqlstate", None) or getattr(error.orig, "sqlite_errorcode", 0)
        if code == sqlite3.SQLITE_CORRUPT:
            raise Damaged("the database file") from None
        cause = str(error.orig).partition("\n")[0]
        if code == _POSTGRES_DISK_FULL or code in _SQLITE_DISK_FULL:
            raise DiskFull(cause) from None
        raise Unavailable(f"the database is unavailable: {cause}") from None
