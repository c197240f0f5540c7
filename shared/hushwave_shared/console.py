"""What the commands print to."""

import io
import sys


def print_in_utf8() -> None:
    """Call it first in a command. On Windows, redirected output is cp1252, which has no α."""
    for output in (sys.stdout, sys.stderr):
        if isinstance(output, io.TextIOWrapper):
            output.reconfigure(encoding="utf-8", errors="backslashreplace")
