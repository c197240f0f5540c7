"""Request bodies, read and decoded within the limits of size, memory and time."""

import asyncio
import codecs
import re
import zlib
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Self, TypeVar

from starlette.types import Receive

from hushwave_server.api.problems import Kind, Refusal
from hushwave_shared import limits
from hushwave_shared.errors import InvalidInput, LimitExceeded

Headers = Mapping[bytes, bytes]
Value = TypeVar("Value")

JSON_MEDIA_TYPE = "application/json"

# uvicorn buffers this much for any connection, and decoding it costs about what a thread hop does.
_SMALL_BYTES = 2**16
# Matches JSON with more fields and lists than any request has: "{", "[" or ":" outside strings.
_MOST_MARKS = 64
_TOO_MANY_MARKS = re.compile(
    rb'(?:(?:[^"{[:]++|"(?:[^"\\]++|\\.)*+")*+[{[:]){%d}' % (_MOST_MARKS + 1)
)


class BodyRoom:
    """What the bodies in one process share."""

    def __init__(self) -> None:
        self.held_bytes = 0
        # One at a time, since decoding takes several times the body's size.
        self.decoder = ThreadPoolExecutor(1, "hushwave-decode")


class Body:
    """One request's body. Its memory counts against the room until the `with` block ends."""

    def __init__(self, room: BodyRoom, headers: Headers, receive: Receive) -> None:
        self._room = room
        self._headers = headers
        self._receive = receive
        self._held_bytes = 0
        self._content: bytes | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._room.held_bytes -= self._held_bytes

    async def decoded(self, decode: Callable[[bytes], Value]) -> Value:
        if self._content is None:
            self._content = await self._read()
        if len(self._content) <= _SMALL_BYTES:
            return decode(self._content)
        return await self._off_the_loop(decode, self._content)

    async def _read(self) -> bytes:
        encoding = self._headers.get(b"content-encoding", b"identity").lower()
        if encoding not in (b"identity", b"gzip"):
            raise Refusal(Kind.UNSUPPORTED_MEDIA_TYPE, "use gzip, or none", "Content-Encoding")
        declared = int(self._headers.get(b"content-length", _SMALL_BYTES + 1))
        _check_size(declared)
        content = await (self._chunks() if declared <= _SMALL_BYTES else self._chunks_in_time())
        if encoding == b"gzip":
            content = await self._off_the_loop(_gunzip, content)
            self._hold(len(content))
        return content

    async def _chunks_in_time(self) -> bytes:
        try:
            async with asyncio.timeout(limits.MAX_UPLOAD_SECONDS):
                return await self._chunks()
        except TimeoutError:
            problem = f"must arrive within {limits.MAX_UPLOAD_SECONDS} s; send smaller batches"
            raise Refusal(Kind.TIMEOUT, problem, "body") from None

    async def _chunks(self) -> bytes:
        chunks, size = [], 0
        while True:
            message = await self._receive()
            if message["type"] == "http.disconnect":
                raise Refusal(Kind.MALFORMED, "is cut short: the connection closed", "body")
            chunks.append(message["body"])
            size += len(chunks[-1])
            self._hold(size)
            if not message["more_body"]:
                return b"".join(chunks)

    def _hold(self, size: int) -> None:
        """Count what has come, not what was promised: a stalled upload keeps nobody out."""
        if size <= _SMALL_BYTES:
            return
        _check_size(size)
        self._room.held_bytes += size - self._held_bytes
        self._held_bytes = size
        if self._room.held_bytes > limits.MAX_BODY_BYTES_IN_FLIGHT:
            raise Refusal(Kind.BUSY, "too many large requests are under way; send this one again")

    def _off_the_loop(self, work: Callable[[bytes], Value], data: bytes) -> asyncio.Future[Value]:
        return asyncio.get_running_loop().run_in_executor(self._room.decoder, work, data)


def for_media_type(headers: Headers, choices: Mapping[str, Value]) -> Value:
    """The choice that goes with the request's Content-Type."""
    declared = headers.get(b"content-type", b"").partition(b";")[0]
    choice = choices.get(declared.strip().lower().decode("latin-1"))
    if choice is None:
        raise Refusal(Kind.UNSUPPORTED_MEDIA_TYPE, "use " + " or ".join(choices), "Content-Type")
    return choice


def affordable_json(content: bytes) -> bytes:
    """Refuse, without parsing it, JSON that would take a hundred times its size to refuse."""
    if len(content) > _SMALL_BYTES:
        if content.count(b",") >= limits.MAX_JSON_VALUES:
            raise LimitExceeded(
                "body", f"JSON holds at most {limits.MAX_JSON_VALUES} values; split it"
            )
        if sum(map(content.count, b"{[:")) > _MOST_MARKS and _TOO_MANY_MARKS.match(content):
            raise InvalidInput("body", "must be one object whose fields are values or flat lists")
    return content.removeprefix(codecs.BOM_UTF8)


def _check_size(size: int) -> None:
    if size > limits.MAX_BODY_BYTES:
        raise LimitExceeded(
            "body", f"holds at most {limits.MAX_BODY_BYTES} bytes, also after gzip; split it"
        )


def _gunzip(packed: bytes) -> bytes:
    unpacker = zlib.decompressobj(wbits=16 + zlib.MAX_WBITS)
    with suppress(zlib.error):
        content = unpacker.decompress(packed, limits.MAX_BODY_BYTES + 1)
        _check_size(len(content))
        if unpacker.eof and not unpacker.unused_data:
            return content
    raise Refusal(Kind.MALFORMED, "is not one whole gzip stream, as Content-Encoding says", "body")
