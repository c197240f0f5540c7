"""Whether the database would take a report now."""

import time

from sqlalchemy import delete, false, insert

from hushwave_server.storage.db.database import Database
from hushwave_server.storage.db.schema import inbox

# No stream has this key.
_NO_STREAM = 0
# More than fits in a page that is already in use. Once the disk has been full, a large batch.
_TRIAL_BYTES, _TRIAL_BYTES_AFTER_FULL = 2**13, 2**20
# Anybody may ask, so that must not cause many writes.
_SECONDS_BETWEEN_TRIALS = 5


class Readiness:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._next_trial = 0.0

    def check(self) -> None:
        """Raise Unavailable if the database is out of reach, read-only or full."""
        was_full = self._database.was_full
        with self._database.write() as writer:
            if was_full or time.monotonic() > self._next_trial:
                self._next_trial = time.monotonic() + _SECONDS_BETWEEN_TRIALS
                blob = bytes(_TRIAL_BYTES_AFTER_FULL if was_full else _TRIAL_BYTES)
                row = {"stream": _NO_STREAM, "reports": 0, "damaged": True, "blob": blob}
                writer.execute(insert(inbox), row)
                writer.execute(delete(inbox).where(inbox.c.stream == _NO_STREAM))
            else:
                writer.execute(delete(inbox).where(false()))
        if was_full:
            self._database.was_full = False
