"""The SQLite file that threads, processes and runs share. docs/reporter.md gives its format."""

import os
import sqlite3
import struct
import sys
import threading
import zlib
from collections.abc import Callable
from contextlib import closing, suppress
from functools import wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar
from weakref import WeakSet

import platformdirs

from hushwave_client.errors import StateError
from hushwave_client.reporter.state import schema

if sys.platform != "win32":
    import fcntl

MEMORY = ":memory:"

_FILE_NAME = "reporter.sqlite3"
# Another process may hold the state for the whole of a very large call.
_BUSY_SECONDS = 600
# Free space worth returning to the file system: a megabyte, in SQLite's own 4 KB pages.
_SPARE_PAGES = 256
_SMALLEST_PAGE_BYTES = 512
# What the lock file holds: a copy of the header row, as of the last sync.
_WITNESS = struct.Struct("<2q")

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class State:
    """Transactions that exclude every other thread and process.

    A commit survives a crash of the process. It survives a power cut after `sync`.
    """

    def __init__(self, location: str | os.PathLike[str] | None) -> None:
        self.path = _path_of(location)
        self._thread_lock = threading.RLock()
        self._lock_file: int | None = None
        self._database: sqlite3.Connection | None = None
        self._in_use = self._closed = self._is_verified = False
        with _states_lock:
            _states.add(self)

    def transact(
        self,
        work: Callable[[], _Result],
        begin: str = "BEGIN IMMEDIATE",
        then: Callable[[], None] | None = None,
    ) -> _Result:
        """Commit all that `work` does, or none of it. `then` follows a commit, under its locks."""
        # Not a context manager: Ctrl-C can skip an `__exit__` written in Python, and with it the
        # release of a lock.
        with self._thread_lock:
            self.check_usable()
            try:
                self._in_use = True
                self._lock_processes()
                self._database = self._database or self._connect()
                with self._database:
                    self._database.execute(begin)
                    result = work()
                    if self._database.in_transaction:
                        # Quicker than leaving it to `with`, which compiles the statement anew.
                        self._database.execute("COMMIT")
                if then:
                    then()
                return result
            except (sqlite3.Error, zlib.error, OSError, UnicodeDecodeError) as error:
                raise StateError(
                    f"cannot use the state in {self.path or 'memory'}: {error}. It records which "
                    "slots are spent, so mend the cause rather than delete it"
                ) from error
            finally:
                self._in_use = False
                if sys.platform != "win32" and self._lock_file is not None:
                    fcntl.flock(self._lock_file, fcntl.LOCK_UN)

    def in_memory(self, work: Callable[[], _Result]) -> _Result:
        """Run `work`, which must not use the database, apart from other threads and any fork."""
        with self._thread_lock:
            self.check_usable()
            try:
                self._in_use = True
                return work()
            finally:
                self._in_use = False

    def check_usable(self) -> None:
        """Raise if the state is closed, or a signal handler has interrupted a transaction."""
        with self._thread_lock:
            if self._closed:
                raise StateError("the reporter is closed")
            if self._in_use:
                raise StateError("a signal handler may not use the reporter; raise from it instead")

    @property
    def database(self) -> sqlite3.Connection:
        """For use inside a transaction."""
        assert self._database is not None
        return self._database

    def put(self, table: str, *row: Any) -> None:
        """Inside a transaction, store a row in place of any with the same key."""
        schema.put(self.database, table, row)

    def rows(self, table: str, where: str = "1", *values: Any) -> list[schema.Row]:
        """Inside a transaction, the rows that meet an SQL condition. Damage raises."""
        return schema.rows(self.database, table, where, *values)

    def seed(self) -> int:
        """Inside a transaction, a random number that is this state's for good."""
        return int(self.rows("header")[0][0])

    def sync(self) -> None:
        """Force every commit so far, of any process, to the disk.

        Each sync is counted in the state, and afterwards in the lock file. SQLite silently drops
        the end of a log that is cut or damaged, and a count that has gone back shows that it did.
        """

        def count_sync() -> None:
            self.database.execute("PRAGMA synchronous = FULL")
            with self.database:
                self.database.execute("BEGIN IMMEDIATE")
                seed, syncs = self._checked_header(self.database)
                self.put("header", seed, syncs + 1)
            self.database.execute("PRAGMA synchronous = NORMAL")
            if self._lock_file is not None:
                os.lseek(self._lock_file, 0, os.SEEK_SET)
                os.write(self._lock_file, _WITNESS.pack(seed, syncs + 1))

        self.transact(count_sync, begin="")

    def shrink(self) -> None:
        """Return the space of delivered reports to the file system."""
        (spare,) = self.transact(lambda: self.database.execute("PRAGMA freelist_count").fetchone())
        if spare > _SPARE_PAGES:
            script = "PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE);"
            self.transact(lambda: self.database.executescript(script), begin="")

    def close(self) -> None:
        with self._thread_lock:
            self._closed = True
            self._disconnect()

    def _connect(self) -> sqlite3.Connection:
        database = _open(self.path)
        try:
            with database:
                database.execute("BEGIN IMMEDIATE")
                if self.path is None:
                    schema.create(database)
                elif not self._is_verified:
                    _bring_up_to_date(database, self.path)
                    schema.verify(database)
                self._checked_header(database)
            database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
        except BaseException:
            database.close()
            raise
        self._is_verified = True
        return database

    def _checked_header(self, database: sqlite3.Connection) -> tuple[int, int]:
        """The seed and the count of syncs, unless the lock file has seen a later sync."""
        ((seed, syncs),) = schema.rows(database, "header")
        if self._lock_file is not None:
            os.lseek(self._lock_file, 0, os.SEEK_SET)
            witness = os.read(self._lock_file, _WITNESS.size).ljust(_WITNESS.size, b"\0")
            seen_seed, seen_syncs = _WITNESS.unpack(witness)
            if seen_seed == seed and seen_syncs > syncs:
                raise StateError(
                    f"the state in {self.path} is older than it has been: it is an old copy, or "
                    "its -wal file is lost or damaged. It has forgotten slots that are spent. If "
                    f"no earlier reading will be recorded again, delete {self.path}-lock to go on"
                )
        return seed, syncs

    def _lock_processes(self) -> None:
        # Use a file lock as well as SQLite's own. That one is polled, which lets a busy process
        # starve the others; and before SQLite 3.51.3, a write can damage the log if it meets
        # another connection's checkpoint.
        if self.path is None:
            return
        if self._lock_file is None:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            flags = os.O_CREAT | os.O_RDWR | getattr(os, "O_BINARY", 0)
            self._lock_file = os.open(f"{self.path}-lock", flags, 0o600)
        if sys.platform != "win32":
            fcntl.flock(self._lock_file, fcntl.LOCK_EX)

    def _disconnect(self) -> None:
        if self._database is not None:
            self._lock_processes()
            self._database.close()
        if self._lock_file is not None:
            os.close(self._lock_file)
        self._database = self._lock_file = None


