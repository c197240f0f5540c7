"""A server on loopback that misbehaves on request, and keeps every report that it is shown."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

from hushwave_shared import Stream
from hushwave_shared.arrays import expand_runs
from hushwave_shared.wire import decode_batch

RANGE = {"name": "range", "low": 0, "high": 2}
HANG_UP = (None, {})


def sketch(epoch):
    return RANGE | {"name": "sketch", "epoch": epoch}


def problem(status, detail="not now", headers=None, kind="mock", **members):
    body = {"type": f"urn:hushwave:problem:{kind}", "detail": detail, **members}
    return status, body, headers or {}


class MockServer(ThreadingHTTPServer):
    """`answer(request)` may return (status, body[, headers]) to replace the honest answer."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.streams = {}
        self.requests = []
        self.answer = lambda request: None
        self.add_stream("homes")
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def add_stream(self, name, **fields):
        self.streams[name] = {"name": name, "id": "first", "alpha": 1.0, "kernel": RANGE} | fields

    def fail_posts(self, *answers):
        """Give these answers to the next posts, in turn."""
        left = list(answers)
        self.answer = lambda request: left.pop(0) if left and request.command == "POST" else None

    def go_down(self):
        self.answer = lambda request: HANG_UP

    def come_back(self):
        self.answer = lambda request: None

    @property
    def posts(self):
        return [request for request in self.requests if request.command == "POST"]

    def accepted(self):
        """{(device, index): (z1, z2)}. Fails if any slot was ever shown with two reports."""
        shown = {}
        for post in self.posts:
            for slot, report in post.reports():
                assert shown.setdefault((post.stream, slot), report) == report, f"redrawn: {slot}"
        return {s: r for post in self.posts if post.status == 202 for s, r in post.reports()}

    def handle_error(self, request, client_address):
        """A client that was killed, or has read enough, breaks the pipe."""

    def stop(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.stream = self.path.split("/")[3]
        self._respond((200, self.server.streams[self.stream]))

    def do_POST(self):
        self.stream = self.path.split("/")[3]
        fields = {k: v for k, v in self.server.streams[self.stream].items() if k != "id"}
        self.mechanism = Stream(**fields).mechanism
        self.body = self.rfile.read(int(self.headers["Content-Length"]))
        self.batch = decode_batch(self.mechanism, self.body)
        self._respond((202, {"accepted": self.batch.reports}))

    def reports(self):
        batch, lengths = self.batch, self.batch.run_lengths()
        devices = np.repeat(np.array(batch.run_names(), dtype=object), lengths)
        indices = expand_runs(batch.run_starts(), lengths).tolist()
        z1, z2 = (np.frombuffer(z, self.mechanism.step_type).tolist() for z in (batch.z1, batch.z2))
        return zip(zip(devices, indices, strict=True), zip(z1, z2, strict=True), strict=True)

    def _respond(self, honest):
        self.time = time.monotonic()
        self.status, body, *headers = self.server.answer(self) or honest
        self.server.requests.append(self)
        if self.status is None:
            return
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(self.status)
        for name, value in dict(*headers, **{"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass
