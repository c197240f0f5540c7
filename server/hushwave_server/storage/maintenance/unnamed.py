"""Reports filed under a number that no device has. Nobody can export or erase them.

Release 0.1 made such reports when its database came back older under a running server.
"""

from collections.abc import Iterator
from contextlib import nullcontext

import numpy as np
from sqlalchemy import Connection

from hushwave_server.reports.rows import ReportRows
from hushwave_server.storage.catalog.devices import find_names
from hushwave_server.storage.catalog.streams import StoredStream
from hushwave_server.storage.db.database import Database
from hushwave_server.storage.maintenance import erasure
from hushwave_server.storage.scan import scan
from hushwave_shared.queries import EVERYTHING


def verify_names(
    database: Database, connection: Connection, stream: StoredStream, repair: bool
) -> list[str]:
    """Describe such reports. A repair erases them, or new devices would inherit them."""
    count = sum(np.count_nonzero(rows.codes) for rows in _unnamed(connection, stream))
    if not count:
        return []
    if repair:
        erasure.erase(database, connection, stream, EVERYTHING, _unnamed(connection, stream))
    return [f"{count} reports belong to no known device: they are lost"]


def _unnamed(connection: Connection, stream: StoredStream) -> Iterator[ReportRows]:
    for rows in scan(lambda: nullcontext(connection), stream, EVERYTHING):
        named = find_names(connection, stream.key, np.unique(rows.devices).tolist())
        if len(unnamed := rows[~np.isin(rows.devices, list(named))]):
            yield unnamed
