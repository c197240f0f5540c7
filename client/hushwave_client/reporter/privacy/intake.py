"""Where readings enter: `Reporter.record` and `Reporter.record_many`."""

import sys
import time
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial, wraps
from typing import Any, ParamSpec

import numpy as np

from hushwave_client.errors import OutboxFull
from hushwave_client.reporter import adapters
from hushwave_client.reporter.privacy.recorder import Recorder
from hushwave_client.reporter.recorded import Recorded
from hushwave_shared.readings import as_readings
from hushwave_shared.stream import Stream

_Arguments = ParamSpec("_Arguments")


def _forgets_readings(method: Callable[_Arguments, Recorded]) -> Callable[_Arguments, Recorded]:
    """Empty the frames of a traceback, since error trackers upload their local variables."""

    @wraps(method)
    def guarded(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> Recorded:
        outer = sys.exception()
        try:
            # Under the program's own `np.seterr`, a tiny reading could raise in place of a report.
            with np.errstate(all="ignore"):
                return method(*arguments, **options)
        except BaseException as error:
            del arguments, options
            link: BaseException | None = error
            while link is not None and link is not outer:
                traceback.clear_frames(link.__traceback__)
                link = link.__context__
            raise

    return guarded


class Intake(ABC):
    """The methods of `Reporter` that take readings. The rest of it is told only their number."""

    stream: Stream
    _device: str | None
    _recorder: Recorder

    @_forgets_readings
    def record(
        self, reading: Any, *, index: int | None = None, at: Any = None, device: str | None = None
    ) -> Recorded:
        """Record one reading for the slot `index`, or for the slot that holds the time `at`.

            reporter.record(0.42, at="2024-01-31T18:00:00Z")

        The reading is in the stream's unit; None and NaN are skipped. It returns once the report
        is in the state, without waiting for the network. On a `sketch` stream it is held in memory
        until its epoch closes. Given many readings, this is `record_many`.
        """
        if not isinstance(reading, float):
            if hasattr(reading, "__len__"):
                return self.record_many(reading, index=index, at=at, device=device)
            reading = as_readings(reading).item()
        index = adapters.one_index(self.stream, index, at)
        name = adapters.device_name(device, self._device)
        return self._record(partial(self._recorder.record_one, reading, name, index))

    @_forgets_readings
    def record_many(
        self, readings: Any, *, index: Any = None, at: Any = None, device: Any = None
    ) -> Recorded:
        """Record all of `readings`, or raise and record none. They may be:

        - a mapping, for one slot: `record_many({"a": 0.4, "b": 1.1}, index=7)`;
        - a column, with `index` or `at`, and `device`, each one value or a column;
        - a table of devices by slots, with a device for each row and a slot for each column;
        - a pandas series or frame, whose labels stand in for the arguments left out.
        """
        labels = adapters.Labels(device, index, at)
        if isinstance(readings, Mapping):
            labels = adapters.with_keys(labels, list(readings))
            readings = list(readings.values())
        elif hasattr(readings, "axes"):
            labels, must_transpose = adapters.with_axes(labels, readings.axes, self._device)
            readings = (readings.T if must_transpose else readings).to_numpy()
        if isinstance(readings, list | tuple) and readings and hasattr(readings[0], "axes"):
            adapters.check_aligned([getattr(row, "axes", [None])[0] for row in readings])
        # The recorder converts an array of numbers, which for a large one it can do in pieces.
        are_numbers = type(readings) is np.ndarray and readings.dtype.kind in "fiu"
        values = np.atleast_1d(readings if are_numbers else as_readings(readings))
        placement = adapters.place(self.stream, values.shape, labels, self._device)
        return self._record(partial(self._recorder.record, values, placement))

    def _record(self, attempt: Callable[[], Recorded]) -> Recorded:
        """Repeating is safe: an attempt that finds the outbox full has stored and spent nothing."""
        self._before_recording()
        started = time.monotonic()
        while True:
            try:
                result = attempt()
            except OutboxFull as full:
                if not self._wait_for_room(full.reports, started):
                    raise
            else:
                self._after_recording(result.reports)
                return result

    @abstractmethod
    def _before_recording(self) -> None:
        """Raise if reports can no longer be delivered."""

    @abstractmethod
    def _wait_for_room(self, count: int, since: float) -> bool:
        """Whether room for `count` reports came in time. `since` is when the call began."""

    @abstractmethod
    def _after_recording(self, count: int) -> None:
        """Hasten or await the delivery of `count` new reports, if need be."""
