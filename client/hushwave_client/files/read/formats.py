"""The file formats other than delimited text, which is assumed when none of these matches.

To add one, write a module like `workbook.py` that converts it to CSV text in memory, and list it
in `FORMATS`. Raise FileError for a damaged file, without quoting its content.
"""

from collections.abc import Callable
from typing import BinaryIO, NamedTuple

from hushwave_client.files.options import FileOptions
from hushwave_client.files.read.workbook import is_workbook, workbook_as_csv


class FileFormat(NamedTuple):
    recognizes: Callable[[bytes], bool]  # given about the first megabyte of the file
    as_csv: Callable[[BinaryIO, FileOptions], str]  # given the file, at its start


# The first that recognizes a file reads it.
FORMATS = [FileFormat(is_workbook, workbook_as_csv)]


def find_format(sample: bytes) -> FileFormat | None:
    """The format of a file that starts with `sample`, or None for delimited text."""
    return next((each for each in FORMATS if each.recognizes(sample)), None)
