"""Keeps reports durably, on SQLite or PostgreSQL. `Store` is the way in.

Each layer imports only those to its left:

    errors < db < formats < catalog < ingest, scan < fold < maintenance < store

Storage may import `hushwave_server.reports`, but neither estimation nor anything of the web.
"""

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
from hushwave_server.storage.scan import ReportColumns, Snapshot, StoredReports
from hushwave_server.storage.store import Store

__all__ = [
    "Backlogged",
    "CannotOpen",
    "Damaged",
    "ReportColumns",
    "Snapshot",
    "Store",
    "StoredReports",
    "StoredStream",
    "StreamExists",
    "TooManyScans",
    "Unavailable",
    "UnknownStream",
]
