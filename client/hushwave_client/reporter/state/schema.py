"""The state's tables, their checksums, and the migration from format 1.

SQLite has no checksums, and a changed name or key would make a spent slot look free. So each row
that says what is spent ends in one. docs/reporter.md describes the format.
"""

import secrets
import sqlite3
import zlib
from typing import Any

FORMAT_VERSION = 2
APPLICATION_ID = int.from_bytes(b"HWST")

Row = tuple[Any, ...]

# The columns before the checksum, and the primary key. The `page` columns hold the key of a bitmap,
# or the number of a row of tallies.
_CHECKED_TABLES = {
    "header": ("seed INTEGER, syncs INTEGER", "seed"),
    "streams": ("key INTEGER, name TEXT, id TEXT, parameters TEXT", "key"),
    "addresses": ("address TEXT, name TEXT, stream INTEGER", "address, name"),
    "devices": ("first INTEGER, names TEXT", "first"),
    "spent": ("stream INTEGER, page INTEGER, content BLOB", "stream, page"),
    "tallies": ("stream INTEGER, page INTEGER, content BLOB", "stream, page"),
    "loose": ("stream INTEGER, slot INTEGER, sender TEXT, z1 BLOB, z2 BLOB", "stream, slot"),
    "sent_files": ("stream TEXT, path BLOB, device TEXT", "stream, path, device"),
}
_STATEMENTS = [
    *(
        f"CREATE TABLE {table} ({columns}, checksum INTEGER, PRIMARY KEY ({key}))"
        # A table without row ids reads a whole row to compare its key, and these can be long.
        + ("" if table == "devices" else " WITHOUT ROWID")
        for table, (columns, key) in _CHECKED_TABLES.items()
    ),
    # A damaged batch cannot free a slot, so it is set aside when its turn comes and stops no other.
    "CREATE TABLE outbox (id INTEGER PRIMARY KEY AUTOINCREMENT, stream INTEGER, sender TEXT,"
    " reports INTEGER, refusal TEXT, is_early INTEGER, fleet INTEGER,"
    " checksum INTEGER, batch BLOB)",
    "CREATE INDEX outbox_queue ON outbox (stream, sender, refusal)",
]
_PUT = {
    table: f"REPLACE INTO {table} VALUES ({'?, ' * (columns.count(',') + 1)}?)"
    for table, (columns, _) in _CHECKED_TABLES.items()
}


class Damaged(sqlite3.DatabaseError):
    """Damage that SQLite itself did not notice."""


def put(database: sqlite3.Connection, table: str, row: Row) -> None:
    """Store a row with its checksum, in place of any with the same key."""
    database.execute(_PUT[table], (*row, _checksum(row)))


def rows(database: sqlite3.Connection, table: str, where: str = "1", *values: Any) -> list[Row]:
    """The rows that meet an SQL condition, checked and without their checksums."""
    found = database.execute(f"SELECT * FROM {table} WHERE {where}", values)
    return [checked(table, row) for row in found]


def create(database: sqlite3.Connection) -> None:
    for statement in _STATEMENTS:
        database.execute(statement)
    put(database, "header", (secrets.randbits(63), 0))
    database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def verify(database: sqlite3.Connection) -> None:
    """Read the whole state. A look-up alone would take a row that damage has hidden for absent."""
    _check_pages(database)
    statements = {sql for (sql,) in database.execute("SELECT sql FROM sqlite_master")}
    if not statements.issuperset(_STATEMENTS) or len(rows(database, "header")) != 1:
        raise Damaged("its tables are damaged")
    for table in _CHECKED_TABLES:
        for row in database.execute(f"SELECT * FROM {table}"):
            checked(table, row)


def migrate_from_1(database: sqlite3.Connection) -> None:
    """Inside a transaction, give format 1's rows their checksums, and queue its refusals again.

    Format 1 set a batch aside on a proxy's word too, and did not record whose word it was.
    """
    _check_pages(database)
    tables = ["streams", "addresses", "spent", "tallies", "loose"]
    if database.execute("SELECT 1 FROM sqlite_master WHERE name = 'sent_files'").fetchone():
        tables.append("sent_files")
    database.execute("DROP INDEX outbox_queue")
    for table in (*tables, "devices", "outbox"):
        database.execute(f"ALTER TABLE {table} RENAME TO old_{table}")
    create(database)
    for table in tables:
        for row in database.execute(f"SELECT * FROM old_{table}"):
            put(database, table, row)
    devices = database.execute("SELECT number, name FROM old_devices ORDER BY number").fetchall()
    if any(row[0] != place or not isinstance(row[1], str) for place, row in enumerate(devices)):
        raise Damaged("its table of devices is damaged")
    if devices:
        put(database, "devices", (0, "\n".join(name for _, name in devices)))
    database.execute(
        "INSERT INTO outbox SELECT id, stream, sender, reports, NULL, 0, NULL, checksum, batch"
        " FROM old_outbox"
    )
    for table in (*tables, "devices", "outbox"):
        database.execute(f"DROP TABLE old_{table}")


def _check_pages(database: sqlite3.Connection) -> None:
    if database.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
        raise Damaged("its pages are damaged")


def checked(table: str, row: Row) -> Row:
    """A stored row without its checksum. Damage raises."""
    if _checksum(row[:-1]) != row[-1]:
        raise Damaged(f"a row of its table {table!r} is damaged")
    return row[:-1]


def _checksum(row: Row) -> int:
    return zlib.crc32(b"\0".join(map(_as_bytes, row)))


def _as_bytes(value: object) -> bytes:
    if type(value) is int:
        return b"%d" % value
    if isinstance(value, bytes):
        return value
    # Text gets a mark of its own, since one flipped bit turns it into a blob of the same bytes.
    return (f"'{value}" if isinstance(value, str) else str(value)).encode()
