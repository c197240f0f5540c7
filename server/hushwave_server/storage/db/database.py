"""Connections, transactions and locks: all that differs between SQLite and PostgreSQL."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from filelock import FileLock, Timeout
from sqlalchemy import URL, Connection, Engine, Table, create_engine, event, exc, make_url, text
from sqlalchemy.dialects import postgresql, sqlite

from hushwave_server.storage.errors import CannotOpen, Damaged, StreamLocked, Unavailable

_URL_FORMS = "sqlite:///path/to/file.db or postgresql://user:password@host/database"
# Keeps our advisory locks apart from those of other programs on the same database.
_LOCK_SPACE = int.from_bytes(b"hush") << 32
_LOCK_NOT_AVAILABLE = "55P03"

_SQLITE_WRITER_PRAGMAS = (
    "page_size=4096",
    "journal_mode=WAL",
    # Only FULL makes a commit survive a power cut.
    "synchronous=FULL",
    # Some builds wipe every freed page, which would write the inbox twice.
    "secure_delete=FAST",
    f"journal_size_limit={64 * 2**20}",
    f"cache_size=-{32 * 1024}",
)


class Database:
    """An open database. A SQLite file stays locked against other processes until `close`."""

    def __init__(self, url: str) -> None:
        self.url = parse_url(url)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self._resources = ExitStack()
        if self.is_sqlite:
            self._resources.callback(_claim_file(Path(str(self.url.database))).release)
        engines = _sqlite_engines if self.is_sqlite else _postgres_engines
        self._writer, self._reader = engines(self.url)
        self._resources.callback(self._writer.dispose)
        self._resources.callback(self._reader.dispose)
        self._locks: WeakValueDictionary[int, threading.Lock] = WeakValueDictionary()
        self._locks_guard = threading.Lock()

    def close(self) -> None:
        self._resources.close()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A connection that sees one snapshot, and blocks no writer."""
        with _translated_errors(), self._reader.connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """One transaction, durable on return. SQLite has one at a time, so keep it short."""
        with _translated_errors(), self._writer.begin() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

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
            with _translated_errors(), self._reader.connect() as connection:
                if not self.is_sqlite:
                    _take_advisory_lock(connection, key, patience)
                yield connection
        finally:
            lock.release()


def insert_for(dialect: str, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that takes ON CONFLICT."""
    return sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)


def parse_url(url: str) -> URL:
    try:
        parsed = make_url(url)
    except (exc.ArgumentError, ValueError):
        raise CannotOpen(f"the database URL must have the form {_URL_FORMS}") from None
    if parsed.drivername in ("postgres", "postgresql", "postgresql+psycopg"):
        return parsed.set(drivername="postgresql+psycopg")
    if parsed.drivername == "sqlite" and parsed.database not in (None, "", ":memory:"):
        return parsed
    raise CannotOpen(f"the database URL must have the form {_URL_FORMS}")


def sqlite_file(url: str) -> Path | None:
    """The file that a database URL names, or None for PostgreSQL."""
    parsed = parse_url(url)
    return Path(str(parsed.database)) if parsed.get_backend_name() == "sqlite" else None


def _claim_file(path: Path) -> FileLock:
    lock = FileLock(f"{path.resolve()}.lock", thread_local=False)
    try:
        lock.acquire(blocking=False)
        if not path.exists():
            # Reports are personal data. SQLite gives its other files the same mode.
            path.touch(mode=0o600)
    except Timeout:
        raise CannotOpen(
            f"another Hushwave server is using {path}. One process owns a SQLite file: "
            "stop the other, or use PostgreSQL for several"
        ) from None
    except OSError as error:
        raise CannotOpen(f"cannot open {path}: {error.strerror}") from None
    return lock


def _sqlite_engines(url: URL) -> tuple[Engine, Engine]:
    def engine(pragmas: tuple[str, ...], **pool: int) -> Engine:
        # The driver opens no transaction for a SELECT, so `read` and `write` open their own.
        made = create_engine(
            url, hide_parameters=True, connect_args={"isolation_level": None}, **pool
        )

        @event.listens_for(made, "connect")
        def configure(connection: sqlite3.Connection, _: object) -> None:
            for pragma in pragmas:
                connection.execute(f"PRAGMA {pragma}")

        return made

    # Older SQLite can corrupt its log when two connections write and checkpoint at once.
    writer = engine(_SQLITE_WRITER_PRAGMAS, pool_size=1, max_overflow=0)
    return writer, engine(("query_only=ON",), pool_size=8, max_overflow=-1)


def _postgres_engines(url: URL) -> tuple[Engine, Engine]:
    # Without these, a database that stops answering would hang requests rather than give a 503.
    timeouts = {"connect_timeout": "5", "keepalives_idle": "10", "tcp_user_timeout": "20000"}
    url = url.set(query={**timeouts, **url.query})
    options: dict[str, Any] = {"hide_parameters": True, "pool_pre_ping": True}
    try:
        # Writers have their own pool, so a fold that has a reader can always get a writer too.
        writer = create_engine(url, pool_size=3, max_overflow=3, **options)
    except ImportError:
        raise CannotOpen(
            "the postgres extra is missing (psycopg): pip install '.[postgres]' in a checkout"
        ) from None
    reader = create_engine(
        url, pool_size=6, max_overflow=8, isolation_level="REPEATABLE READ", **options
    )

    @event.listens_for(reader, "before_cursor_execute")
    def ask_for_binary(_: Connection, cursor: Any, *__: object) -> None:
        # As text, every blob would cross the wire in hexadecimal.
        cursor.format = type(cursor.format).BINARY

    return writer, reader


def _take_advisory_lock(connection: Connection, key: int, patience: float | None) -> None:
    connection.execution_options(isolation_level="READ COMMITTED")
    milliseconds = 0 if patience is None else max(round(1000 * patience), 1)
    statement = text(
        "SELECT set_config('lock_timeout', :wait, true), pg_try_advisory_xact_lock(:key)"
    )
    values = {"wait": str(milliseconds), "key": _LOCK_SPACE + key}
    if connection.execute(statement, values).one()[1]:
        return
    if patience == 0:
        raise StreamLocked("the stream is busy; try again")
    connection.execute(text("SELECT 1 FROM pg_advisory_xact_lock(:key)"), values)


@contextmanager
def _translated_errors() -> Iterator[None]:
    try:
        yield
    except exc.TimeoutError:
        raise Unavailable("the database has no connection to spare; try again") from None
    except (exc.IntegrityError, exc.DataError):
        raise
    except exc.DBAPIError as error:
        if getattr(error.orig, "sqlstate", None) == _LOCK_NOT_AVAILABLE:
            raise StreamLocked("the stream is busy; try again") from None
        if getattr(error.orig, "sqlite_errorcode", None) == sqlite3.SQLITE_CORRUPT:
            raise Damaged("the database file") from None
        cause = str(error.orig).partition("\n")[0]
        raise Unavailable(f"the database is unavailable: {cause}") from None
