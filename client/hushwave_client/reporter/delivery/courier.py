"""The background thread that carries reports from the outbox to the server."""

import logging
import math
import random
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from pydantic import BaseModel, ValidationError

from hushwave_client import errors
from hushwave_client.connection import Connection, foreign_answer, read_short, stream_path
from hushwave_client.reporter.delivery import batches
from hushwave_client.reporter.delivery.outbox import Outbox, Refusal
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
# How often reports are offered again that came before their slots. A new run offers them at once.
EARLY_RETRY_SECONDS = 900.0

# A refused batch of up to this many devices is sent again device by device, so that a fault in one
# does not hold back the others.
_MAX_DEVICES_TO_SPLIT = 64
# Stop halving a body that is called too large at this size: no real server's limit is lower.
_MIN_BYTES_TO_HALVE = 256
# A request that breaks off may have been too large or too slow, as nginx hangs up rather than send
# its 408. Below this size, that is unlikely to be the cause.
_MIN_BYTES_TO_BLAME = 2**14
# After a body was too large, each acknowledgement lets the next be this much larger.
_REGROWTH = 1.02
# Waiting callers also poll, since another process may deliver their reports and cannot wake them.
_POLL_SECONDS = 0.25
# Jitter comes from the operating system, so that devices that share a seed or were forked from one
# process do not all retry at the same moment.
_jitter = random.SystemRandom()


class _Stopped(BaseException):
    """Ends the thread from wherever it sleeps."""


class _Acknowledgement(BaseModel):
    accepted: int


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
        self._last_early_retry = time.monotonic()
        self._most_bytes = math.inf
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
        if time.monotonic() - self._last_early_retry > EARLY_RETRY_SECONDS:
            self._last_early_retry = time.monotonic()
            self._outbox.retry_early()
        watermark = self._outbox.watermark()
        if not self._outbox.has_waiting(watermark):
            # Shrink only when idle: while reports keep coming, the space is soon needed again.
            self._state.shrink()
        while parcel := self._outbox.take(watermark):
            self._outbox.settle(parcel, self._deliver(parcel.batch))
            self._wake_waiters()

    def _deliver(self, batch: Batch) -> list[Refusal]:
        """Return the parts of the batch that the server refuses. The rest is acknowledged."""
        body = pack_batch(batch)
        backoff = FIRST_BACKOFF_SECONDS
        while len(body) <= self._most_bytes or batch.reports == 1:
            try:
                self._post(body, batch.reports)
            except (errors.Unreachable, errors.ServerError) as error:
                if batch.reports > 1 and _may_be_too_large(error, len(body)):
                    self._most_bytes = max(len(body) * 2 / 3, _MIN_BYTES_TO_HALVE)
                    if isinstance(error, errors.Interrupted):  # It may as well be an outage.
                        self._note_error(error)
                    continue
                if isinstance(error, errors.Rejected | errors.Forbidden):
                    self._note_answer()
                    return self._deliver_the_blameless(batch, error)
                self._stream_is_gone = says_gone(error)
                self._note_error(error)
                self._pause(backoff, getattr(error, "retry_after", None) or 0)
                backoff = min(2 * backoff, LONGEST_BACKOFF_SECONDS)
            else:
                self._note_answer()
                self._most_bytes *= _REGROWTH
                return []
        return [refusal for half in batches.halves(batch) for refusal in self._deliver(half)]

    def _deliver_the_blameless(self, batch: Batch, error: errors.ServerError) -> list[Refusal]:
        """Send again what the refusal of a batch may not concern, and return the rest."""
        refusals, to_send = [Refusal(batch, error)], []
        if error.allowed_indices is not None:
            old, allowed, early = batches.by_range(batch, error.allowed_indices)
            if allowed.reports < batch.reports:
                refusals = [Refusal(old, error), Refusal(early, error, is_early=True)]
                to_send = [allowed]
        elif 1 < len(set(batch.run_names())) <= _MAX_DEVICES_TO_SPLIT:
            refusals, to_send = [], batches.by_device(batch)
        if count := sum(each.batch.reports for each in refusals):
            logger.error("%d reports were refused, and are kept: %s", count, error)
        refusals += [each for part in to_send if part.reports for each in self._deliver(part)]
        return [each for each in refusals if each.batch.reports]

    def _post(self, body: bytes, reports: int) -> None:
        path = f"{stream_path(self._name)}/reports"
        with self._connection.stream("POST", path, content=body, headers=self._headers) as answer:
            content = read_short(answer)
        with suppress(ValidationError):
            accepted = _Acknowledgement.model_validate_json(content, strict=True).accepted
            if (answer.status_code, accepted) == (202, reports):
                return
        raise foreign_answer(answer)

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

    def _note_answer(self) -> None:
        self._last_progress = time.monotonic()
        self._stream_is_gone = False
        self.last_error = None

    def _note_error(self, error: Exception) -> None:
        if self.last_error is None and not self._stopped:
            logger.warning("Delivery to %r is held up, and will be retried: %s", self._name, error)
        self.last_error = error
        self._wake_waiters()

    def _wake_waiters(self) -> None:
        with self._changed:
            self._changed.notify_all()


def _may_be_too_large(error: errors.Unreachable | errors.ServerError, size: int) -> bool:
    """Whether a smaller body might fare better, whoever answered."""
    if isinstance(error, errors.ServerError):
        return error.status in (408, 413) and size > _MIN_BYTES_TO_HALVE
    return isinstance(error, errors.Interrupted) and size > _MIN_BYTES_TO_BLAME
