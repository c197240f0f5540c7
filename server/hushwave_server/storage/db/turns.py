"""How many questions the store works on at once."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from weakref import WeakValueDictionary

from hushwave_server.storage.errors import TooManyScans
from hushwave_shared import limits

# How long a scan waits for its turn. Most are short, and one dashboard may start several at once.
_SCAN_PATIENCE_SECONDS = 2.0
_QUESTION_PATIENCE_SECONDS = 10.0


class Turns:
    """A question holds a connection, and a scan much memory too. No stream can take every turn."""

    def __init__(self) -> None:
        self._scans = threading.Semaphore(limits.MAX_CONCURRENT_SCANS)
        self._questions = threading.Semaphore(limits.MAX_CONCURRENT_QUESTIONS)
        self._by_stream: WeakValueDictionary[str, threading.Semaphore] = WeakValueDictionary()
        self._guard = threading.Lock()
        self._threads_in_turn: set[int] = set()

    @contextmanager
    def question(self, stream_id: str) -> Iterator[None]:
        thread = threading.get_ident()
        # A question that reads two selections takes one turn, or all might wait for a second.
        if thread in self._threads_in_turn:
            yield
            return
        with self._guard:
            of_stream = self._by_stream.setdefault(
                stream_id, threading.Semaphore(limits.MAX_CONCURRENT_QUESTIONS_OF_A_STREAM)
            )
        with ExitStack() as turns:
            for semaphore in (of_stream, self._questions):
                if not semaphore.acquire(timeout=_QUESTION_PATIENCE_SECONDS):
                    raise TooManyScans("too many questions are being answered; ask again shortly")
                turns.callback(semaphore.release)
            self._threads_in_turn.add(thread)
            turns.callback(self._threads_in_turn.remove, thread)
            yield

    @contextmanager
    def scan(self) -> Iterator[None]:
        if not self._scans.acquire(timeout=_SCAN_PATIENCE_SECONDS):
            raise TooManyScans(
                f"{limits.MAX_CONCURRENT_SCANS} scans are running; ask again shortly"
            )
        try:
            yield
        finally:
            self._scans.release()
