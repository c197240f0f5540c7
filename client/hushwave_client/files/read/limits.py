"""Limits on what a small file may grow to in memory. Plain delimited text has none."""

from hushwave_client.files.errors import FileError

MEGABYTE = 10**6
# Exports of mostly zeros pack about 50 to 1. A file made to exhaust memory packs 1,000 to 1.
MOST_GROWTH = 200
ALWAYS_ALLOWED_BYTES = 50 * MEGABYTE
MOST_UNPACKED_BYTES = 1000 * MEGABYTE
# JSON, XML and NEM12 are parsed whole, into objects many times the size of their text.
MOST_DOCUMENT_BYTES = 100 * MEGABYTE
# A sheet is held as a full rectangle, however few of its cells are filled.
MOST_SHEET_CELLS = 30_000_000


def check_growth(packed: int, unpacked: int) -> None:
    """Refuse a file of `packed` bytes that has grown to `unpacked`, if that is too much."""
    most = min(max(MOST_GROWTH * packed, ALWAYS_ALLOWED_BYTES), MOST_UNPACKED_BYTES)
    if unpacked > most:
        raise FileError(
            f"this unpacks to more than {most // MEGABYTE:,} MB, the limit for a file of its "
            "size; if you trust it, unpack it or save it as CSV yourself"
        )
