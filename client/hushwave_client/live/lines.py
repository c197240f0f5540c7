"""Standard input as a source: each line is a message."""

import io
import sys
from typing import BinaryIO

from hushwave_client.live.inbox import Inbox
from hushwave_client.live.payloads import MAX_PAYLOAD_BYTES


def read_lines(inbox: Inbox) -> None:
    file = _standard_input()
    while line := file.readline(MAX_PAYLOAD_BYTES + 1):
        if len(line) > MAX_PAYLOAD_BYTES or not line.isspace():
            inbox.receive(line, wait=True)
        # The rest of a line that is too long must not pass for a message of its own.
        while len(line) > MAX_PAYLOAD_BYTES and not line.endswith(b"\n"):
            line = file.readline(MAX_PAYLOAD_BYTES + 1)


def _standard_input() -> BinaryIO:
    """Python aborts at exit if a thread is still waiting on `sys.stdin`, so open it afresh."""
    try:
        return open(sys.stdin.fileno(), "rb", closefd=False)
    except io.UnsupportedOperation:
        return sys.stdin.buffer
