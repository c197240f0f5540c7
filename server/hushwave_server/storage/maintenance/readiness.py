"""Whether the database would take a report now."""

import time

from sqlalchemy import delete, false, insert

from hushwave_server.storage.db.database import Database
from hushwave_server.storage.db.schema import inbox

# No stream has this key.
_NO_STREAM = 0
# Even the small trial is more than fits in a page that is already in use.
_SMALL_TRIAL_BYTES, _LARGE_TRIAL_BYTES = 2**13, 2**20
# Anybody may ask, so that must not cause many writes.
_SECONDS_BETWEEN_TRIALS = 5


class Readiness:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._next_trial = 0.0

    def check(self) -> None:
        """Raise Unavailable if the database is out of reach, read-only or full."""
        if self._database.was_full:
            self.check_room()
        elif time.monotonic() > self._next_trial:
            self._next_trial = time.monotonic() + _SECONDS_BETWEEN_TRIALS
            self._try_to_write(_SMALL_TRIAL_BYTES)
        else:
            with self._database.write() as writer:
                writer.execute(delete(inbox).where(false()))

    def check_room(self) -> None:
        """Raise DiskFull unless a large batch would fit."""
        self._try_to_write(_LARGE_TRIAL_BYTES)
        self._database.was_full = False

    def _try_to_write(self, size: int) -> None:
        row = {"stream": _NO_STREAM, "reports": 0, "damaged": True, "blob": bytes(size)}
        with self._database.write() as writer:
            writer.execute(insert(inbox), row)
            writer.execute(delete(inbox).where(inbox.c.stream == _NO_STREAM))
