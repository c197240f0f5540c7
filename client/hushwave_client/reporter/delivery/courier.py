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
from hushwave_client.reporter.delivery import batches
from hushwave_client.reporter.delivery.outbox import Outbox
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
# Cap Retry-After, so that one wrong header cannot silence a device for good.
LONGEST_RETRY_AFTER_SECONDS = 900.0

# A refused batch of up to this many devices is sent again device by device, so that a fault in one
# does not hold back the others.
_MAX_DEVICES_TO_SPLIT = 64
# Stop halving a body that is called too large at this size: no real server's limit is lower.
_MIN_BYTES_TO_HALVE = 256
# Waiting callers also poll, since another process may deliver their reports and cannot wake them.
_POLL_SECONDS = 0.25
# Jitter comes from the operating system, so that devices that share a seed or were forked from one
# process do not all retry at the same moment.
_jitter = random.SystemRandom()


class _Stopped(BaseException):
    """Ends the thread from wherever it sleeps."""


class Courier:
    """Sends what is in the outbox, and retries until the server accepts or refuses it."""

    def __init__(
        self, connection: Connection, state: State, outbox: Outbox, stream: KnownStream
    ) -> None:
        self._connection = connection
        self._state = state
        self._outbox = outbox
        self._name = stream.parameters.name
        self._headers = {"Content-Type": BATCH_MEDIA_TYPE, STREAM_ID_HEADER: stream.id}
        self._last_progress = 0.0
        self._stopped = self._stream_is_gone = False
        self.last_error: Exception | None = None
        self.forget_thread()
        self._start()

    def forget_thread(self) -> None:
        """A fork copies no thread. The child starts its own if it ever uses the reporter."""
        self._thread: threading.Thread | None = None
        self._wake = threading.Event()
        self._changed = threading.Condition()
        self._waiters = 0

    def hurry(self) -> None:
        """Start the next round of delivery now."""
        self._wake.set()

    def is_in_outage(self) -> bool:
        """Whether the latest attempt failed, other than by being asked to slow down."""
        return self.last_error is not None and getattr(self.last_error, "status", None) != 429

    def check(self) -> None:
        """See that delivery runs, and raise if the server last said that the stream is gone."""
        if self._thread is None:
            with self._changed:
                if self._thread is None:
                    self._connection.reconnect()
                    self._start()
        if self._stream_is_gone:
            raise stream_changed(self._name, "was deleted (and perhaps made again)")

    def wait_until(
        self, done: Callable[[], bool], timeout: float = math.inf, patience: float = math.inf
    ) -> bool:
        """Wait for `done()`, and say whether it came true.

        Gives up after `timeout` seconds, or after `patience` seconds in which no batch is answered.
        """
        start = time.monotonic()
        with self._changed:
            self._waiters += 1
            self.hurry()
            try:
                while not done():
                    self.check()
                    deadline = min(start + timeout, max(start, self._last_progress) + patience)
                    if (remaining := deadline - time.monotonic()) <= 0:
                        return False
                    self._changed.wait(min(remaining, _POLL_SECONDS))
            finally:
                self._waiters -= 1
        return True

    def stop(self) -> None:
        self._stopped = True
        self.hurry()
        # Do not wait out a request that hangs. The thread ends when the request does, and by then
        # the closed state refuses any change.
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
                    self._note_error(error)

    def _empty_outbox(self) -> None:
        watermark = self._outbox.watermark()
        if not self._outbox.has_waiting(watermark):
            # Shrink only when idle: while reports keep coming, the space is soon needed again.
            self._state.shrink()
        while parcel := self._outbox.take(watermark):
            self._outbox.settle(parcel, self._deliver(parcel.batch))
            self._wake_waiters()

    def _deliver(self, batch: Batch) -> list[tuple[Batch, errors.ServerError]]:
        """Return the parts of the batch that are refused for good. The rest is acknowledged."""
        body = pack_batch(batch)
        refusal = self._post_until_answered(body)
        self._last_progress = time.monotonic()
        if refusal is None:
            return []
        if refusal.status == 413 and batch.reports > 1 and len(body) > _MIN_BYTES_TO_HALVE:
            parts = batches.halves(batch)
        elif 1 < len(set(batch.run_names())) <= _MAX_DEVICES_TO_SPLIT:
            parts = batches.by_device(batch)
        else:
            logger.error("%d reports were refused, and are kept: %s", batch.reports, refusal)
            return [(batch, refusal)]
        return [refused for part in parts for refused in self._deliver(part)]

    def _post_until_answered(self, body: bytes) -> errors.ServerError | None:
        backoff = FIRST_BACKOFF_SECONDS
        refusal = None
        while True:
            try:
                self._post(body)
            except (errors.Rejected, errors.Forbidden) as error:
                refusal = error
            except (errors.Unreachable, errors.ServerError) as error:
                self._stream_is_gone = says_gone(error)
                self._note_error(error)
                self._pause(backoff, getattr(error, "retry_after", None) or 0)
                backoff = min(2 * backoff, LONGEST_BACKOFF_SECONDS)
                continue
            self._stream_is_gone = False
            self.last_error = None
            return refusal

    def _post(self, body: bytes) -> None:
        path = f"{stream_path(self._name)}/reports"
        with self._connection.stream("POST", path, content=body, headers=self._headers) as answer:
            read_short(answer)
        # Only 202 acknowledges: a Wi-Fi login page, for one, answers 200 to anything.
        if answer.status_code != 202:
            raise errors.ServerError(answer.status_code, "the answer is not an acknowledgement")

    def _pause(self, backoff: float, retry_after: float) -> None:
        """Sleep for `retry_after` plus a random part of `backoff`, and sync new reports."""
        earliest = time.monotonic() + min(retry_after, LONGEST_RETRY_AFTER_SECONDS)
        jitter = _jitter.uniform(0.5, 1)
        while True:
            pause = min(backoff, LONGEST_AWAITED_BACKOFF_SECONDS) if self._waiters else backoff
            if (remaining := earliest + jitter * pause - time.monotonic()) <= 0:
                return
            self._sleep(min(remaining, LINGER_SECONDS))
            self._outbox.sync()

    def _sleep(self, seconds: float) -> None:
        if not self._stopped:
            self._wake.wait(seconds)
            self._wake.clear()
        if self._stopped:
            raise _Stopped

    def _note_error(self, error: Exception) -> None:
        if self.last_error is None and not self._stopped:
            logger.warning("Delivery to %r is held up, and will be retried: %s", self._name, error)
        self.last_error = error
        self._wake_waiters()

    def _wake_waiters(self) -> None:
        with self._changed:
            self._changed.notify_all()
