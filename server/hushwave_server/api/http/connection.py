"""uvicorn's HTTP/1.1 connection, with the changes that no ASGI application could make."""

import heapq
import sys
from asyncio import Transport
from functools import cache, lru_cache
from time import monotonic
from typing import cast

import httptools
from uvicorn.protocols.http.flow_control import CLOSE_HEADER
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from hushwave_server.api.http.fast_path import Reply, refusal
from hushwave_server.api.http.problems import HttpProblem, ProblemType
from hushwave_shared import limits

# File descriptors kept for the database, and for connections accepted but not yet counted.
_SPARE_FILES = 256
# Finding the idlest connections takes a pass over all of them, so close several at once.
_CLOSED_AT_ONCE = 32
# Most acknowledgements are the same bytes, until the Date header changes.
_CACHED_REPLIES = 64


@cache
def connection_limit() -> int:
    """MAX_CONNECTIONS, or fewer if the system lets this process open too few files for that."""
    if sys.platform == "win32":
        return limits.MAX_CONNECTIONS
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # TLS handshakes hold descriptors before they count as connections, so ask for plenty.
    wanted = 4 * limits.MAX_CONNECTIONS
    if 0 <= soft < wanted:
        soft = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    return min(limits.MAX_CONNECTIONS, max(soft - _SPARE_FILES, soft // 2) if soft > 0 else wanted)


class HttpConnection(HttpToolsProtocol):
    # Received since the parser last handed over a complete head or a piece of a body.
    _unfinished_bytes = 0
    # When the client last completed a head, sent a piece of a body or read a piece of an answer.
    _active_at = 0.0

    def connection_made(self, transport: Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        if len(self.connections) > connection_limit() and not self._close_the_idlest():
            self._refuse(ProblemType.BUSY, "every connection is being served; connect again")
        self._active_at = monotonic()
        # uvicorn starts this timer only after a response, so a silent client would stay for ever.
        self._check_for_silence_in(self.timeout_keep_alive)

    def connection_lost(self, exc: Exception | None) -> None:
        self._unset_keepalive_if_required()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        self._unfinished_bytes += len(data)
        try:
            while data:
                data = self._parse(data)
        except httptools.HttpParserError:
            self._refuse(ProblemType.MALFORMED, "this is not valid HTTP/1.1")
        # The parser would buffer headers and trailers without end.
        if self._unfinished_bytes > limits.MAX_HEAD_BYTES:
            detail = f"the URL and headers take at most {limits.MAX_HEAD_BYTES} bytes"
            self._refuse(ProblemType.MALFORMED, detail)

    def on_header(self, name: bytes, value: bytes) -> None:
        if len(self.headers) >= limits.MAX_HEADERS:
            self._refuse(
                ProblemType.MALFORMED, f"a request has at most {limits.MAX_HEADERS} headers"
            )
            raise httptools.HttpParserError
        super().on_header(name, value)

    def on_headers_complete(self) -> None:
        if len(self.pipeline) >= limits.MAX_PIPELINED_REQUESTS:
            # A refusal would pass for the answer to an earlier request. HTTP has a client send
            # again whatever a closed connection left unanswered.
            self.transport.close()
            raise httptools.HttpParserError
        self._unfinished_bytes, self._active_at = 0, monotonic()
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._unfinished_bytes, self._active_at = 0, monotonic()
        super().on_body(body)

    def resume_writing(self) -> None:
        self._active_at = monotonic()
        super().resume_writing()

    def _should_upgrade(self) -> bool:
        """Makes uvicorn start no request for a head that offers an upgrade: `_parse` does."""
        return True

    def _parse(self, data: bytes) -> bytes:
        """Feed the parser, and return what must be fed to it again.

        The parser skips the body of a request that offers an upgrade, as Java's client and
        `curl --http2` do with h2c. We decline the offer by parsing the request again without it.
        """
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            method, version = self.parser.get_method(), self.parser.get_http_version()
            if method == b"CONNECT":
                raise httptools.HttpParserInvalidMethodError from None
            lines = [b"%b %b HTTP/%b" % (method, self.url, version.encode())]
            lines += [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
            self.parser = httptools.HttpRequestParser(self)
            return b"\r\n".join([*lines, b"", data[upgrade.args[0] :]])
        return b""

    @property
    def _waits_for_client(self) -> bool:
        cycle = self.cycle
        return not cycle or cycle.response_complete or cycle.more_body or self.flow.write_paused

    def _close_the_idlest(self) -> bool:
        """Make room at the cost of the clients that have kept us waiting longest, if any have."""
        others = cast(set[HttpConnection], self.connections) - {self}
        waiting = (each for each in others if each._waits_for_client)
        idlest = heapq.nsmallest(_CLOSED_AT_ONCE, waiting, key=lambda each: each._active_at)
        for connection in idlest:
            self.connections.discard(connection)
            connection.transport.abort()
        return bool(idlest)

    def _refuse(self, problem_type: ProblemType, detail: str) -> None:
        """Answer with the same shape of error as everything else, and close."""
        self._reply(refusal(HttpProblem(problem_type, detail)), keeps_alive=False)

    def _reply(self, reply: Reply, keeps_alive: bool) -> None:
        if self.transport.is_closing():
            return
        if keeps_alive:
            self.transport.write(_encoded(reply, *self.server_state.default_headers))
        else:
            self.transport.write(_encoded(reply, *self.server_state.default_headers, CLOSE_HEADER))
            self.transport.close()

    def _check_for_silence_in(self, seconds: float) -> None:
        handler = self.timeout_keep_alive_handler
        self.timeout_keep_alive_task = self.loop.call_later(seconds, handler)


@lru_cache(maxsize=_CACHED_REPLIES)
def _encoded(reply: Reply, *more_headers: tuple[bytes, bytes]) -> bytes:
    headers = b"".join(b"%b: %b\r\n" % header for header in (*more_headers, *reply.headers))
    return b"%b%b\r\n%b" % (STATUS_LINE[reply.status], headers, reply.body)
