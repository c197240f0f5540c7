"""uvicorn's HTTP/1.1 connection, with a bound on a request's head and our shape of error."""

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from hushwave_server.api.problems import Kind, Refusal, problem_response
from hushwave_shared.limits import MAX_HEAD_BYTES


class BoundedProtocol(HttpToolsProtocol):
    """On its own, uvicorn's parser keeps headers for as long as anyone cares to send them."""

    _head_bytes = 0

    def data_received(self, data: bytes) -> None:
        earlier = self.cycle
        is_body = earlier is not None and earlier.more_body and not earlier.response_complete
        super().data_received(data)
        if self.cycle is not earlier or is_body:
            self._head_bytes = 0
        elif earlier is None or earlier.scope is not self.scope:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES:
                self.send_400_response(f"the URL and headers take at most {MAX_HEAD_BYTES} bytes")

    def send_400_response(self, msg: str) -> None:
        problem = problem_response(Refusal(Kind.MALFORMED, msg))
        headers = b"".join(b"%b: %b\r\n" % header for header in problem.raw_headers)
        self.transport.write(
            b"%b%bconnection: close\r\n\r\n%b" % (STATUS_LINE[400], headers, bytes(problem.body))
        )
        self.transport.close()
