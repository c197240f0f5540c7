"""The file formats other than delimited text, which is assumed when none of these matches.

To add one, write a module like `parquet.py` that converts it to CSV in memory, and list it in
`_FORMATS`. State what the format knows in columns, such as `start`, `end`, `unit` and `quality`,
and it is weighed like any other table's. Raise FileError for a damaged file, without quoting it.
"""

import io
import re
from collections.abc import Callable
from typing import BinaryIO, NamedTuple

from hushwave_client.files.errors import FileError
from hushwave_client.files.options import FileOptions
from hushwave_client.files.read.green_button import green_button_as_csv
from hushwave_client.files.read.json_records import json_as_csv
from hushwave_client.files.read.limits import MEGABYTE, MOST_DOCUMENT_BYTES, MOST_UNPACKED_BYTES
from hushwave_client.files.read.nem12 import NEM12_START, nem12_as_csv
from hushwave_client.files.read.parquet import parquet_as_csv
from hushwave_client.files.read.workbook import workbook_as_csv


class _Format(NamedTuple):
    name: str
    start: bytes  # a pattern for the file's first bytes
    as_csv: Callable[[bytes, FileOptions], bytes] | None = None  # None if it is only named
    most_bytes: int = MOST_DOCUMENT_BYTES


_START_BYTES = 4096
_TEXT = rb"(?:\xef\xbb\xbf|\xff\xfe|\xfe\xff)?\s*"

# The first that matches reads the file.
_FORMATS = [
    _Format("a workbook", rb"PK\x03\x04|\xd0\xcf\x11\xe0", workbook_as_csv, MOST_UNPACKED_BYTES),
    _Format("Parquet", rb"PAR1", parquet_as_csv, MOST_UNPACKED_BYTES),
    _Format(
        "JSON", _TEXT + rb'(\[\s*)*(\{\s*["}]|\[\s*(\]|\[\s*["\d]|-?[\d.]+\s*[,\]]))', json_as_csv
    ),
    _Format("NEM12", rb"(?s:.*?)" + NEM12_START.encode(), nem12_as_csv),
    _Format("a web page", _TEXT + rb"(?i:(<\?xml.*?>\s*)?<(!doctype html|html|table|meta))"),
    _Format("XML", _TEXT + rb"<(\?xml|!|[\w:]+( xmlns|>\s*<))", green_button_as_csv),
    _Format("NEM13, which has no intervals", _TEXT + rb"100,NEM13"),
    _Format("a log of P1 telegrams", rb"(?s:.*\n)?[01]-[01]:\d+\.\d+\.\d+(\*255)?\(.*\)\r?\n"),
    _Format("EDIFACT, such as MSCONS", _TEXT + rb"(UNA:|UNB\+)"),
    _Format("a PDF document", rb"%PDF-"),
    _Format("a picture", rb"\x89PNG|\xff\xd8\xff"),
    _Format("an SQLite database", rb"SQLite format 3"),
    _Format("an HDF5, Arrow or NumPy file", rb"\x89HDF|ARROW1|\x93NUMPY"),
    _Format(
        "an archive other than one gzip or zip",
        rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd|(?s:.{257})ustar[\x00 ]",
    ),
]


def converted(file: BinaryIO, options: FileOptions) -> bytes | None:
    """The file as CSV in UTF-8, or None if it is delimited text already."""
    file.seek(0)
    start = file.read(_START_BYTES)
    if start.startswith((b"\xff\xfe", b"\xfe\xff")):
        start = start.replace(b"\x00", b"")  # UTF-16: the patterns are ASCII
    found = next((each for each in _FORMATS if re.match(each.start, start)), None)
    if found is None:
        return None
    if found.as_csv is None:
        raise FileError(f"this is {found.name}; that is not read, so save the readings as CSV")
    if file.seek(0, io.SEEK_END) > found.most_bytes:
        raise FileError(
            f"{found.name} is read up to {found.most_bytes // MEGABYTE:,} MB; "
            "export a shorter period, or save it as CSV"
        )
    file.seek(0)
    return found.as_csv(file.read(), options)
