"""Disk space for erasing, which is how an operator clears a full disk."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from hushwave_server.storage.db.database import Database
from hushwave_server.storage.errors import DiskFull

_Value = TypeVar("_Value")

# Each try keeps the work of those before it, and can reuse the space that they freed.
_TRIES = 8
# The reserve follows the database's size and the disk's, so it is looked at this often.
_REPORTS_BETWEEN_CHECKS, _SECONDS_BETWEEN_CHECKS = 250_000, 60


class Room:
    """Keeps a reserve of disk space, and spends it on erasures alone."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._guard = threading.Lock()
        self._erasures = 0
        # While it is, ingest must not take the space.
        self.is_reserve_in_use = False
        self._keep_reserve()

    def has_to_spare(self) -> bool:
        return not (self.is_reserve_in_use or self._database.was_full)

    def note_folded(self, reports: int) -> None:
        self._reports_until_check -= reports
        if self._reports_until_check <= 0 or time.monotonic() > self._next_check:
            self._keep_reserve()

    @contextmanager
    def erasing(self) -> Iterator[None]:
        """Surrounds the calls of `run` that make one erasure."""
        with self._guard:
            self._erasures += 1
        try:
            yield
        finally:
            with self._guard:
                self._erasures -= 1
                was_spent = self.is_reserve_in_use and not self._erasures
                if was_spent:
                    self.is_reserve_in_use = False
            if was_spent:
                self._keep_reserve()

    def run(self, step: Callable[..., _Value], *arguments: object) -> _Value:
        """Call `step`, and if the disk is full make room and call it again."""
        for _ in range(_TRIES - 1):
            try:
                return step(*arguments)
            except DiskFull:
                self.is_reserve_in_use = True
                self._database.release_reserve()
        return step(*arguments)

    def _keep_reserve(self) -> None:
        self._reports_until_check = _REPORTS_BETWEEN_CHECKS
        self._next_check = time.monotonic() + _SECONDS_BETWEEN_CHECKS
        if not self.is_reserve_in_use:
            self._database.keep_reserve()
