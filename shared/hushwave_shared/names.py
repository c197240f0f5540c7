"""What may name a stream or a device."""

import re

from hushwave_shared.errors import InvalidInput
from hushwave_shared.limits import MAX_DEVICE_NAME_LENGTH, MAX_STREAM_NAME_LENGTH

_STREAM_NAME = re.compile(rf"[^\W_][\w.-]{{0,{MAX_STREAM_NAME_LENGTH - 1}}}")
# Not "." or "..", and no control character, surrogate, "/" or "\": a name is part of a URL's path.
_DEVICE_NAME = (
    rf"(?!\.\.?(?:\n|\Z))[^\x00-\x1f\x7f-\x9f\ud800-\udfff/\\]{{1,{MAX_DEVICE_NAME_LENGTH}}}+"
)
# Before Python 3.11.5 a possessive repeat keeps what its last, failed round had consumed, unless
# its group is atomic. So every such group in Hushwave is written (?>...).
_DEVICE_NAME_LINES = re.compile(rf"{_DEVICE_NAME}(?>\n{_DEVICE_NAME})*+")


def check_stream_name(name: str) -> str:
    if not _STREAM_NAME.fullmatch(name):
        raise InvalidInput(
            "name",
            f"use 1 to {MAX_STREAM_NAME_LENGTH} letters, digits, '.', '_' or '-', "
            "starting with a letter or a digit",
        )
    return name


def check_device_names(lines: str, count: int) -> None:
    """Check `count` device names joined by line feeds."""
    if not _DEVICE_NAME_LINES.fullmatch(lines) or lines.count("\n") != count - 1:
        raise InvalidInput(
            "device",
            f"a name is 1 to {MAX_DEVICE_NAME_LENGTH} characters of text, with no control "
            "character, '/' or '\\', and is not '.' or '..'",
        )


def check_device_name(name: str) -> str:
    check_device_names(name, 1)
    return name
