"""Read a sample out of a message. No error holds any part of the message."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hushwave_client.meters.slots import MICROSECONDS
from hushwave_shared.clock import to_utc
from hushwave_shared.errors import InvalidInput
from hushwave_shared.limits import MAX_MAGNITUDE

# A whole P1 telegram as JSON takes about 2 kB.
MAX_PAYLOAD_BYTES = 2**16
_LONGEST_TIME = 64
_NUMBER = re.compile(r"\s*[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?\s*", re.ASCII)
# September 2001. A device whose clock is not yet set counts from 1970 or 2000.
_EARLIEST_SECONDS = 10**9
# As seconds this would be the year 5138, so larger numbers are milliseconds.
_LEAST_MILLISECONDS = 10**11
# Clocks drift, but a time further ahead than this would spend a slot that has not yet begun.
_MOST_SECONDS_AHEAD = 300


class BadPayload(Exception):
    """Its text completes "a message was left out, as ...", and serves to count like with like."""


class Contents(NamedTuple):
    values: list[float]
    time: str | float | None
    device: str | None


@dataclass(frozen=True)
class PayloadFormat:
    """The fields that --value, --time and --device name."""

    values: tuple[str, ...] = ()
    time: str | None = None
    device: str | None = None

    def read(self, payload: bytes) -> Contents:
        document = _document(payload)
        if self.values:
            values = [_field(document, name) for name in self.values]
        elif not isinstance(document, dict):
            values = [document]
        elif "value" in document:
            values = [document["value"]]
        else:
            raise BadPayload("it has fields; name the reading's with --value")
        numbers = [number for each in values if (number := _number(each)) is not None]
        if len(numbers) < len(values):
            raise BadPayload("its reading is not a number")
        return Contents(numbers, self._time_in(document), self._device_in(document))

    def _time_in(self, document: object) -> str | float | None:
        if self.time is None:
            return None
        time = _field(document, self.time)
        if (number := _number(time)) is not None:
            return number
        return time if isinstance(time, str) and len(time) <= _LONGEST_TIME else ""

    def _device_in(self, document: object) -> str | None:
        if self.device is None:
            return None
        name = _field(document, self.device)
        if type(name) not in (str, int):
            raise BadPayload("its device is neither text nor a whole number")
        return str(name)


def microseconds_of(time: str | float, timezone: str | None, arrival: int) -> int:
    """Since 1970, from ISO 8601 text, or from Unix seconds or milliseconds."""
    if isinstance(time, str):
        when = _microseconds_of_text(time, timezone)
    else:
        when = round(time * (1000 if time >= _LEAST_MILLISECONDS else MICROSECONDS))
    if when < _EARLIEST_SECONDS * MICROSECONDS:
        raise BadPayload("its time is before September 2001, as if the clock were not set")
    if when > arrival + _MOST_SECONDS_AHEAD * MICROSECONDS:
        raise BadPayload("its time is in the future; check the clocks, and --timezone")
    return when


def _microseconds_of_text(text: str, timezone: str | None) -> int:
    with suppress(InvalidInput):
        return int(to_utc(text, timezone).astype(np.int64))
    with suppress(InvalidInput):
        to_utc(text, "UTC")
        if timezone is None:
            raise BadPayload("its time has no zone, and the stream has none; give --timezone")
        raise BadPayload("its time has no offset, and a clock change skips or repeats it")
    raise BadPayload("its time is neither ISO 8601 nor Unix seconds or milliseconds")


def _document(payload: bytes) -> object:
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise BadPayload(f"it is longer than {MAX_PAYLOAD_BYTES:,} bytes")
    # The library's errors hold the text, so they must not even become the context of ours.
    with suppress(ValueError, RecursionError):
        text = payload.decode("utf-8-sig")
        # A meter pads its numbers with zeros, which JSON forbids.
        return text if _NUMBER.fullmatch(text) else json.loads(text)
    raise BadPayload("it is neither a number nor JSON")


def _field(document: object, path: str) -> object:
    found = _find(document, path)
    if found is None:
        raise BadPayload(f"it has no field {path!r}")
    return found


def _find(node: object, path: str) -> object:
    """Dots lead into objects and lists, but may also be part of a name, as in "obis.1.8.0"."""
    if isinstance(node, list):
        node = {str(place): each for place, each in enumerate(node)}
    if not isinstance(node, dict):
        return None
    if path in node:
        return node[path]
    for dot in re.finditer(r"\.", path):
        if (found := _find(node.get(path[: dot.start()]), path[dot.end() :])) is not None:
            return found
    return None


def _number(value: object) -> float | None:
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        value = float(value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return float(value) if abs(value) <= MAX_MAGNITUDE else None
