"""The SQLite file that threads, processes and runs share. docs/reporter.md gives its format."""

import os
import sqlite3
import sys
import threading
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Concatenate, ParamSpec, Protocol, TypeVar
from weakref import WeakSet

import platformdirs

from hushwave_client.errors import StateError

if sys.platform != "win32":
    import fcntl

MEMORY = ":memory:"
FORMAT_VERSION = 1

_FILE_NAME = "reporter.sqlite3"
_APPLICATION_ID = int.from_bytes(b"HWST")
# Another process may hold the state for the whole of a very large call.
_BUSY_SECONDS = 600
# Free space worth returning to the file system: a megabyte, in SQLite's own 4 KB pages.
_SPARE_PAGES = 256

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

# The `page` columns hold the key of a bitmap, or the number of a row of tallies.
_SCHEMA = f"""
PRAGMA auto_vacuum = INCREMENTAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS streams (
    key INTEGER PRIMARY KEY, name TEXT NOT NULL, id TEXT NOT NULL, parameters TEXT NOT NULL,
    UNIQUE (name, id));
CREATE TABLE IF NOT EXISTS addresses (
    address TEXT, name TEXT, stream INTEGER NOT NULL, PRIMARY KEY (address, name)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS devices (number INTEGER PRIMARY KEY, name TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS spent (
    stream INTEGER, page INTEGER, content BLOB NOT NULL, PRIMARY KEY (stream, page)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS tallies (
    stream INTEGER, page INTEGER, content BLOB NOT NULL, PRIMARY KEY (stream, page)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS loose (
    stream INTEGER, slot INTEGER, sender TEXT NOT NULL, z1 BLOB NOT NULL, z2 BLOB NOT NULL,
    PRIMARY KEY (stream, slot)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT, stream INTEGER NOT NULL, sender TEXT NOT NULL,
    reports INTEGER NOT NULL, refusal TEXT, checksum INTEGER NOT NULL, batch BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS outbox_queue ON outbox (stream, sender, refusal);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class State:
    """Transactions that exclude every other thread and process.

    A commit survives a crash of the process. It survives a power cut after `sync`.
    """

    def __init__(self, location: str | os.PathLike[str] | None) -> None:
        self.path = _path_of(location)
        self._thread_lock = threading.RLock()
        self._lock_file: int | None = None
        self._database: sqlite3.Connection | None = None
        self._in_use = self._closed = False
        with _states_lock:
            _states.add(self)

    def transact(self, work: Callable[[], _Result], begin: str = "BEGIN IMMEDIATE") -> _Result:
        """Commit all that `work` does, or none of it."""
        # Not a context manager: Ctrl-C can skip an `__exit__` written in Python, and with it the
        # release of a lock.
        with self._thread_lock:
            self.check_usable()
            try:
                self._in_use = True
                self._lock_processes()
                self._database = self._database or _connect(self.path)
                with self._database:
                    self._database.execute(begin)
                    return work()
            except (sqlite3.Error, zlib.error, OSError) as error:
                raise StateError(
                    f"cannot use the state in {self.path or 'memory'}: {error}. It records which "
                    "slots are spent, so mend the cause rather than delete it"
                ) from error
            finally:
                self._in_use = False
                if sys.platform != "win32" and self._lock_file is not None:
                    fcntl.flock(self._lock_file, fcntl.LOCK_UN)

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

    def sync(self) -> None:
        """Force every commit so far, of any process, to the disk."""
        # SQLite syncs its log only for a commit that writes, so rewrite the application id.
        self._run_script(
            "PRAGMA synchronous = FULL;"
            f"PRAGMA application_id = {_APPLICATION_ID};"
            "PRAGMA synchronous = NORMAL;"
        )

    def shrink(self) -> None:
        """Return the space of delivered reports to the file system."""
        (spare,) = self.transact(lambda: self.database.execute("PRAGMA freelist_count").fetchone())
        if spare > _SPARE_PAGES:
            self._run_script("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE);")

    def close(self) -> None:
        with self._thread_lock:
            self._closed = True
            self._disconnect()

    def _run_script(self, script: str) -> None:
        self.transact(lambda: self.database.executescript(script), begin="")

    def _lock_processes(self) -> None:
        # Use a file lock as well as SQLite's own. That one is polled, which lets a busy process
        # starve the others; and before SQLite 3.51.3, a write can damage the log if it meets
        # another connection's checkpoint.
        if self.path is None:
            return
        if self._lock_file is None:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock_file = os.open(f"{self.path}-lock", os.O_CREAT | os.O_RDWR, 0o600)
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


def _connect(path: Path | None) -> sqlite3.Connection:
    if path is not None:
        # Create the file for its owner alone, but never open one that exists: closing any
        # descriptor of a file drops the locks that this process's SQLite holds on it.
        with suppress(FileExistsError):
            path.touch(mode=0o600, exist_ok=False)
    database = sqlite3.connect(
        path or MEMORY, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
    )
    try:
        application, version, tables = database.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if not tables:
            database.executescript(_SCHEMA)
        elif application != _APPLICATION_ID:
            raise StateError(f"{path} is not a reporter's state; name another file")
        elif version > FORMAT_VERSION:
            raise StateError(
                f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}; "
                "upgrade Hushwave"
            )
        database.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA fullfsync = ON;"
        )
    except BaseException:
        database.close()
        raise
    return database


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
