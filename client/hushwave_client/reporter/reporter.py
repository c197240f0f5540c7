"""`Reporter`: what a device or a simulator embeds."""

import atexit
import logging
import math
import os
import sys
import time
from contextlib import ExitStack
from datetime import timedelta
from typing import NoReturn, Self

from hushwave_client import errors
from hushwave_client.connection import Connection
from hushwave_client.reporter import settings, workers
from hushwave_client.reporter.adapters import device_name
from hushwave_client.reporter.budget import Budget, total_spent
from hushwave_client.reporter.delivery.courier import Courier
from hushwave_client.reporter.delivery.outbox import Outbox, SetAsideBatch
from hushwave_client.reporter.privacy.epoch_recorder import EpochRecorder
from hushwave_client.reporter.privacy.intake import Intake
from hushwave_client.reporter.privacy.recorder import Recorder
from hushwave_client.reporter.recorded import Unreported
from hushwave_client.reporter.state import State, transaction
from hushwave_client.reporter.state.devices import KnownDevices
from hushwave_client.reporter.streams import Terms, open_stream
from hushwave_shared.errors import HushwaveError, InvalidInput

logger = logging.getLogger("hushwave")

# How long `flush` and `close` wait while no batch is answered.
PATIENCE_SECONDS = 30.0
# How long `close` waits in an outage if the state is durable. The next run sends what is left.
OUTAGE_PATIENCE_SECONDS = 2.0

_REQUEST_SECONDS = 30.0
# A call with this many reports fills a request, so they leave without waiting for others.
_REPORTS_TO_HURRY = 50_000

_open_reporters: set["Reporter"] = set()


