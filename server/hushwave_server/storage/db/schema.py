"""The tables. docs/storage.md describes the blobs; `hushwave_migrations` creates all this."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

metadata = MetaData()

# SQLite counts up by itself only in a column that is called exactly INTEGER.
_SERIAL = BigInteger().with_variant(Integer, "sqlite")


def _count(name: str) -> Column[Any]:
    return Column(name, BigInteger, nullable=False, server_default="0")


def _blobs(name: str, metadata: MetaData = metadata) -> Table:
    return Table(
        name,
        metadata,
        Column("stream", BigInteger, primary_key=True),
        Column("key", BigInteger, primary_key=True),
        Column("blob", LargeBinary, nullable=False),
    )


streams = Table(
    "streams",
    metadata,
    # Never used twice, so a row left by a deleted stream cannot join its successor.
    Column("key", _SERIAL, primary_key=True),
    Column("id", Text, nullable=False),
    Column("name", Text, nullable=False, unique=True),
    Column("parameters", JSON, nullable=False),
    # Drawn afresh with each change to the reports.
    _count("revision"),
    _count("reports"),
    _count("devices"),
    # Reports for a slot that already had one, and those of them that differed from it.
    _count("repeats"),
    _count("conflicts"),
    # Reports that a large fold has already merged, from inbox rows that it has yet to delete.
    _count("folded_early"),
    Column("first_index", BigInteger),
    Column("last_index", BigInteger),
    # For each hash group, the ordinal that its next new device gets.
    Column("places", JSON, nullable=False),
    # Goes up when devices lose their numbers, so that every replica forgets those it knows.
    _count("erasures"),
    # Reports with a lower index were erased, and later ones like them are dropped.
    _count("erased_before"),
    # Reports dropped on arrival, because their device or their time was erased.
    _count("dropped"),
    # The latest of its `device_marks`, or 0.
    _count("device_mark"),
    sqlite_autoincrement=True,
)

inbox = Table(
    "inbox",
    metadata,
    Column("id", _SERIAL, primary_key=True),
    Column("stream", BigInteger, nullable=False),
    Column("reports", BigInteger, nullable=False),
    # Set aside for `verify`, so that the rows behind it can be folded.
    Column("damaged", Boolean, nullable=False),
    Column("blob", LargeBinary, nullable=False),
    Index("inbox_by_stream", "stream", "id", "reports", "damaged"),
)

# By the row key of the tile's first device and first stretch.
tiles = _blobs("tiles")
# Folded reports that have not been moved into their tiles yet, by position.
patches = _blobs("patches")
# What the reports add up to. `storage.formats` says what the keys of each mean.
sums = _blobs("sums")
slot_totals = _blobs("slot_totals")
device_totals = _blobs("device_totals")
SUM_TABLES = (sums, slot_totals, device_totals)
# The same for large segments. No fold writes these, and any may be missing or out of date.
segment_sums = _blobs("segment_sums")
# The tiles of schema 0001. The table exists only until an upgrade has stored them anew.
old_tiles = _blobs("old_tiles", MetaData())

devices = Table(
    "devices",
    metadata,
    Column("stream", BigInteger, primary_key=True),
    # UTF-8 bytes, so that no collation decides which names are equal.
    Column("name", LargeBinary, primary_key=True),
    Column("number", BigInteger, nullable=False),
    Index("devices_by_number", "stream", "number", unique=True),
    sqlite_with_rowid=False,
)

# What the operator knows of each device, such as its feeder. A device may have no reports yet.
labels = Table(
    "labels",
    metadata,
    Column("stream", BigInteger, primary_key=True),
    Column("device", LargeBinary, primary_key=True),  # its name, as in `devices`
    Column("label", Text, primary_key=True),
    Column("value", Text, nullable=False),
    Index("labels_by_value", "stream", "label", "value", "device"),
    sqlite_with_rowid=False,
)

# A random mark for each change to a stream's devices. A database that has come back older, after
# a failover or a restore, lacks the later ones.
device_marks = Table(
    "device_marks",
    metadata,
    Column("stream", BigInteger, primary_key=True),
    Column("mark", BigInteger, primary_key=True),
    sqlite_with_rowid=False,
)

# Enough to turn away a late retry, without keeping the name.
erased_devices = Table(
    "erased_devices",
    metadata,
    Column("stream", BigInteger, primary_key=True),
    Column("digest", LargeBinary, primary_key=True),
    sqlite_with_rowid=False,
)

tokens = Table(
    "tokens",
    metadata,
    Column("id", Text, primary_key=True),
    Column("digest", LargeBinary, nullable=False),
    Column("role", Text, nullable=False),
    Column("stream", BigInteger),
    Column("device", Text),
    Column("export", Boolean, nullable=False),
    Column("label", Text),
    # Unix time, since SQLite would drop the zone of a timestamp.
    Column("created", BigInteger, nullable=False),
    Index("tokens_by_stream", "stream", "id"),
)

# Deleting a stream deletes its rows from each of these.
STREAM_TABLES = [table for table in metadata.sorted_tables if "stream" in table.c]
