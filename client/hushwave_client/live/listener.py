"""The life of a listener: wait for the server, take samples until told to stop, and deliver."""

import signal
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from hushwave_client import errors
from hushwave_client.live.devices import Devices, Settings
from hushwave_client.live.inbox import Inbox, Interruption, Note, Sample, Signal, Tally
from hushwave_client.live.payloads import PayloadFormat
from hushwave_client.reporter import Reporter

Source = Callable[[Inbox, threading.Event], None]

_POLL_SECONDS = 0.25
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.5, 30.0
# Once the input has ended, somebody is probably waiting for the command.
_PATIENCE_SECONDS = 30.0
# Well within the ten seconds that Docker allows. What is left stays in the state.
_SECONDS_TO_DELIVER_AT_STOP = 3.0


class _Stopped(BaseException):
    """Ends a wait for the server, from a signal handler."""


class Listener:
    """Runs once, in the main thread, where SIGTERM and Ctrl-C arrive."""

    def __init__(self, payload_format: PayloadFormat, settings: Settings, note: Note) -> None:
        self._settings, self._note = settings, note
        self._tally = Tally(note)
        self._inbox = Inbox(payload_format, self._tally)
        self._is_waiting = False
        self.was_stopped = False

    def run(self, source: Source, open_reporter: Callable[[], Reporter]) -> Counter[str]:
        """Return the counts of `Devices`, and also bad, retained, missing and undelivered."""
        stop_source = threading.Event()
        # First, so that samples are kept while the server is away.
        threading.Thread(target=self._feed, args=(source, stop_source), daemon=True).start()
        counts: Counter[str] = Counter()
        try:
            with (
                self._stopping_on_signals(),
                suppress(_Stopped),
                self._open_when_possible(open_reporter) as reporter,
            ):
                reporter.retry_refused()
                devices = Devices(reporter, self._settings, self._tally, self._note)
                counts = self._take_samples(devices)
                stop_source.set()
                counts["undelivered"] = self._deliver(reporter)
        finally:
            stop_source.set()
        if self._inbox.failure:
            raise self._inbox.failure
        if "undelivered" not in counts:
            self._note("Stopped before the server first answered, so the samples are lost.")
        counts.update(
            bad=self._tally.total("message"),
            missing=self._tally.total("slot"),
            retained=self._inbox.retained,
        )
        return counts

    def _feed(self, source: Source, stop: threading.Event) -> None:
        try:
            source(self._inbox, stop)
        except Exception as failure:
            self._inbox.end(failure)
        else:
            self._inbox.end()

    @contextmanager
    def _stopping_on_signals(self) -> Iterator[None]:
        def stop(*_: Any) -> None:
            self.was_stopped = True
            # Anywhere else, raising could lose a reading on its way to the reporter.
            if self._is_waiting:
                self._is_waiting = False
                raise _Stopped

        before = {each: signal.signal(each, stop) for each in (signal.SIGTERM, signal.SIGINT)}
        try:
            yield
        finally:
            for each, handler in before.items():
                signal.signal(each, handler)

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        self._is_waiting = True
        try:
            if self.was_stopped:
                raise _Stopped
            yield
        finally:
            self._is_waiting = False

    def _open_when_possible(self, open_reporter: Callable[[], Reporter]) -> Reporter:
        """Only the first contact needs the server. After it, the state remembers the stream."""
        pause, began = _FIRST_PAUSE_SECONDS, time.monotonic()
        while True:
            try:
                # The first try is let finish, as it is quick if the state knows the stream.
                if pause == _FIRST_PAUSE_SECONDS:
                    return open_reporter()
                with self._waiting():
                    return open_reporter()
            except (errors.Unreachable, errors.Busy) as error:
                if self._inbox.failure:
                    raise self._inbox.failure from None
                if self._inbox.has_ended and time.monotonic() - began > _PATIENCE_SECONDS:
                    raise
                if pause == _FIRST_PAUSE_SECONDS:
                    self._note(f"Keeping samples in memory until the server answers: {error}")
            with self._waiting():
                time.sleep(pause)
            pause = min(1.5 * pause, _LONGEST_PAUSE_SECONDS)

    def _take_samples(self, devices: Devices) -> Counter[str]:
        last_flush = time.monotonic()
        while not self.was_stopped and self._take_one(devices, _POLL_SECONDS):
            if time.monotonic() - last_flush > _POLL_SECONDS and not len(self._inbox):
                devices.flush_stopped()
                last_flush = time.monotonic()
        for _ in range(len(self._inbox)):
            self._take_one(devices, 0)
        devices.close()
        return devices.counts()

    def _take_one(self, devices: Devices, timeout: float) -> bool:
        """Whether more may come."""
        item = self._inbox.take(timeout)
        if isinstance(item, Sample):
            devices.add(item)
        elif isinstance(item, Interruption):
            devices.interrupt(item)
        return item is not Signal.END

    def _deliver(self, reporter: Reporter) -> int:
        """Close the reporter, and return how many reports are left for the next run."""
        with suppress(errors.Undelivered, _Stopped):
            if self.was_stopped or self._inbox.failure:
                reporter.flush(_SECONDS_TO_DELIVER_AT_STOP)
            else:
                with self._waiting():
                    reporter.flush()
        undelivered = reporter.pending
        reporter.close(0)
        return undelivered
