"""uvicorn's HTTP/1.1 connection, with three changes that no ASGI application could make."""

from asyncio import Transport
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from hushwave_server.api.http.problems import HttpProblem, ProblemType, problem_response
from hushwave_shared.limits import MAX_HEAD_BYTES

_ACCEPTED = STATUS_LINE[202]


class HttpConnection(HttpToolsProtocol):
    # Received since the parser last handed over a complete head or a piece of a body.
    _unfinished_bytes = 0

    def connection_made(self, transport: Transport) -> None:  # type: ignore[override]
        super().connection_made(cast(Transport, _JoiningTransport(transport)))

    def data_received(self, data: bytes) -> None:
        """Limit the size of headers and trailers, which the parser would buffer without end."""
        self._unfinished_bytes += len(data)
        super().data_received(data)
        if self._unfinished_bytes > MAX_HEAD_BYTES:
            self.send_400_response(f"the URL and headers take at most {MAX_HEAD_BYTES} bytes")

    def on_headers_complete(self) -> None:
        self._unfinished_bytes = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._unfinished_bytes = 0
        super().on_body(body)

    def send_400_response(self, msg: str) -> None:
        """Give broken HTTP the same shape of error as everything else."""
        if self.transport.is_closing():
            return
        problem = problem_response(HttpProblem(ProblemType.MALFORMED, msg))
        headers = b"".join(b"%b: %b\r\n" % header for header in problem.raw_headers)
        self.transport.write(
            b"%b%bconnection: close\r\n\r\n%b" % (STATUS_LINE[400], headers, bytes(problem.body))
        )
        self.transport.close()


class _JoiningTransport:
    """Sends the head of a 202 response and its body in one write.

    uvicorn writes them apart, which costs a second system call and packet for every post.
    """

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._head = b""
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if data.startswith(_ACCEPTED):
            self._head = data
        else:
            self._transport.write(self._head + data)
            self._head = b""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)
