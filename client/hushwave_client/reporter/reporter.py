"""`Reporter`: what a device or a simulator embeds."""

import atexit
import logging
import math
import os
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial, wraps
from typing import Any, ParamSpec, Self

from hushwave_client import errors
from hushwave_client.connection import Connection
from hushwave_client.reporter import settings
from hushwave_client.reporter.budget import total_spent
from hushwave_client.reporter.courier import Courier
from hushwave_client.reporter.inputs import columns_of, indices_of
from hushwave_client.reporter.ledger import Devices
from hushwave_client.reporter.outbox import Outbox, Refusal
from hushwave_client.reporter.recorder import Recorded, Recorder
from hushwave_client.reporter.state import State, transaction
from hushwave_client.reporter.streams import open_stream
from hushwave_shared import limits
from hushwave_shared.errors import HushwaveError, InvalidInput
from hushwave_shared.readings import as_readings

logger = logging.getLogger("hushwave")

# How long to wait without progress.
PATIENCE_SECONDS = 30.0
# Closing durable state loses nothing, so an outage need not hold it up for as long.
CUT_OFF_PATIENCE_SECONDS = 2.0

_REQUEST_SECONDS = 30.0
# A call this large is worth a request of its own, at once.
_REPORTS_TO_HURRY = 50_000

_Arguments = ParamSpec("_Arguments")
_open_reporters: set["Reporter"] = set()