class _HasState(Protocol):
    _state: State


_Owner = TypeVar("_Owner", bound=_HasState)


def transaction(
    method: Callable[Concatenate[_Owner, _Arguments], _Result],
) -> Callable[Concatenate[_Owner, _Arguments], _Result]:
    """Run a method as one transaction on its object's `_state`."""

    @wraps(method)
    def run(owner: _Owner, /, *arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        return owner._state.transact(lambda: method(owner, *arguments, **options))

    return run


def _path_of(location: str | os.PathLike[str] | None) -> Path | None:
    location = location or os.environ.get("HUSHWAVE_STATE")
    if not location:
        return platformdirs.user_state_path("hushwave", appauthor=False) / _FILE_NAME
    if os.fspath(location) == MEMORY:
        return None
    path = Path(location).expanduser().resolve()
    is_folder = path.is_dir() or os.fspath(location).endswith(("/", os.sep))
    return path / _FILE_NAME if is_folder else path


def _open(path: Path | None) -> sqlite3.Connection:
    if path is not None and not path.exists():
        _create(path)
    # SQLite would take an empty file for a new database, and fill up a page that is cut with zeros.
    if path is not None and (not (size := path.stat().st_size) or size % _SMALLEST_PAGE_BYTES):
        raise StateError(
            f"{path} is empty, cut short or not a reporter's state, so it cannot say which slots "
            "are spent. To start a new state, name a folder, or a file that does not exist yet"
        )
    database = sqlite3.connect(
        path or MEMORY, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
    )
    database.execute("PRAGMA fullfsync = ON")
    return database


def _create(path: Path) -> None:
    """Make the file under another name first, so that an empty one is always a damaged one."""
    draft = Path(f"{path}-new-{os.getpid()}")
    draft.unlink(missing_ok=True)
    draft.touch(mode=0o600)
    try:
        with closing(sqlite3.connect(draft, isolation_level=None)) as database:
            database.executescript("PRAGMA auto_vacuum = INCREMENTAL; BEGIN")
            schema.create(database)
            database.commit()
        # Windows has no file lock here, so another process may have made the state meanwhile.
        with suppress(FileExistsError, PermissionError):
            # SQLite would apply the log of a deleted state to the new one.
            for leftover in ("-wal", "-shm"):
                Path(f"{path}{leftover}").unlink(missing_ok=True)
            draft.rename(path)
    finally:
        draft.unlink(missing_ok=True)


def _bring_up_to_date(database: sqlite3.Connection, path: Path) -> None:
    application, version = database.execute(
        "SELECT * FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if application != schema.APPLICATION_ID or version < 1:
        raise StateError(f"{path} is damaged, or is not a reporter's state")
    if version > schema.FORMAT_VERSION:
        raise StateError(
            f"{path} has format {version}, and this release reads up to {schema.FORMAT_VERSION}; "
            "upgrade Hushwave"
        )
    if version == 1:
        schema.migrate_from_1(database)


_states: WeakSet[State] = WeakSet()
_states_lock = threading.Lock()
_forking: list[State] = []


def _before_fork() -> None:
    """Let transactions end and close the files, since neither may cross a fork.

    Parent and child each open the file again when they next use it.
    """
    _states_lock.acquire()
    for state in _states:
        state._thread_lock.acquire()
        _forking.append(state)
        if state.path is not None:
            state._disconnect()


def _after_fork() -> None:
    while _forking:
        _forking.pop()._thread_lock.release()
    _states_lock.release()


if sys.platform != "win32":
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
