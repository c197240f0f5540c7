"""The system's own Firefox, through its Marionette protocol. Playwright needs a patched build."""

import json
import os
import shutil
import signal
import socket
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.server import PATIENCE_SECONDS, free_port, is_listening, wait_until

ENTER, ARROW_RIGHT = "\ue007", "\ue014"


@contextmanager
def launch_firefox(profile):
    """Yields a Firefox with a new profile in this directory. It can look up no host's name."""
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if program is None:
        pytest.skip("needs Firefox")
    port = free_port()
    preferences = {"marionette.port": port, "network.dns.disabled": True, "network.proxy.type": 0}
    (profile / "user.js").write_text(
        "".join(f'user_pref("{name}", {json.dumps(to)});\n' for name, to in preferences.items())
    )
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    environment = os.environ | {"HOME": str(profile)}
    with subprocess.Popen(command, env=environment, start_new_session=True) as process:
        try:
            wait_until(lambda: is_listening(port), "Firefox to start")
            with (
                socket.create_connection(("127.0.0.1", port), PATIENCE_SECONDS) as connection,
                connection.makefile("rwb") as wire,
            ):
                yield Firefox(wire)
        finally:
            os.killpg(process.pid, signal.SIGKILL)


class Firefox:
    """Each message is its length, a colon and JSON. Elements are named by CSS selectors."""

    def __init__(self, wire):
        self._wire = wire
        self._receive()  # its greeting
        self.command("NewSession")

    def command(self, name, **parameters):
        message = json.dumps([0, 0, f"WebDriver:{name}", parameters]).encode()
        self._wire.write(b"%d:%b" % (len(message), message))
        self._wire.flush()
        _, _, error, result = self._receive()
        assert error is None, error
        return result.get("value")

    def _receive(self):
        length = b""
        while (byte := self._wire.read(1)).isdigit():
            length += byte
        return json.loads(self._wire.read(int(length)))

    def evaluate(self, selector, expression):
        """The value of an expression of `node`, or None if there is no such element."""
        script = f"const node = document.querySelector(arguments[0]); return node && {expression}"
        return self.command("ExecuteScript", script=script, args=[selector])

    def expect_text(self, selector, text):
        wait_until(lambda: text in (self.evaluate(selector, "node.innerText") or ""), repr(text))

    def _find(self, selector):
        (element,) = wait_until(lambda: self.evaluate(selector, "node"), selector).values()
        return element

    def type(self, selector, text):
        self.command("ElementSendKeys", id=self._find(selector), text=text)

    def click(self, selector):
        self.command("ElementClick", id=self._find(selector))

    def drag(self, selector, start, end):
        """From one share of an element's width to another."""
        self._find(selector)
        self.evaluate(selector, "node.scrollIntoView({ block: 'center' })")
        box = self.evaluate(selector, "node.getBoundingClientRect().toJSON()")
        first, last = (
            {
                "type": "pointerMove",
                "x": int(box["x"] + share * box["width"]),
                "y": int(box["y"] + 9),
            }
            for share in (start, end)
        )
        press, release = ({"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp"))
        mouse = {"type": "pointer", "id": "mouse", "actions": [first, press, last, release]}
        self.command("PerformActions", actions=[mouse])
