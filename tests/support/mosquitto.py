"""A real Mosquitto broker on a port of its own."""

import getpass
import os
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from paho.mqtt.publish import multiple

from tests.support.server import PATIENCE_SECONDS, free_port, is_listening, wait_until


def find_program():
    """Debian puts it where only root's PATH looks."""
    return shutil.which("mosquitto", path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))


class Broker:
    """Runs from `with` to its end. `login` is (user, password). With `tls`, trust `certificate`."""

    def __init__(self, login=None, tls=False):
        self.port = free_port()
        self._login, self._tls, self._process = login, tls, None
        self._directory = TemporaryDirectory(prefix="hushwave-broker-")
        self._folder = Path(self._directory.name)
        self.certificate = self._folder / "certificate.pem"

    def __enter__(self):
        try:
            self._configure()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *failure):
        self.stop()
        self._directory.cleanup()

    def url(self, topic, user=""):
        scheme = "mqtts" if self._tls else "mqtt"
        return f"{scheme}://{user}{'@' if user else ''}127.0.0.1:{self.port}/{topic}"

    def start(self):
        with (self._folder / "log").open("a") as log:
            command = [find_program(), "-c", self._folder / "mosquitto.conf"]
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        wait_until(self._is_ready, "the broker to start")

    def stop(self):
        if self._process:
            self._process.terminate()
            self._process.wait(PATIENCE_SECONDS)

    def publish(self, messages, retain=False):
        """Send (topic, payload) pairs in order, and return once the broker has them all."""
        multiple(
            [(topic, payload, 1, retain) for topic, payload in messages],
            "127.0.0.1",
            self.port,
            auth=self._login and dict(zip(("username", "password"), self._login, strict=True)),
            tls={"ca_certs": str(self.certificate)} if self._tls else None,
        )

    def _configure(self):
        # Started by root, it would become a user that cannot read its files.
        lines = [f"user {getpass.getuser()}", f"listener {self.port} 127.0.0.1"]
        lines.append(f"allow_anonymous {'false' if self._login else 'true'}")
        if self._login:
            self._run("mosquitto_passwd", "-b", "-c", "passwords", *self._login)
            lines.append(f"password_file {self._folder / 'passwords'}")
        if self._tls:
            self._run(
                *("openssl", "req", "-x509", "-nodes", "-days", "2", "-subj", "/CN=broker"),
                *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
                *("-addext", "subjectAltName=IP:127.0.0.1"),
                *("-keyout", "key.pem", "-out", self.certificate),
            )
            lines += [f"certfile {self.certificate}", f"keyfile {self._folder / 'key.pem'}"]
        (self._folder / "mosquitto.conf").write_text("\n".join(lines) + "\n")

    def _run(self, *command):
        subprocess.run(command, cwd=self._folder, check=True, capture_output=True)

    def _is_ready(self):
        assert self._process.poll() is None, (self._folder / "log").read_text()
        return is_listening(self.port)
