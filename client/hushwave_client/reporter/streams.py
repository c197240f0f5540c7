"""Which stream a reporter may report to. The server is not trusted to say."""

import logging
import re
from datetime import timedelta
from functools import lru_cache
from typing import NamedTuple

from pydantic import ValidationError

from hushwave_client import errors
from hushwave_client.connection import PROBLEM_PREFIX, Connection, read_short, stream_path
from hushwave_client.reporter.state import State
from hushwave_shared import limits
from hushwave_shared.durations import duration_as_option, duration_in_prose
from hushwave_shared.errors import InvalidInput, invalid_input
from hushwave_shared.stream import Stream, StreamInfo

logger = logging.getLogger("hushwave")

# A reporter that remembers the stream can start offline, so it waits only this long for the server
# to confirm the parameters.
SECONDS_TO_CONFIRM = 3.0
_PROBLEMS_OF_A_GONE_STREAM = {f"{PROBLEM_PREFIX}unknown-stream", f"{PROBLEM_PREFIX}stream-changed"}


class KnownStream(NamedTuple):
    """A stream as this state first saw it."""

    key: int  # its row in the state
    id: str  # the id that the server gave it
    parameters: Stream


class Terms(NamedTuple):
    """What a device insists on: the most that α may be, and the least that it must cover."""

    max_alpha: float
    min_epoch: timedelta | int | None

    def check(self, stream: Stream) -> None:
        least = self.min_epoch
        if stream.alpha > self.max_alpha:
            fault = f"{stream.alpha} is above max_alpha = {self.max_alpha}"
        elif least and stream.slots_per_report < slots_in("min_epoch", least, stream):
            text = (
                duration_in_prose(least.total_seconds())
                if isinstance(least, timedelta)
                else f"{least:,} slots"
            )
            fault = f"min_epoch asks that one α cover {text}, as the sketch kernel can"
        else:
            return
        raise errors.AlphaTooHigh(
            f"stream {stream.name!r} asks for {stream.privacy_loss}. But {fault}; "
            "nothing was recorded"
        )


def fetch_stream(connection: Connection, name: str, **options: float) -> StreamInfo:
    """What the server says the stream is."""
    with connection.stream("GET", stream_path(name), **options) as response:
        body = read_short(response)
    try:
        info = StreamInfo.model_validate_json(body)
    except ValidationError as error:
        fault = repr(str(invalid_input(error)))
    else:
        if info.name == name and re.fullmatch(r"[!-~]{1,200}", info.id):
            return info
        fault = "it has another name, or no usable id"
    raise errors.ServerError(
        response.status_code, f"the answer does not describe stream {name!r} ({fault})"
    )


def open_stream(state: State, connection: Connection, name: str, terms: Terms) -> KnownStream:
    """The stream as this state first saw it, provided that it meets the device's terms.

    Raises `StreamChanged` if the server now describes it otherwise. If the server does not answer,
    the remembered parameters are used.
    """
    known = state.transact(lambda: _at_address(state, connection.address, name))
    try:
        options = {"timeout": SECONDS_TO_CONFIRM} if known else {}
        info = fetch_stream(connection, name, **options)
    except (errors.Unreachable, errors.ServerError) as error:
        if known is None:
            raise
        if says_gone(error):
            raise stream_changed(name, "was deleted") from None
        terms.check(known.parameters)
        logger.warning("Going by the remembered parameters of stream %r: %s", name, error)
        return known
    return state.transact(lambda: _remember(state, connection.address, info, terms))


def known_streams(state: State) -> list[KnownStream]:
    """Inside a transaction, every stream that this state remembers."""
    return [_known(*row) for row in state.rows("streams")]


def slots_in(field: str, length: timedelta | int, stream: Stream) -> int:
    """The most slots that can start within a length of time, which errors call `field`.

    A timed stream takes no number of slots, since the server says how long a slot is.
    """
    interval = stream.interval_seconds
    if isinstance(length, timedelta):
        if interval is None:
            raise InvalidInput(
                field, f"stream {stream.name!r} has no clock, so give a number of slots"
            )
        length = -(-length // timedelta(seconds=interval))
    elif interval is not None:
        same = duration_as_option(min(length, limits.MAX_INDEX) * interval)
        raise InvalidInput(
            field,
            f"stream {stream.name!r} is timed, so give a duration: by the slots that the server "
            f'states, {length} of them are "{same}"',
        )
    return min(length, limits.MAX_INDEX + 1)


def says_gone(error: Exception) -> bool:
    """Whether a Hushwave server, not a proxy before it, denies having the stream."""
    return isinstance(error, errors.ServerError) and error.problem in _PROBLEMS_OF_A_GONE_STREAM


def stream_changed(name: str, how: str) -> errors.StreamChanged:
    return errors.StreamChanged(
        f"stream {name!r} {how} since this reporter's state first saw it, and reporting the same "
        "readings again would spend their privacy again. Create a stream under a new name; for a "
        "simulation, use a new stream and memory-only state for each run"
    )


def _remember(state: State, address: str, info: StreamInfo, terms: Terms) -> KnownStream:
    claimed = info.parameters()
    if _at_address(state, address, info.name) is None:
        # Spent slots are filed under the stream's id, so they hold under any URL of the server.
        keys = {(name, stream_id): key for key, name, stream_id, _ in state.rows("streams")}
        key = keys.get((info.name, info.id))
        if key is None:
            key = max(keys.values(), default=0) + 1
            state.put("streams", key, info.name, info.id, claimed.model_dump_json())
        state.put("addresses", address, info.name, key)
    known = _at_address(state, address, info.name)
    if known is None or known.id != info.id:
        raise stream_changed(info.name, "was deleted and made again")
    first = dict(known.parameters)
    if differences := [field for field, value in claimed if value != first[field]]:
        raise stream_changed(info.name, f"has changed its {', '.join(differences)}")
    terms.check(claimed)
    return known


def _at_address(state: State, address: str, name: str) -> KnownStream | None:
    found = state.rows("addresses", "address = ? AND name = ?", address, name)
    return _known(*state.rows("streams", "key = ?", found[0][-1])[0]) if found else None


@lru_cache(maxsize=1024)
def _known(key: int, _name: str, stream_id: str, parameters: str) -> KnownStream:
    return KnownStream(key, stream_id, Stream.model_validate_json(parameters))
