"""Inbox, fold, tiles and sums, on SQLite or PostgreSQL. No web."""

from hushwave_server.storage.catalog.streams import StoredStream
from hushwave_server.storage.errors import (
    Backlogged,
    CannotOpen,
    Damaged,
    StreamExists,
    TooManyScans,
    Unavailable,
    UnknownStream,
)
from hushwave_server.storage.scan import ReportColumns, StoredReports
from hushwave_server.storage.store import Store

__all__ = [
    "Backlogged",
    "CannotOpen",
    "Damaged",
    "ReportColumns",
    "Store",
    "StoredReports",
    "StoredStream",
    "StreamExists",
    "TooManyScans",
    "Unavailable",
    "UnknownStream",
]
