"""The background thread that carries reports from the outbox to the server."""

import logging
import math
import random
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from hushwave_client import errors
from hushwave_client.connection import Connection, read_short, stream_path
from hushwave_client.reporter import batches
from hushwave_client.reporter.outbox import Outbox
from hushwave_client.reporter.state import State
from hushwave_client.reporter.streams import KnownStream, says_gone, stream_changed
from hushwave_shared.batch import Batch
from hushwave_shared.wire import BATCH_MEDIA_TYPE, STREAM_ID_HEADER, pack_batch

logger = logging.getLogger("hushwave")

# How long reports gather before a round of delivery.
LINGER_SECONDS = 1.0
FIRST_BACKOFF_SECONDS = 0.1
LONGEST_BACKOFF_SECONDS = 60.0
# While a caller waits, a server that has come back should be noticed soon.
LONGEST_AWAITED_BACKOFF_SECONDS = 1.0
# Otherwise one answer could silence a device for good.
LONGEST_RETRY_AFTER_SECONDS = 900.0

# A refused batch of up to this many devices is tried again for each, so that one spoils no other.
_MOST_DEVICES_APART = 64
# No real limit on bodies is lower, and splitting further would only multiply the refusals.
_LEAST_BYTES_TO_HALVE = 256
# Another process may deliver what a caller waits for, and cannot wake it.
_POLL_SECONDS = 0.25
# Its own source, so that neither a seed nor a fork makes a fleet retry in step.
_jitter = random.SystemRandom()


class _Stopped(BaseException):
    """Ends the thread from wherever it sleeps."""


class Courier:
    def __init__(
        self, connection: Connection, state: State, outbox: Outbox, stream: KnownStream
    ) -> None:
        self._connection, self._state, self._outbox = connection, state, outbox
        self._name = stream.parameters.name
        self._headers = {"Content-Type": BATCH_MEDIA_TYPE, STREAM_ID_HEADER: stream.id}
        self._last_progress = 0.0
        self._stopped = self._gone = False
        self.trouble: Exception | None = None
        self.forget_thread()
        self._start()

    def forget_thread(self) -> None:
        """A fork copies no thread. The child starts its own if it ever uses the reporter."""
        self._thread: threading.Thread | None = None
        self._wake, self._news = threading.Event(), threading.Condition()
        self._waiters = 0

    def hurry(self) -> None:
        self._wake.set()

    def is_cut_off(self) -> bool:
        """Whether the latest attempt failed, other than by being asked to slow down."""
        return self.trouble is not None and getattr(self.trouble, "status", None) != 429

    def check(self) -> None:
        """See that delivery runs, and raise if the server last said that the stream is gone."""
        if self._thread is None:
            with self._news:
                if self._thread is None:
                    self._connection.reconnect()
                    self._start()
        if self._gone:
            raise stream_changed(self._name, "was deleted (and perhaps made again)")

    def wait_until(
        self, done: Callable[[], bool], timeout: float = math.inf, patience: float = math.inf
    ) -> bool:
        """Give up after `timeout` seconds, or after `patience` seconds without progress."""
        start = time.monotonic()
        with self._news:
            self._waiters += 1
            self.hurry()
            try:
                while not done():
                    self.check()
                    deadline = min(start + timeout, max(start, self._last_progress) + patience)
                    if (remaining := deadline - time.monotonic()) <= 0:
                        return False
                    self._news.wait(min(remaining, _POLL_SECONDS))
            finally:
                self._waiters -= 1
        return True

    def stop(self) -> None:
        self._stopped = True
        self.hurry()
        # A request in flight may hang. The thread then ends by itself, and touches nothing.
        if self._thread is not None:
            self._thread.join(_POLL_SECONDS)

    def _start(self) -> None:
        self._thread = threading.Thread(target=self._run, name="hushwave-courier", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        with self._connection, suppress(_Stopped):
            while True:
                self._sleep(LINGER_SECONDS)
                try:
                    self._empty_outbox()
                except Exception as error:  # A full disk, say. The thread must outlive it.
                    self._note(error)

    def _empty_outbox(self) -> None:
        mark = self._outbox.mark()
        if not self._outbox.holds(mark):
            # Only at rest: while reports keep coming, the space would be needed again at once.
            self._state.shrink()
        while parcel := self._outbox.take(mark):
            self._outbox.settle(parcel, self._deliver(parcel.batch))
            self._announce()

    def _deliver(self, batch: Batch) -> list[tuple[Batch, errors.ServerError]]:
        """Return the parts of the batch that are refused for good. The rest is acknowledged."""
        body = pack_batch(batch)
        refusal = self._post_until_answered(body)
        self._last_progress = time.monotonic()
        if refusal is None:
            return []
        if refusal.status == 413 and batch.reports > 1 and len(body) > _LEAST_BYTES_TO_HALVE:
            parts = batches.halves(batch)
        elif 1 < len(set(batch.run_names())) <= _MOST_DEVICES_APART:
            parts = batches.by_device(batch)
        else:
            logger.error("%d reports were refused, and are kept: %s", batch.reports, refusal)
            return [(batch, refusal)]
        return [refused for part in parts for refused in self._deliver(part)]

    def _post_until_answered(self, body: bytes) -> errors.ServerError | None:
        backoff, refusal = FIRST_BACKOFF_SECONDS, None
        while True:
            try:
                self._post(body)
            except (errors.Rejected, errors.Forbidden) as error:
                refusal = error
            except (errors.Unreachable, errors.ServerError) as error:
                self._gone = says_gone(error)
                self._note(error)
                self._pause(backoff, getattr(error, "retry_after", None) or 0)
                backoff = min(2 * backoff, LONGEST_BACKOFF_SECONDS)
                continue
            self._gone, self.trouble = False, None
            return refusal

    def _post(self, body: bytes) -> None:
        path = f"{stream_path(self._name)}/reports"
        with self._connection.stream("POST", path, content=body, headers=self._headers) as answer:
            read_short(answer)
        # A captive portal answers 200 to anything.
        if answer.status_code != 202:
            raise errors.ServerError(answer.status_code, "the answer is not an acknowledgement")

    def _pause(self, backoff: float, retry_after: float) -> None:
        earliest = time.monotonic() + min(retry_after, LONGEST_RETRY_AFTER_SECONDS)
        share = _jitter.uniform(0.5, 1)
        while True:
            pause = min(backoff, LONGEST_AWAITED_BACKOFF_SECONDS) if self._waiters else backoff
            if (remaining := earliest + share * pause - time.monotonic()) <= 0:
                return
            self._sleep(min(remaining, LINGER_SECONDS))
            self._outbox.secure()

    def _sleep(self, seconds: float) -> None:
        if not self._stopped:
            self._wake.wait(seconds)
            self._wake.clear()
        if self._stopped:
            raise _Stopped

    def _note(self, error: Exception) -> None:
        if self.trouble is None and not self._stopped:
            logger.warning("Delivery to %r is held up, and will be retried: %s", self._name, error)
        self.trouble = error
        self._announce()

    def _announce(self) -> None:
        with self._news:
            self._news.notify_all()
