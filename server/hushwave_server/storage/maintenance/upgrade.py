"""Bring a database up to this release: first its schema, then the reports of the first release.

Those wait in `old_tiles`. They are added to their streams as a fold would add them, and each
commit deletes the old tiles that it has used. So an upgrade that is killed goes on where it was.
"""

import logging
import time
from functools import partial

from sqlalchemy import Connection, delete, func, insert, inspect, select

from hushwave_server.reports.summing import count_slots
from hushwave_server.storage.catalog import streams
from hushwave_server.storage.catalog.streams import StoredStream
from hushwave_server.storage.db import schema
from hushwave_server.storage.db.database import Database
from hushwave_server.storage.db.migrate import MIGRATION_LOCK, migrate
from hushwave_server.storage.db.schema import old_tiles
from hushwave_server.storage.errors import CannotOpen, Damaged, Unavailable
from hushwave_server.storage.fold.tile_writer import TileWriter
from hushwave_server.storage.formats import version1
from hushwave_server.storage.formats.blobs import fetch_blobs, is_intact, write_blobs

logger = logging.getLogger(__name__)

# Up to 4 million reports, as in a fold.
_TILES_PER_COMMIT = 256
_SECONDS_BETWEEN_MESSAGES = 5.0


def upgrade(database: Database) -> None:
    """Do whatever is due. Raise CannotOpen if that fails, or the schema is an unknown one."""
    migrate(database)
    try:
        # A replica that waits for this lock finds the work done.
        with database.lock(MIGRATION_LOCK):
            with database.read() as connection:
                if not inspect(connection).has_table(old_tiles.name):
                    return
                keys = connection.scalars(select(old_tiles.c.stream).distinct()).all()
                waiting = [streams.find_by_key(connection, key) for key in sorted(keys)]
                count = select(func.count()).select_from(old_tiles)
                progress = _Progress(connection.execute(count).scalar_one())
            for stream in filter(None, waiting):
                with database.lock(stream.key) as connection:
                    _convert(database, connection, stream, progress)
            with database.write() as writer:
                old_tiles.drop(writer)
            progress.finish()
    except (Unavailable, Damaged) as error:
        raise CannotOpen(f"cannot upgrade {database.url}: {error}") from None


class _Progress:
    def __init__(self, total: int) -> None:
        self._total, self._done = total, 0
        self._said_at = time.monotonic()
        if total:
            logger.warning(
                "Upgrading %s tiles of reports. It is safe to stop, and start again.", f"{total:,}"
            )

    def advance(self, tiles: int) -> None:
        self._done += tiles
        if time.monotonic() - self._said_at >= _SECONDS_BETWEEN_MESSAGES:
            self._said_at = time.monotonic()
            logger.warning("Upgrading: %d%%", 100 * self._done // self._total)

    def finish(self) -> None:
        if self._total:
            logger.warning("The upgrade is complete.")


def _convert(
    database: Database, connection: Connection, stream: StoredStream, progress: _Progress
) -> None:
    of_stream = old_tiles.c.stream == stream.key
    next_keys = (
        select(old_tiles.c.key).where(of_stream).order_by(old_tiles.c.key).limit(_TILES_PER_COMMIT)
    )
    after = -1
    while keys := connection.scalars(next_keys.where(old_tiles.c.key > after)).all():
        blobs = fetch_blobs(connection, old_tiles, stream.key, keys)
        if intact := {
            key: blob for key, blob in blobs.items() if is_intact(blob, version1.VERSION)
        }:
            rows = version1.decode_tiles(intact, stream.parameters.mechanism)
            tile_writer = TileWriter(
                database, connection, stream, streams.read_row(connection, stream)
            )
            tile_writer.plan(count_slots(rows))
            tile_writer.add(rows)
            used = dict.fromkeys(intact, b"")
            tile_writer.commit(partial(write_blobs, table=old_tiles, stream=stream.key, blobs=used))
        progress.advance(len(keys))
        after = keys[-1]

    # Damaged tiles go over as they are, for `verify` to find. They go last, since adding a
    # neighbour's reports would stop at them.
    with database.write() as writer:
        damaged = writer.execute(
            insert(schema.tiles)
            .from_select(["stream", "key", "blob"], select(old_tiles).where(of_stream))
            .execution_options(preserve_rowcount=True)
        ).rowcount
        writer.execute(delete(old_tiles).where(of_stream))
    if damaged:
        logger.error(
            "stream %r: %d tile(s) were damaged already; run verify",
            stream.parameters.name,
            damaged,
        )
