"""Backup, restore and copy. A backup of either kind of database is one SQLite file."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import Connection, Table, func, insert, select

from hushwave_server.storage.db.database import Database
from hushwave_server.storage.db.schema import STREAM_TABLES, inbox, streams, tokens
from hushwave_server.storage.db.url import sqlite_file
from hushwave_server.storage.errors import CannotOpen
from hushwave_server.storage.maintenance.upgrade import upgrade

# Rows copied at once, to keep memory flat. A row with a blob can be a megabyte or more.
_BLOBS_PER_STEP = 32
_ROWS_PER_STEP = 10_000


def back_up(url: str, file: Path) -> None:
    """Save one snapshot. The file appears whole or not at all."""
    if file.exists():
        raise CannotOpen(f"{file} exists already; choose another name")
    if not file.parent.is_dir():
        raise CannotOpen(f"the directory {file.parent} does not exist; make it first")
    with TemporaryDirectory(dir=file.parent) as directory:
        draft = Path(directory, "backup.db")
        if source := sqlite_file(url):
            _snapshot(source, draft)
        else:
            copy_database(url, f"sqlite:///{draft}")
        # Without a write-ahead log, the file can be read from where nothing may be written.
        with closing(sqlite3.connect(draft)) as connection:
            connection.execute("PRAGMA journal_mode=DELETE")
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        draft.rename(file)


def restore_from(file: Path, url: str) -> int:
    """Fill an empty database, and count its streams. The backup is only read."""
    with TemporaryDirectory() as directory:
        # It may be from an earlier release, so it is this copy that gets migrated.
        draft = Path(directory, "backup.db")
        _snapshot(file, draft)
        return copy_database(f"sqlite:///{draft}", url)


def copy_database(source_url: str, target_url: str) -> int:
    """Copy one snapshot into an empty database in one transaction, and count its streams."""
    with closing(Database(source_url)) as source, closing(Database(target_url)) as target:
        upgrade(source)
        upgrade(target)
        with source.read() as reader, target.write() as writer:
            if _count(writer, streams) or _count(writer, tokens):
                raise CannotOpen(f"{target.url} holds streams or tokens; use an empty database")
            for table in (streams, *STREAM_TABLES):
                _copy_table(reader, writer, table)
            if not target.is_sqlite:
                _advance_sequences(writer)
            return _count(writer, streams)


def _snapshot(file: Path, draft: Path) -> None:
    """Copy a SQLite file that may be in use.

    VACUUM INTO includes commits that are still in the write-ahead log, and leaves out the file's
    free space, where erased data may linger.
    """
    draft.touch(mode=0o600)
    try:
        with closing(sqlite3.connect(f"{file.resolve().as_uri()}?mode=ro", uri=True)) as source:
            # Fails unless this is a Hushwave database.
            source.execute("SELECT erased_before FROM streams LIMIT 0")
            source.execute("VACUUM INTO ?", [str(draft.resolve())])
    except sqlite3.Error as error:
        raise CannotOpen(f"cannot copy {file} as a Hushwave database: {error}") from None


def _copy_table(reader: Connection, writer: Connection, table: Table) -> None:
    step = _BLOBS_PER_STEP if "blob" in table.c else _ROWS_PER_STEP
    rows = select(table).execution_options(yield_per=step)
    if table is not streams:
        # The target may reuse a deleted stream's key, so nothing left under one may come along.
        rows = rows.where(table.c.stream.is_(None) | table.c.stream.in_(select(streams.c.key)))
    for part in reader.execute(rows).partitions():
        writer.execute(insert(table), [row._asdict() for row in part])


def _advance_sequences(writer: Connection) -> None:
    for column in (streams.c.key, inbox.c.id):
        sequence = func.pg_get_serial_sequence(column.table.name, column.name)
        writer.execute(select(func.setval(sequence, func.max(column))))


def _count(connection: Connection, table: Table) -> int:
    return connection.execute(select(func.count()).select_from(table)).scalar_one()
