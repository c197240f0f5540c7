"""PostgreSQL: pools that cannot starve one another, and no state beyond a transaction.

That makes it safe behind a pooler in transaction mode, such as PgBouncer.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, event, exc, text
from sqlalchemy.engine import ExceptionContext

from hushwave_server.storage.db.postgres_locks import AdvisoryLocks
from hushwave_server.storage.db.schema import metadata
from hushwave_server.storage.errors import CannotOpen

# Without these, a database that stops answering would hang requests rather than give a 503.
_TIMEOUTS = {"connect_timeout": "5", "keepalives_idle": "10", "tcp_user_timeout": "20000"}
_READ_ONLY = "25006"

# The reserve is an eighth of the tables' size, within these bounds. Its rows are just too short to
# be compressed.
_LEAST_RESERVE_BYTES, _MOST_RESERVE_BYTES = 2**18, 64 * 2**20
_RESERVE_ROW_BYTES = 1900
_RESERVE_RETRY_SECONDS = 60
_SIZES = text(
    "SELECT sum(pg_total_relation_size(to_regclass(name)))::bigint, "
    "coalesce(pg_relation_size(to_regclass('hushwave_reserve')), 0) "
    "FROM unnest(CAST(:tables AS text[])) name"
)
# Whole numbers and flags say nothing of a device without its name, and the planner needs them.
_SAMPLED_COLUMNS = text(
    "SELECT attrelid::regclass::text, attname::text, format_type(atttypid, atttypmod), "
    "attstorage = 'e' FROM pg_attribute, unnest(CAST(:tables AS text[])) name "
    "WHERE attrelid = to_regclass(name) AND attlen = -1 AND NOT attisdropped "
    "AND attstattarget IS DISTINCT FROM 0"
)
_HAS_SAMPLES = text("SELECT 1 FROM pg_stats WHERE tablename = :table AND attname = :column")


class Postgres:
    """`Database` says what each method is for."""

    def __init__(self, url: URL) -> None:
        defaults = dict(_TIMEOUTS)
        if "," in ",".join(url.normalized_query.get("host", ())):
            defaults["target_session_attrs"] = "primary"
        url = url.set(query={**defaults, **url.query})
        # A pool for each kind of work. There are more writers than locks, so folds and erasures
        # always leave one for ingest.
        try:
            self._writer = _engine(url, pool_size=3, max_overflow=2)
        except ImportError:
            raise CannotOpen(
                "the postgres extra is missing (psycopg): pip install '.[postgres]' in a checkout"
            ) from None
        except exc.ArgumentError:
            raise CannotOpen(
                "the database URL must give one port, a number, for each host"
            ) from None
        self._locker = _reader(url, "READ COMMITTED", pool_size=2, max_overflow=2)
        self._reader = _reader(url, "REPEATABLE READ", pool_size=3, max_overflow=0)
        self._long_reader = _reader(url, "REPEATABLE READ", pool_size=4, max_overflow=-1)
        # Vacuums wait for one another anyway, and must not do so on ingest's connections.
        self._vacuumer = _engine(url, isolation_level="AUTOCOMMIT", poolclass=NullPool)
        self._vacuuming = threading.Lock()
        self._locks = AdvisoryLocks()
        self._tables = list(metadata.tables)
        self._no_reserve_until = 0.0

    def close(self) -> None:
        for engine in (self._writer, self._locker, self._reader, self._long_reader):
            engine.dispose()

    def read(self) -> AbstractContextManager[Connection]:
        return self._reader.connect()

    def read_at_length(self) -> AbstractContextManager[Connection]:
        return self._long_reader.connect()

    @contextmanager
    def write(self) -> Iterator[Connection]:
        with self._writer.begin() as connection:
            self._locks.check_still_held(connection)
            yield connection

    def lock(self, key: int, patience: float | None) -> AbstractContextManager[Connection]:
        return self._locks.hold(self._locker, key, patience)

    def prevent_copies(self) -> None:
        """ANALYZE would keep samples of names and blobs, and show them in `pg_stats`."""
        with self._changing_tables() as connection:
            columns = connection.execute(_SAMPLED_COLUMNS, {"tables": self._tables}).all()
            for table, column, column_type, is_external in columns:
                alter = f'ALTER TABLE {table} ALTER COLUMN "{column}"'
                connection.exec_driver_sql(f"{alter} SET STATISTICS 0")
                if connection.scalar(_HAS_SAMPLES, {"table": table, "column": column}):
                    # Only this drops the samples without a superuser. It rewrites no row.
                    connection.exec_driver_sql(f"{alter} TYPE {column_type}")
                    if is_external:
                        connection.exec_driver_sql(f"{alter} SET STORAGE EXTERNAL")

    def wipe(self) -> None:
        self.prevent_copies()
        # To give space back to the disk, VACUUM would wait for up to five seconds for readers.
        self._vacuum("(TRUNCATE false)")

    def _vacuum(self, options: str = "") -> None:
        with self._vacuuming, self._vacuumer.connect() as connection:
            connection.exec_driver_sql(f"VACUUM {options} {', '.join(self._tables)}")

    def keep_reserve(self) -> None:
        if time.monotonic() < self._no_reserve_until:
            return
        with self.read() as connection:
            used, held = connection.execute(_SIZES, {"tables": self._tables}).one()
        wanted = min(used // 8, _MOST_RESERVE_BYTES)
        if wanted < max(1.5 * held, _LEAST_RESERVE_BYTES):
            return
        rows = f"SELECT repeat('0', {_RESERVE_ROW_BYTES}) AS filler"
        rows += f" FROM generate_series(1, {wanted // _RESERVE_ROW_BYTES})"
        self._no_reserve_until = time.monotonic() + _RESERVE_RETRY_SECONDS
        # The second table proves that as much room again is left for ingest. If two replicas do
        # this at once, one of them gets the IntegrityError.
        with suppress(exc.IntegrityError), self._changing_tables() as connection:
            connection.exec_driver_sql("SET LOCAL lock_timeout = 100")
            connection.exec_driver_sql("DROP TABLE IF EXISTS hushwave_reserve")
            for table in ("hushwave_reserve", "hushwave_headroom"):
                connection.exec_driver_sql(f"CREATE UNLOGGED TABLE {table} AS {rows}")
            connection.exec_driver_sql("DROP TABLE hushwave_headroom")
        self._no_reserve_until = 0.0

    def release_reserve(self) -> None:
        with self._changing_tables() as connection:
            connection.exec_driver_sql("DROP TABLE IF EXISTS hushwave_reserve")
        # What failed for lack of room has left dead rows.
        self._vacuum()

    @contextmanager
    def _changing_tables(self) -> Iterator[Connection]:
        """A transaction that locks tables, and so must not outlast a replica that freezes."""
        with self._writer.begin() as connection:
            connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '10s'")
            yield connection


def _engine(url: URL, **options: Any) -> Engine:
    engine = create_engine(
        url,
        hide_parameters=True,
        pool_pre_ping=True,
        # A prepared statement belongs to a session, which a pooler gives to somebody else.
        connect_args={"prepare_threshold": None},
        **options,
    )

    @event.listens_for(engine, "handle_error")
    def leave_a_read_only_server(context: ExceptionContext) -> None:
        # A session stays read-only for life, and a new one may reach the new primary.
        if getattr(context.original_exception, "sqlstate", None) == _READ_ONLY:
            context.is_disconnect = True

    return engine


def _reader(url: URL, isolation_level: str, **pool: int) -> Engine:
    engine = _engine(url, isolation_level=isolation_level, **pool)

    @event.listens_for(engine, "before_cursor_execute")
    def ask_for_binary(_: Connection, cursor: Any, *__: object) -> None:
        # As text, every blob would cross the wire in hexadecimal.
        cursor.format = type(cursor.format).BINARY

    return engine
