"""A stream's lock among replicas, which neither a frozen replica nor a failover can defeat.

The holder reads on one connection and writes on another. Three advisory locks, each as long-lived
as its transaction, tie the two together:

    the stream's lock   on the reading connection, which a heartbeat keeps from falling silent.
                        Whoever wants the lock ends a holder that has fallen silent.
    a random witness    on the same connection. A write that finds it free has lost the lock, or
                        has reached another database than the one that was read, and is refused.
    the writing lock    on the writing connection. A rightful write that finds it taken ends the
                        transaction that an earlier holder has left open.
"""

import math
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from sqlalchemy import Connection, Engine, exc, text

from hushwave_server.storage.errors import StreamLocked

# Keep our advisory locks apart from those of other programs on the same database.
_STREAM_LOCKS = int.from_bytes(b"hush") << 32
_WRITING_LOCKS = int.from_bytes(b"husw") << 32
_LOCK_NOT_AVAILABLE = "55P03"
# Several heartbeats must be missed, since a busy process may be late with one.
_HEARTBEAT_SECONDS, _SILENT_SECONDS = 1.0, 8.0

_TRY = text("SELECT pg_try_advisory_xact_lock(:lock), pg_try_advisory_xact_lock(:witness)")
_WAIT = text("SELECT 1 FROM set_config('lock_timeout', :wait, true), pg_advisory_xact_lock(:lock)")
_CHECK = text(
    "SELECT CASE WHEN pg_try_advisory_xact_lock_shared(:witness) THEN NULL "
    "ELSE pg_try_advisory_xact_lock(:lock) END"
)
# PostgreSQL's own timeouts miss a client that froze while it sent statements or received rows.
_END_HOLDER = text(
    "SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid) "
    "WHERE locktype = 'advisory' AND granted AND datname = current_database() "
    "AND objsubid = 1 AND (classid::bigint << 32 | objid::bigint) = :lock "
    "AND state_change <= clock_timestamp() - make_interval(secs => :silent) "
    "AND (:silent = 0 OR wait_event_type = 'Client')"
)


class _Held(threading.local):
    """The key and the witness of the lock that this thread holds."""

    lock: tuple[int, int] | None = None


class AdvisoryLocks:
    def __init__(self) -> None:
        self._held = _Held()

    @contextmanager
    def hold(self, engine: Engine, key: int, patience: float | None) -> Iterator[Connection]:
        witness = -1 - secrets.randbits(63)
        with engine.connect() as connection:
            _acquire(connection, _STREAM_LOCKS + key, witness, patience)
            outer, self._held.lock = self._held.lock, (key, witness)
            try:
                with _heartbeat(connection.connection.driver_connection):
                    yield connection
            finally:
                self._held.lock = outer

    def check_still_held(self, writer: Connection) -> None:
        """Begin a write. Raise StreamLocked if this thread believes in a lock that it has lost."""
        if self._held.lock is None:
            return
        key, witness = self._held.lock
        values = {"lock": _WRITING_LOCKS + key, "witness": witness, "silent": 0}
        while not (is_ours := writer.scalar(_CHECK, values)):
            if is_ours is None:
                raise StreamLocked("the stream's lock was lost meanwhile; try again")
            writer.execute(_END_HOLDER, values)
            writer.exec_driver_sql("SELECT pg_stat_clear_snapshot(), pg_sleep(0.05)")


def _acquire(connection: Connection, lock: int, witness: int, patience: float | None) -> None:
    deadline = time.monotonic() + (math.inf if patience is None else patience)
    values = {"lock": lock, "witness": witness, "silent": _SILENT_SECONDS}
    while not all(connection.execute(_TRY, values).one()):
        connection.execute(_END_HOLDER, values)
        seconds = min(deadline - time.monotonic(), _HEARTBEAT_SECONDS)
        if seconds <= 0:
            raise StreamLocked("the stream is busy; try again")
        try:
            connection.execute(_WAIT, {"lock": lock, "wait": str(math.ceil(1000 * seconds))})
            connection.exec_driver_sql("SET LOCAL lock_timeout TO DEFAULT")
        except exc.OperationalError as error:
            if getattr(error.orig, "sqlstate", None) != _LOCK_NOT_AVAILABLE:
                raise
            connection.rollback()


@contextmanager
def _heartbeat(driver_connection: Any) -> Iterator[None]:
    """psycopg lets threads share a connection, which SQLAlchemy does not."""
    stop = threading.Event()

    def beat() -> None:
        # The holder learns of a failure from its own next statement.
        with suppress(driver_connection.Error):
            while not stop.wait(_HEARTBEAT_SECONDS):
                driver_connection.execute("SELECT 1")

    thread = threading.Thread(target=beat, name="hushwave-heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
