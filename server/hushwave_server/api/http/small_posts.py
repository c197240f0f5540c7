"""Recognizing a small post of reports with nothing unusual about it.

Nothing is refused here: whatever is not recognized is left to uvicorn.
"""

import re
from asyncio import Event
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import httptools

from hushwave_server.api.http.bodies import SMALL_BYTES, cut_short
from hushwave_server.api.http.fast_path import match_reports_path
from hushwave_server.api.http.requests import RawHeaders
from hushwave_shared import limits
from hushwave_shared.batch import Batch

_END_OF_HEAD = b"\r\n\r\n"
# Senders that share a token repeat the same few heads, so the latest short ones are kept parsed.
_CACHED_HEADS = 1024
_LONGEST_HEAD = 2048
# With no escape, query or fragment, a URL is its own path.
_PLAIN_URL = re.compile(r"[\w./-]+", re.ASCII)
# Each of these calls for more than a plain body and a plain reply.
_UNUSUAL_HEADERS = {b"content-encoding", b"expect", b"origin", b"transfer-encoding", b"upgrade"}


class Head(NamedTuple):
    stream_name: str
    headers: RawHeaders
    content_length: int
    keeps_alive: bool


class SmallPost:
    """Its body may follow its head, since most clients write the two apart."""

    def __init__(self, head: Head, body: bytes) -> None:
        self.head = head
        self.missing_bytes = head.content_length - len(body)
        self._body = bytearray(body)
        self._has_ended = Event() if self.missing_bytes else None

    def receive(self, data: bytes) -> bytes:
        """Take what belongs to the body, and return the rest."""
        piece, rest = data[: self.missing_bytes], data[self.missing_bytes :]
        self._body += piece
        self.missing_bytes -= len(piece)
        if not self.missing_bytes:
            self.stop_waiting()
        return rest

    def stop_waiting(self) -> None:
        if self._has_ended:
            self._has_ended.set()

    async def decoded(self, decode: Callable[[bytes], Batch]) -> Batch:
        if self._has_ended:
            await self._has_ended.wait()
        if self.missing_bytes:
            raise cut_short()
        return decode(bytes(self._body))


def small_post(data: bytes) -> SmallPost | None:
    """The post, if `data` holds its whole head and nothing beyond its body."""
    if len(data) > SMALL_BYTES or not data.startswith(b"POST "):
        return None
    raw_head, has_ended, body = data.partition(_END_OF_HEAD)
    head = _parse_head(raw_head) if has_ended and len(raw_head) <= _LONGEST_HEAD else None
    return SmallPost(head, body) if head and len(body) <= head.content_length else None


@lru_cache(maxsize=_CACHED_HEADS)
def _parse_head(raw_head: bytes) -> Head | None:
    parts = _HeadParts()
    parser = httptools.HttpRequestParser(parts)
    try:
        parser.feed_data(raw_head + _END_OF_HEAD)
    except (httptools.HttpParserError, httptools.HttpParserUpgrade):
        return None
    path, headers = match_reports_path(parts.url), parts.headers
    if not (
        path
        and _PLAIN_URL.fullmatch(parts.url)
        # A header for each line, so none is repeated or folded.
        and raw_head.count(b"\n") == len(headers) <= limits.MAX_HEADERS
        and b"content-length" in headers
        and _UNUSUAL_HEADERS.isdisjoint(headers)
    ):
        return None
    keeps_alive = parser.get_http_version() != "1.0" and parser.should_keep_alive()
    length = int(headers[b"content-length"])
    return Head(path["name"], headers, length, keeps_alive) if length <= SMALL_BYTES else None


class _HeadParts:
    """Collects what the parser finds."""

    def __init__(self) -> None:
        self.url = ""
        self.headers: dict[bytes, bytes] = {}

    def on_url(self, url: bytes) -> None:
        self.url += url.decode("latin-1")

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.lower()] = value.rstrip(b" \t")
