"""A real nginx on loopback, in front of a server."""

import os
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.support.server import PATIENCE_SECONDS, free_port, is_listening, wait_until

_CONFIGURATION = """
daemon off;
master_process off;
pid nginx.pid;
error_log error.log;
events {{}}
http {{
    log_format brief '$request_method $status';
    access_log access.log brief;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    server {{
        listen 127.0.0.1:{port};
        {directives}
        location / {{ proxy_pass {upstream}; }}
    }}
}}
"""


class Nginx:
    """Runs from `with` to its end, with nginx's defaults, such as 1 MB for a body.

    `directives` go into its `server` block. The test is skipped if nginx is not installed.
    """

    def __init__(self, upstream, directives=""):
        self._program = shutil.which("nginx", path=os.environ["PATH"] + os.pathsep + "/usr/sbin")
        if self._program is None:
            pytest.skip("nginx is not installed")
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._upstream = upstream
        self._directives = directives

    def __enter__(self):
        self._temporary = TemporaryDirectory(prefix="hushwave-nginx-")
        self._directory = Path(self._temporary.name)
        self._start()
        return self

    def __exit__(self, *_):
        self._stop()
        self._temporary.cleanup()

    def restart(self, directives=""):
        """Come back on the same port with other directives."""
        self._stop()
        self._directives = directives
        self._start()

    def answers(self):
        """Each request so far, as "POST 413"."""
        return (self._directory / "access.log").read_text().splitlines()

    def _start(self):
        (self._directory / "nginx.conf").write_text(
            _CONFIGURATION.format(
                port=self.port, upstream=self._upstream, directives=self._directives
            )
        )
        self._process = subprocess.Popen(
            [self._program, "-p", self._directory, "-c", "nginx.conf", "-e", "error.log"],
            stdin=subprocess.DEVNULL,
        )
        wait_until(self._is_ready, "nginx to start")

    def _stop(self):
        self._process.kill()
        self._process.wait(PATIENCE_SECONDS)

    def _is_ready(self):
        assert self._process.poll() is None, (self._directory / "error.log").read_text()
        return is_listening(self.port)