def _forgets_readings(method: Callable[_Arguments, Recorded]) -> Callable[_Arguments, Recorded]:
    """Empty the frames of a traceback, since error trackers upload their local variables."""

    @wraps(method)
    def guarded(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> Recorded:
        outer = sys.exception()
        try:
            return method(*arguments, **options)
        except BaseException as error:
            del arguments, options
            link: BaseException | None = error
            while link is not None and link is not outer:
                traceback.clear_frames(link.__traceback__)
                link = link.__context__
            raise

    return guarded


class Reporter:
    """Privatizes each reading once, and delivers the reports in the background.

        with Reporter(url, stream="homes", token=token, device="m1", max_alpha=1.0) as reporter:
            reporter.record(0.42, index=7)

    Threads, asyncio tasks and forked children may share one reporter.

    Args:
        url, token: By default HUSHWAVE_URL and HUSHWAVE_TOKEN.
        stream: The stream's name.
        device: The device of calls that name none. Make it a pseudonym.
        max_alpha: The most privacy that one reading may cost, whatever the server asks.
        state: A file, a folder or `MEMORY`. By default HUSHWAVE_STATE or the user's state folder.
        budget: The most α that a device may spend over all the streams of the state.
        budget_window: Apply the budget to any run of this many slots, rather than to all time.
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
        state: str | os.PathLike[str] | None = None,
        budget: float | None = None,
        budget_window: int | None = None,
        outbox_limit: int = 20_000_000,
        wait_for_room: bool | float = False,
        allow_http: bool = False,
    ) -> None:
        if not isinstance(stream, str):
            raise InvalidInput("stream", "give the stream's name")
        max_alpha = settings.positive("max_alpha", max_alpha)
        checked_budget = settings.budget(budget, budget_window)
        self._outbox_limit = settings.count("outbox_limit", outbox_limit)
        self._room_seconds = (
            math.inf if wait_for_room is True else settings.seconds("wait_for_room", wait_for_room)
        )
        self._connection = Connection(url, token, allow_http=allow_http, timeout=_REQUEST_SECONDS)
        with ExitStack() as on_failure:
            on_failure.enter_context(self._connection)
            self._state = State(state)
            on_failure.callback(self._state.close)
            self._devices = Devices(self._state)
            self._device = device
            if device is not None:
                self._devices.number(self._name_of(device))
            known = open_stream(self._state, self._connection, stream, max_alpha)
            self._outbox = Outbox(
                self._state, self._devices, known.key, self._connection.token, device
            )
            on_failure.pop_all()
        self.stream, self.stream_id = known.parameters, known.id
        self._recorder = Recorder(self._state, self._devices, self._outbox, known, checked_budget)
        self._courier = Courier(self._connection, self._state, self._outbox, known)
        self._flushes_each_call = False
        _open_reporters.add(self)

    @_forgets_readings
    def record(
        self, reading: Any, *, index: int | None = None, at: Any = None, device: str | None = None
    ) -> Recorded:
        """Record one reading for the slot `index`, or for the slot that holds the time `at`.

        None and NaN are skipped. It returns once the report is in the state, without waiting for
        the network. Given many readings, it is `record_many`.
        """
        if not isinstance(reading, float):
            if hasattr(reading, "__len__"):
                return self.record_many(reading, index=index, at=at, device=device)
            reading = as_readings(reading).item()
        if not (type(index) is int and 0 <= index <= limits.MAX_INDEX and at is None):
            indices = indices_of(self.stream, index, at, most=1)
            if indices.ndim:
                raise InvalidInput("index", "one reading takes one slot; see record_many")
            index = indices.item()
        attempt = partial(self._recorder.record_one, reading, self._name_of(device), index)
        return self._record(attempt, 1)

    @_forgets_readings
    def record_many(
        self, readings: Any, *, index: Any = None, at: Any = None, device: Any = None
    ) -> Recorded:
        """Record all of `readings`, or raise and record none. They may be:

        - a mapping {device: reading}, for one slot;
        - a column, with `index` or `at`, and `device`, each one value or a column;
        - a table of devices by slots, with a device for each row and a slot for each column;
        - a pandas series or frame, whose labels stand in for the arguments left out.
        """
        columns = columns_of(self.stream, readings, device, index, at, self._device)
        attempt = partial(self._recorder.record, columns)
        return self._record(attempt, columns.readings.size)

    def flush(self, timeout: float | None = None) -> None:
        """Wait until the server has acknowledged all that is recorded so far.

        Raises `Undelivered` after `timeout` seconds or, without one, after 30 seconds without
        progress; delivery goes on. Raises `BatchRefused`, once, for what was newly set aside.
        """
        if not self._deliver(timeout, PATIENCE_SECONDS):
            raise errors.Undelivered(f"{self._backlog()}; they stay in the outbox")
        self._raise_new_refusals()

    def close(self, timeout: float | None = None) -> None:
        """Flush and stop. Durable state keeps what is left; memory-only state raises for it."""
        if self not in _open_reporters:
            return
        settings.seconds("timeout", timeout or 0)
        self._state.check_usable()
        _open_reporters.discard(self)
        self._outbox.is_closing = True
        with ExitStack() as cleanup:
            cleanup.callback(self._state.close)
            cleanup.callback(self._courier.stop)
            cleanup.callback(self._outbox.secure)
            if self._state.path is None:
                if not self._deliver(timeout, PATIENCE_SECONDS):
                    raise errors.Undelivered(f"{self._backlog()}, and lost with memory-only state")
            elif not self._deliver_unless_cut_off(timeout):
                logger.warning("%s; the next run will send them.", self._backlog())
            self._state.shrink()
            self._raise_new_refusals()

    @transaction
    def spent(self, device: str | None = None) -> float:
        """The α that a device has spent, over all the streams of the state."""
        self._outbox.pack()
        number = self._devices.find(self._name_of(device))
        return 0.0 if number is None else float(total_spent(self._state, number))

    @property
    def pending(self) -> int:
        """How many reports await delivery, those left by earlier runs included."""
        return self._outbox.waiting()

    @property
    def refused(self) -> list[Refusal]:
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

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, _: object) -> None:
        if error is None:
            self.close()
        else:
            # Neither hide the caller's exception nor keep Ctrl-C waiting.
            self._close_and_log(None if isinstance(error, Exception) else 0)

    def _name_of(self, device: str | None) -> str:
        name = self._device if device is None else device
        if not isinstance(name, str):
            raise InvalidInput("device", "give a name as text, here or when making the reporter")
        return name

    def _record(self, attempt: Callable[[int], Recorded], count: int) -> Recorded:
        result = self._when_there_is_room(attempt, count)
        if self._flushes_each_call:
            self.flush()
        elif result.recorded >= _REPORTS_TO_HURRY:
            self._courier.hurry()
        return result

    def _when_there_is_room(self, attempt: Callable[[int], Recorded], count: int) -> Recorded:
        self._courier.check()
        if not self._room_seconds:
            return attempt(self._outbox_limit)
        # A call larger than the whole outbox waits for it to be empty.
        limit = max(self._outbox_limit, count)
        deadline = time.monotonic() + self._room_seconds
        while True:
            try:
                return attempt(limit)
            except errors.OutboxFull:
                remaining = deadline - time.monotonic()
                if not self._courier.wait_until(lambda: self.pending + count <= limit, remaining):
                    raise

    def _deliver(self, timeout: float | None, patience: float) -> bool:
        mark = self._outbox.mark()

        def is_delivered() -> bool:
            return not self._outbox.holds(mark)

        if timeout is None:
            return self._courier.wait_until(is_delivered, patience=patience)
        return self._courier.wait_until(is_delivered, settings.seconds("timeout", timeout))

    def _deliver_unless_cut_off(self, timeout: float | None) -> bool:
        if self._deliver(timeout, CUT_OFF_PATIENCE_SECONDS):
            return True
        is_only_slow = timeout is None and not self._courier.is_cut_off()
        return is_only_slow and self._deliver(None, PATIENCE_SECONDS)

    def _backlog(self) -> str:
        cause = self._courier.trouble or "the server has not answered yet"
        return f"{self.pending} reports for stream {self.stream.name!r} are undelivered ({cause})"

    def _raise_new_refusals(self) -> None:
        if refusals := self._outbox.refusals(only_new=True):
            raise errors.BatchRefused(
                f"{sum(each.reports for each in refusals)} reports were refused and set aside: "
                f"{refusals[-1].reason}. Once the cause is mended, retry_refused() sends them"
            )

    def _close_and_log(self, timeout: float | None = None) -> None:
        try:
            self.close(timeout)
        except HushwaveError as error:
            logger.error("%s", error)


@atexit.register
def _close_forgotten_reporters() -> None:
    for reporter in list(_open_reporters):
        reporter._close_and_log()


def _after_fork() -> None:
    for reporter in _open_reporters:
        reporter._courier.forget_thread()
        # A pool ends its workers unannounced, and no other process can deliver from their memory.
        reporter._flushes_each_call = reporter._state.path is None


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)
