"""Bytes to text, strictly: a device's name that came out otherwise would be privatized again."""

import io
from typing import BinaryIO

from bs4.dammit import UnicodeDammit

from hushwave_client.files.errors import FileError

_SAMPLE_BYTES = 2**20  # the format, encoding and head are taken from this much


def sample_of(file: BinaryIO) -> bytes:
    """About the first megabyte, up to an ASCII byte so as not to end inside a character."""
    file.seek(0)
    sample = bytearray(file.read(_SAMPLE_BYTES))
    while not sample[-2:].isascii() and (more := file.read(4)):
        sample += more
    return bytes(sample)


def encoding_of(file: BinaryIO, named: str | None) -> str:
    """The encoding that --encoding names, or else Unicode or Windows-1252.

    Statistics cannot tell code pages apart by a few letters among digits, so no other is tried.
    """
    if named:
        return named
    found = UnicodeDammit(sample_of(file), user_encodings=["utf-8", "cp1252"]).original_encoding
    return found if found and found.startswith("utf") else "cp1252"


def decoded(content: bytes, named: str | None) -> str:
    """All of a file's text."""
    encoding = encoding_of(io.BytesIO(content), named)
    try:
        return content.decode(encoding)
    except UnicodeError as error:
        before = content[: getattr(error, "start", 0)].decode(encoding, "replace")
    line = before.count("\n") + 1
    raise FileError(
        f"line {line}: this is not text in {encoding}; correct the line, "
        "or name the file's encoding, as in --encoding cp1250"
    )
