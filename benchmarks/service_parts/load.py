"""Send prepared requests to loopback over kept-alive connections, each until it is accepted.

Unlike wrk it stops after a count and repeats what got a 429, which a sustained rate needs.
"""

import re
import selectors
import socket
import time
from collections.abc import Sequence

_CONTENT_LENGTH = re.compile(rb"(?i)\r\ncontent-length: *(\d+)")
_PAUSE_AFTER_429_SECONDS = 0.1
_TIMEOUT_SECONDS = 900


def request(method: str, path: str, body: bytes = b"", **headers: str) -> bytes:
    """The bytes of an HTTP request. In a header's name, `_` stands for `-`."""
    lines = [f"{method} {path} HTTP/1.1", "Host: localhost", f"Content-Length: {len(body)}"]
    lines += [f"{name.replace('_', '-')}: {value}" for name, value in headers.items()]
    return "\r\n".join([*lines, "", ""]).encode() + body


class _LoadConnection:
    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.sent = self.received = b""

    def send(self, data: bytes) -> None:
        self.sent, self.received = data, b""
        self.socket.sendall(data)

    def receive(self) -> int | None:
        """Read what has arrived. Return the status if the response is complete, or else None."""
        chunk = self.socket.recv(2**18)
        if not chunk:
            raise ConnectionError("the server closed the connection")
        self.received += chunk
        head, ended, body = self.received.partition(b"\r\n\r\n")
        length = _CONTENT_LENGTH.search(head)
        return int(head[9:12]) if ended and len(body) >= (int(length[1]) if length else 0) else None


def send_all(port: int, requests: Sequence[bytes], connections: int) -> None:
    waiting, unanswered = iter(requests), len(requests)
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    with selectors.DefaultSelector() as selector:
        pool = [_LoadConnection(port) for _ in range(min(connections, len(requests)))]
        for connection in pool:
            selector.register(connection.socket, selectors.EVENT_READ, connection)
            connection.send(next(waiting))
        while unanswered:
            if time.monotonic() > deadline:
                raise TimeoutError(f"{unanswered} requests are still unanswered")
            refused = []
            for key, _ in selector.select(1):
                status = key.data.receive()
                if status == 429:
                    refused.append(key.data)
                elif status is not None:
                    if status >= 400:
                        raise RuntimeError(key.data.received.decode(errors="replace"))
                    unanswered -= 1
                    if following := next(waiting, None):
                        key.data.send(following)
            if refused:
                time.sleep(_PAUSE_AFTER_429_SECONDS)
            for connection in refused:
                connection.send(connection.sent)
    for connection in pool:
        connection.socket.close()
