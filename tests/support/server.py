"""A real `hushwave-server serve` process, for tests and benchmarks."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from hushwave_shared.stream import StreamInfo

PATIENCE_SECONDS = 180
SERVER_COMMAND = (sys.executable, "-m", "hushwave_server")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def clean_environment(**settings):
    """This process's environment, with only the given Hushwave settings."""
    return {k: v for k, v in os.environ.items() if not k.startswith("HUSHWAVE_")} | settings


def wait_until(condition, what="the condition"):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (outcome := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return outcome


class RunningServer:
    """Runs from `with` to its end. `http` is a client that holds the admin token."""

    def __init__(self, database_url, workers=1, env=None, launcher=()):
        self._launcher = launcher
        self.database_url = database_url
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.process = None
        self._workers = workers
        self._directory = TemporaryDirectory(prefix="hushwave-server-")
        self._log = Path(self._directory.name, "log")
        self.env = clean_environment(
            HUSHWAVE_DATABASE_URL=database_url,
            HUSHWAVE_ADMIN_TOKEN=secrets.token_hex(16),
            TMPDIR=self._directory.name,
        ) | (env or {})
        self.admin_token = self.env["HUSHWAVE_ADMIN_TOKEN"]
        self.http = httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {self.admin_token}"},
            timeout=PATIENCE_SECONDS,
            trust_env=False,
        )

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *failure):
        self.http.close()
        try:
            self.stop()
        finally:
            self.kill()
            self._directory.cleanup()

    @property
    def log(self):
        return self._log.read_text()

    def start(self):
        options = ["--port", str(self.port), "--workers", str(self._workers)]
        with self._log.open("a") as log:
            self.process = subprocess.Popen(
                [*self._launcher, *SERVER_COMMAND, "serve", *options],
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        wait_until(self._is_ready, "the server to start")

    def stop(self):
        """SIGTERM. Returns the exit status."""
        self.process.terminate()
        return self.process.wait(PATIENCE_SECONDS)

    def kill(self):
        """SIGKILL, to the workers too."""
        if self.process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def create_stream(self, **fields):
        """By default a `range` stream over [0, 2] at α = 1, under a name of its own."""
        defaults = {
            "name": f"stream-{secrets.token_hex(6)}",
            "alpha": 1.0,
            "kernel": {"name": "range", "low": 0, "high": 2},
        }
        response = self.http.post("/v1/streams", json=defaults | fields)
        assert response.status_code == 201, response.text
        return StreamInfo.model_validate_json(response.content)

    def _is_ready(self):
        assert self.process.poll() is None, f"the server exited:\n{self.log}"
        try:
            return self.http.get("/readyz").status_code == 200
        except httpx.TransportError:
            return False
