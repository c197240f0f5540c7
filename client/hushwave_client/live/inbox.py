"""Where samples wait between a source's thread and the listener."""

import queue
import threading
from collections import Counter
from collections.abc import Callable
from enum import Enum, auto
from time import time_ns
from typing import NamedTuple

from hushwave_client.live.payloads import BadPayload, Contents, PayloadFormat

Note = Callable[[str], None]

# They pile up only until the server first describes the stream: 36 hours of a sample a second.
MAX_WAITING_SAMPLES = 2**17


class Sample(NamedTuple):
    topic: tuple[str, ...]  # the levels that the wildcards matched
    arrival: int  # microseconds since 1970
    contents: Contents


class Interruption(NamedTuple):
    """Samples may have been lost here."""

    topic: tuple[str, ...] | None  # None for every topic


class Signal(Enum):
    END = auto()  # of the input


class Tally:
    """Counts what is left out, by cause, and tells of the first, the tenth, the hundredth..."""

    def __init__(self, note: Note) -> None:
        self._note, self._lock = note, threading.Lock()
        self._counts: Counter[tuple[str, str]] = Counter()

    def add(self, what: str, cause: str, count: int = 1) -> None:
        with self._lock:
            before = self._counts[what, cause]
            total = self._counts[what, cause] = before + count
        if total and (not before or len(str(total)) > len(str(before))):
            self._note(f"A {what} was left out, as {cause} ({total:,} so far).")

    def total(self, what: str) -> int:
        with self._lock:
            return sum(count for (each, _), count in self._counts.items() if each == what)


class Inbox:
    """A source calls `receive`, `interrupt` and `end`, and the listener `take`."""

    def __init__(self, payload_format: PayloadFormat, tally: Tally) -> None:
        self._format, self._tally = payload_format, tally
        self._queue: queue.Queue[Sample | Interruption | Signal] = queue.Queue(MAX_WAITING_SAMPLES)
        self._has_overflowed = False
        self.retained = 0
        self.has_ended = False
        self.failure: Exception | None = None

    def receive(self, payload: bytes, topic: tuple[str, ...] = (), *, wait: bool = False) -> None:
        """With `wait`, a full inbox holds the source up, and otherwise the message is lost."""
        arrival = time_ns() // 1000
        try:
            self._put(Sample(topic, arrival, self._format.read(payload)), wait)
        except BadPayload as cause:
            self._tally.add("message", str(cause))
            self._put(Interruption(topic), wait)

    def interrupt(self) -> None:
        self._put(Interruption(None), wait=False)

    def end(self, failure: Exception | None = None) -> None:
        self.failure, self.has_ended = failure, True
        self._queue.put(Signal.END)

    def take(self, timeout: float) -> Sample | Interruption | Signal | None:
        try:
            return self._queue.get(timeout=timeout)
        except queue.Empty:
            return None

    def __len__(self) -> int:
        return self._queue.qsize()

    def _put(self, item: Sample | Interruption, wait: bool) -> None:
        try:
            if self._has_overflowed:
                self._queue.put(Interruption(None), wait)
                self._has_overflowed = False
            self._queue.put(item, wait)
        except queue.Full:
            self._has_overflowed = True
            if isinstance(item, Sample):
                self._tally.add("message", f"{MAX_WAITING_SAMPLES:,} others were waiting")