class Reporter(Intake):
    """Privatizes each reading once, and delivers the reports in the background.

        with Reporter(url, stream="homes", token=token, device="m1", max_alpha=1.0) as reporter:
            reporter.record(0.42, index=7)

    Threads, asyncio tasks and forked children may share one reporter, and a pool's workers may each
    make their own.

    Args:
        url, token: By default HUSHWAVE_URL and HUSHWAVE_TOKEN.
        stream: The stream's name.
        device: The device of calls that name none. Make it a pseudonym.
        max_alpha: The most privacy that one reading may cost, whatever the server asks. On a
            `sketch` stream it covers all the readings of an epoch.
        min_epoch: Refuse a stream unless one α covers at least this long, such as "7d". Give it
            as `budget_window` is given.
        state: A file, a folder or `MEMORY`. By default HUSHWAVE_STATE or the user's state folder.
        budget: The most α that a device may spend over all the streams of the state.
        budget_window: Apply the budget to any span of this duration (a `timedelta`, or text such as
            "24h"), by skipping slots at random. On a stream without a clock, a number of slots.
        outbox_limit: The most reports that may await delivery.
        wait_for_room: Whether to wait when the outbox is full, or for how many seconds.
        allow_http: Allow plain HTTP to another machine.
    """

    def __init__(
        self,
        url: str | None = None,
        stream: str | None = None,
        *,
        token: str | None = None,
        device: str | None = None,
        max_alpha: float,
        min_epoch: timedelta | str | int | None = None,
        state: str | os.PathLike[str] | None = None,
        budget: float | None = None,
        budget_window: timedelta | str | int | None = None,
        outbox_limit: int = 20_000_000,
        wait_for_room: bool | float = False,
        allow_http: bool = False,
    ) -> None:
        if not isinstance(stream, str):
            raise InvalidInput("stream", "give the stream's name")
        terms = Terms(
            settings.positive("max_alpha", max_alpha), settings.length("min_epoch", min_epoch)
        )
        total = settings.budget(budget, budget_window)
        window = settings.length("budget_window", budget_window)
        outbox_limit = settings.count("outbox_limit", outbox_limit)
        self._room_seconds = (
            math.inf if wait_for_room is True else settings.seconds("wait_for_room", wait_for_room)
        )
        self._connection = Connection(url, token, allow_http=allow_http, timeout=_REQUEST_SECONDS)
        with ExitStack() as on_failure:
            on_failure.enter_context(self._connection)
            self._state = State(state)
            on_failure.callback(self._state.close)
            self._devices = KnownDevices(self._state)
            self._device = device
            if device is not None:
                self._devices.number(device_name(device, self._device))
            known = open_stream(self._state, self._connection, stream, terms)
            limit = Budget(self._state, self._devices, known, total, window) if total else None
            self._outbox = Outbox(
                self._state,
                self._devices,
                known.key,
                self._connection.token,
                device,
                outbox_limit,
                takes_any_call=self._room_seconds > 0,
            )
            if refused := self.refused:
                logger.warning("From an earlier run, %s", _describe_refusals(refused))
            on_failure.pop_all()
        self.stream = known.parameters
        self.stream_id = known.id
        recorder = EpochRecorder if self.stream.slots_per_report > 1 else Recorder
        self._recorder = recorder(self._state, self._devices, self._outbox, known, limit)
        self._courier = Courier(self._connection, self._state, self._outbox, known)
        self._flushes_each_call = False
        # Whether a `with` block, or the process that this one was forked from, sees to delivery.
        self._is_looked_after = False
        _open_reporters.add(self)

    def flush(self, timeout: float | None = None) -> None:
        """Wait until the server has acknowledged all that is recorded so far.

        Raises `Undelivered` after `timeout` seconds or, without one, after 30 seconds without
        progress; delivery goes on. Raises `BatchRefused`, once, for what was newly set aside.
        """
        if not self._deliver(timeout, PATIENCE_SECONDS):
            raise errors.Undelivered(f"{self._describe_backlog()}; they stay in the outbox")
        self._raise_new_refusals()

    def close(self, timeout: float | None = None) -> None:
        """Flush and stop. Durable state keeps what is left; memory-only state raises for it.

        Open epochs are dropped unspent. A warning says how many readings went unreported, and why.
        """
        if self not in _open_reporters:
            return
        settings.seconds("timeout", timeout or 0)
        self._state.check_usable()
        _open_reporters.discard(self)
        self._outbox.is_closing = True
        with ExitStack() as cleanup:
            cleanup.callback(self._state.close)
            cleanup.callback(self._courier.stop)
            cleanup.callback(self._outbox.sync)
            if any(unreported := self.discard_held()):
                logger.warning("Readings for %r went unreported: %s.", self.stream.name, unreported)
            if self._state.path is None:
                if not self._deliver(timeout, PATIENCE_SECONDS):
                    raise errors.Undelivered(
                        f"{self._describe_backlog()}, and lost with memory-only state"
                    )
            elif not self._deliver_unless_outage(timeout):
                logger.warning("%s; the next run will send them.", self._describe_backlog())
            self._state.shrink()
            self._raise_new_refusals()

    @transaction
    def spent(self, device: str | None = None) -> float:
        """The α that a device has spent, over all the streams of the state."""
        self._outbox.pack()
        number = self._devices.find(device_name(device, self._device))
        return 0.0 if number is None else float(total_spent(self._state, number))

    @property
    def pending(self) -> int:
        """How many reports await delivery, those left by earlier runs included."""
        return self._outbox.waiting()

    @property
    def held(self) -> int:
        """How many readings are in memory, in the open epochs of a `sketch` stream."""
        return self._recorder.held

    def discard_held(self) -> Unreported:
        """Drop the open epochs unspent, and count what has gone unreported since the last time."""
        return self._state.in_memory(self._recorder.forget)

    @property
    def refused(self) -> list[SetAsideBatch]:
        """The batches that are set aside."""
        return self._outbox.refusals()

    def retry_refused(self) -> None:
        """Put the batches that are set aside back in the queue."""
        self._outbox.retry_refused()

    def discard_refused(self) -> None:
        """Delete the batches that are set aside. Their slots stay spent."""
        self._outbox.discard_refused()

    def set_token(self, token: str) -> None:
        """Deliver with another token from now on, also what the last one was refused."""
        self._connection.set_token(token)
        self.retry_refused()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a reporter cannot be copied or pickled; let each process make its own")

    def __enter__(self) -> Self:
        self._is_looked_after = True
        return self

    def __exit__(self, kind: object, error: BaseException | None, _: object) -> None:
        if error is None:
            self.close()
        else:
            # An error in closing must not hide the caller's exception, nor delivery delay Ctrl-C.
            self._close_and_log(None if isinstance(error, Exception) else 0)

    def _before_recording(self) -> None:
        self._courier.check()

    def _wait_for_room(self, count: int, since: float) -> bool:
        if not self._room_seconds:
            return False
        remaining = since + self._room_seconds - time.monotonic()
        return self._courier.wait_until(lambda: self._outbox.fits(self.pending, count), remaining)

    def _after_recording(self, count: int) -> None:
        may_be_killed = workers.watch(_finish_in_worker)
        if not count and self.stream.slots_per_report > 1:
            return
        if self._flushes_each_call or (may_be_killed and not self._is_looked_after):
            self._deliver_at_once()
        elif count >= _REPORTS_TO_HURRY:
            self._courier.hurry()

    def _deliver_at_once(self) -> None:
        """For a process that may end without notice. Durable state does not wait out an outage."""
        if self._state.path is None:
            self.flush()
        elif not self._courier.is_in_outage():
            self._deliver_unless_outage(None)
            self._raise_new_refusals()

    def _deliver(self, timeout: float | None, patience: float) -> bool:
        """Wait for all that is recorded so far, and say whether it was delivered.

        Gives up after `timeout` seconds or, if that is None, `patience` seconds without progress.
        """
        watermark = self._outbox.watermark()

        def is_delivered() -> bool:
            return not self._outbox.has_waiting(watermark)

        if timeout is None:
            return self._courier.wait_until(is_delivered, patience=patience)
        return self._courier.wait_until(is_delivered, settings.seconds("timeout", timeout))

    def _deliver_unless_outage(self, timeout: float | None) -> bool:
        """As `_deliver`, but give up early if the server is failing and not merely slow."""
        if self._deliver(timeout, OUTAGE_PATIENCE_SECONDS):
            return True
        is_only_slow = timeout is None and not self._courier.is_in_outage()
        return is_only_slow and self._deliver(None, PATIENCE_SECONDS)

    def _describe_backlog(self) -> str:
        cause = self._courier.last_error or "the server has not answered yet"
        return f"{self.pending} reports for stream {self.stream.name!r} are undelivered ({cause})"

    def _raise_new_refusals(self) -> None:
        if refusals := self._outbox.refusals(only_new=True):
            error = errors.BatchRefused(_describe_refusals(refusals))
            error.add_note("Reporter.retry_refused() sends them again.")
            raise error

    def _close_and_log(self, timeout: float | None = None) -> None:
        try:
            self.close(timeout)
        except HushwaveError as error:
            logger.error("%s", error)


def _describe_refusals(refusals: list[SetAsideBatch]) -> str:
    return (
        f"{sum(each.reports for each in refusals)} reports were refused and set aside: "
        f"{refusals[-1].reason}. They are kept, to be retried once the cause is mended"
    )


@atexit.register
def _close_forgotten_reporters() -> None:
    for reporter in list(_open_reporters):
        reporter._close_and_log()


def _finish_in_worker() -> None:
    if not workers.has_other_threads():
        _close_forgotten_reporters()
    # The worker will wait for its other threads, which may go on recording, and then just end.
    for reporter in list(_open_reporters):
        reporter._flushes_each_call = True
        try:
            reporter._deliver_at_once()
        except HushwaveError as error:
            logger.error("%s", error)


def _after_fork() -> None:
    for reporter in _open_reporters:
        reporter._courier.forget_thread()
        # Open epochs stay the parent's. With memory-only state, both might otherwise report them.
        reporter._recorder.forget()
        # A forked child often ends without closing anything. The parent delivers what it leaves in
        # a file, but reports in its memory would be lost with it.
        reporter._is_looked_after = reporter._state.path is not None
        reporter._flushes_each_call = reporter._state.path is None


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)
