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

from hushwave_server.api.http.problems import HttpProblem, ProblemType
from hushwave_server.api.http.requests import RawHeaders
from hushwave_server.api.http.transfers import Capacity, Transfer
from hushwave_shared import limits
from hushwave_shared.errors import InvalidInput, LimitExceeded

Value = TypeVar("Value")

JSON_MEDIA_TYPE = "application/json"

# A body up to this size is decoded on the event loop, and is neither timed nor counted. uvicorn
# buffers as much for any connection, and decoding it costs about as much as a switch of threads.
SMALL_BYTES = 2**16
# A structure mark is a "{", "[" or ":" outside strings. No valid request has this many.
_MAX_STRUCTURE_MARKS = 64


def more_marks_than(most: int, marks: bytes) -> re.Pattern[bytes]:
    """Matches the start of JSON that has more than `most` of these characters outside strings."""
    marks = re.escape(marks)
    # Skips plain text and whole strings up to a mark, once more often than is allowed.
    return re.compile(
        rb'(?>(?>[^"%b]++|"(?>[^"\\]++|\\.)*+")*+[%b]){%d}+' % (marks, marks, most + 1)
    )


_TOO_MANY_MARKS = more_marks_than(_MAX_STRUCTURE_MARKS, b"{[:")


class BodyBudget:
    """The memory that large bodies hold in one process, and the thread that decodes them."""

    def __init__(self) -> None:
        self.bytes = Capacity(limits.MAX_BODY_BYTES_IN_FLIGHT, limits.MAX_UPLOAD_STALL_SECONDS)
        # A single thread, since decoding needs several times the body's size in memory.
        self.decoder = ThreadPoolExecutor(1, "hushwave-decode")


class RequestBody:
    """One request's body. Its memory counts against the budget until the `with` block ends."""

    def __init__(self, budget: BodyBudget, headers: RawHeaders, receive: Receive) -> None:
        self._budget = budget
        self._headers = headers
        self._receive = receive
        self._transfer = Transfer(budget.bytes)
        self._content: bytes | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._transfer.__exit__()
        # An error's traceback keeps this object alive until the next garbage collection.
        self._content = None

    async def decoded(self, decode: Callable[[bytes], Value]) -> Value:
        """`decode` applied to the whole body, which is read and unzipped on the first call."""
        if self._content is None:
            self._content = await self._read()
        if len(self._content) <= SMALL_BYTES:
            return decode(self._content)
        return await self._in_decoder_thread(decode, self._content)

    async def _read(self) -> bytes:
        encoding = self._headers.get(b"content-encoding", b"identity").lower()
        if encoding not in (b"identity", b"gzip"):
            raise HttpProblem(
                ProblemType.UNSUPPORTED_MEDIA_TYPE, "use gzip, or none", "Content-Encoding"
            )
        # A body of unknown length is treated as a large one.
        declared = int(self._headers.get(b"content-length", SMALL_BYTES + 1))
        _check_size(declared)
        content = await (
            self._receive_all() if declared <= SMALL_BYTES else self._receive_all_in_time()
        )
        if encoding == b"gzip":
            content = await self._in_decoder_thread(_gunzip, content)
            self._charge(len(content))
        return content

    async def _receive_all_in_time(self) -> bytes:
        try:
            async with self._transfer.waiting_for_client(limits.MAX_UPLOAD_SECONDS):
                return await self._receive_all()
        except TimeoutError:
            detail = (
                f"must arrive within {limits.MAX_UPLOAD_SECONDS} s, and without stalling while the "
                "server is busy; send smaller batches"
            )
            raise HttpProblem(ProblemType.TIMEOUT, detail, "body") from None

    async def _receive_all(self) -> bytes:
        chunks, size = [], 0
        try:
            while True:
                message = await self._receive()
                if message["type"] == "http.disconnect":
                    raise cut_short()
                chunks.append(message["body"])
                size += len(chunks[-1])
                self._charge(size)
                if not message["more_body"]:
                    return b"".join(chunks)
        finally:
            chunks.clear()  # or an error's traceback would hold them

    def _charge(self, size: int) -> None:
        """Charge for what has come, in steps, so that a byte now and then is no progress."""
        if size <= SMALL_BYTES:
            return
        _check_size(size)
        if size > self._transfer.units + SMALL_BYTES and not self._transfer.grow_to(size):
            raise HttpProblem(
                ProblemType.BUSY, "too many large requests are under way; send this one again"
            )

    def _in_decoder_thread(
        self, work: Callable[[bytes], Value], data: bytes
    ) -> asyncio.Future[Value]:
        return asyncio.get_running_loop().run_in_executor(self._budget.decoder, work, data)


def cut_short() -> HttpProblem:
    return HttpProblem(ProblemType.MALFORMED, "is cut short: the connection closed", "body")


def for_media_type(headers: RawHeaders, choices: Mapping[str, Value]) -> Value:
    """The choice that goes with the request's Content-Type."""
    declared = headers.get(b"content-type", b"").partition(b";")[0]
    choice = choices.get(declared.strip().lower().decode("latin-1"))
    if choice is None:
        raise HttpProblem(
            ProblemType.UNSUPPORTED_MEDIA_TYPE, "use " + " or ".join(choices), "Content-Type"
        )
    return choice


def screen_json(content: bytes, most_values: int) -> bytes:
    """Return JSON that is safe to parse, without its byte order mark.

    Parsing a large body of tiny values or nested lists can take a hundred times its size in memory,
    so such a body is refused unparsed.
    """
    if len(content) > SMALL_BYTES:
        if content.count(b",") >= most_values:
            raise LimitExceeded("body", f"holds at most {most_values} JSON values; split it")
        if sum(map(content.count, b"{[:")) > _MAX_STRUCTURE_MARKS and _TOO_MANY_MARKS.match(
            content
        ):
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
    raise HttpProblem(
        ProblemType.MALFORMED, "is not one whole gzip stream, as Content-Encoding says", "body"
    )
