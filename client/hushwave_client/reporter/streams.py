"""Which stream a reporter may report to. The server is not trusted to say."""

import logging
import re
from functools import lru_cache
from typing import NamedTuple

from pydantic import ValidationError

from hushwave_client import errors
from hushwave_client.connection import PROBLEM_PREFIX, Connection, read_short, stream_path
from hushwave_client.reporter.state import State
from hushwave_shared.errors import invalid_input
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


def open_stream(state: State, connection: Connection, name: str, max_alpha: float) -> KnownStream:
    """The stream as this state first saw it, provided that its α is within `max_alpha`.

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
        _check_alpha(known.parameters, max_alpha)
        logger.warning("Going by the remembered parameters of stream %r: %s", name, error)
        return known
    return state.transact(lambda: _remember(state, connection.address, info, max_alpha))


def known_streams(state: State) -> list[KnownStream]:
    """Inside a transaction, every stream that this state remembers."""
    return [_known(*row) for row in state.rows("streams")]


def says_gone(error: Exception) -> bool:
    """Whether a Hushwave server, not a proxy before it, denies having the stream."""
    return isinstance(error, errors.ServerError) and error.problem in _PROBLEMS_OF_A_GONE_STREAM


def stream_changed(name: str, how: str) -> errors.StreamChanged:
    return errors.StreamChanged(
        f"stream {name!r} {how} since this reporter's state first saw it, and reporting the same "
        "readings again would spend their privacy again. Create a stream under a new name; for a "
        "simulation, use a new stream and memory-only state for each run"
    )


def _remember(state: State, address: str, info: StreamInfo, max_alpha: float) -> KnownStream:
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
    _check_alpha(claimed, max_alpha)
    return known


def _at_address(state: State, address: str, name: str) -> KnownStream | None:
    found = state.rows("addresses", "address = ? AND name = ?", address, name)
    return _known(*state.rows("streams", "key = ?", found[0][-1])[0]) if found else None


@lru_cache(maxsize=1024)
def _known(key: int, _name: str, stream_id: str, parameters: str) -> KnownStream:
    return KnownStream(key, stream_id, Stream.model_validate_json(parameters))


def _check_alpha(stream: Stream, max_alpha: float) -> None:
    if stream.alpha > max_alpha:
        raise errors.AlphaTooHigh(
            f"stream {stream.name!r} asks for α = {stream.alpha} a reading, "
            f"above max_alpha = {max_alpha}; nothing was recorded"
        )
