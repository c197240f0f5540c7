"""A real server for the length of a `with` block, which leaves nothing behind.

It runs in a thread, so that it cannot outlive the demo, however that ends.
"""

import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import uvicorn
from threadpoolctl import threadpool_limits

from hushwave_server.api.app import create_app
from hushwave_server.serving import uvicorn_config
from hushwave_server.settings import Settings
from hushwave_server.storage import Store

_HOST = "127.0.0.1"
# Short, so that Ctrl-C ends the demo promptly. Its data is thrown away in any case.
_SHUTDOWN_SECONDS = 3


class Hosted(NamedTuple):
    """How to reach the temporary server."""

    port: int
    admin_token: str

    @property
    def url(self) -> str:
        return f"http://{_HOST}:{self.port}"


@contextmanager
def temporary_server(port: int) -> Iterator[Hosted]:
    """Serve on `port` or, if that is taken, on a free one. The user's own settings play no part."""
    token = secrets.token_hex(16)
    with (
        _listen(port) as listener,
        TemporaryDirectory(prefix="hushwave-demo-") as directory,
        Store(database_url := f"sqlite:///{Path(directory, 'hushwave.db')}") as store,
        threadpool_limits(1),
    ):
        app = create_app(store, Settings(database_url, token, "the demo's output", ()))
        server = uvicorn.Server(uvicorn_config(lambda: app, _SHUTDOWN_SECONDS))
        hosted = Hosted(listener.getsockname()[1], token)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield hosted
        finally:
            server.should_exit = True
            thread.join()


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((_HOST, port))
    except OSError:
        return socket.create_server((_HOST, 0))
