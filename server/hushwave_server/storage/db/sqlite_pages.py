"""Zero the unused middle of each b-tree page in a SQLite file.

When SQLite moves rows between pages it can leave copies there, which `secure_delete` misses when
the rows are deleted later. Its own cure is VACUUM, which writes the whole database twice and needs
that much free disk. It never reads these bytes, so a crash while they are zeroed harms nothing.

    | page header | offsets of the cells | unallocated | cells |

See "B-tree Pages" in https://www.sqlite.org/fileformat2.html.
"""

import os
import struct
from io import FileIO
from pathlib import Path

from hushwave_server.storage.errors import Damaged

_FILE_HEADER_BYTES = 100
_PAGE_SIZE_OFFSET = 16
# A frame of the log starts with the number of its page.
_LOG_HEADER_BYTES, _FRAME_HEADER_BYTES = 32, 24
# The page's type, its number of cells, where they start, and an interior page's last child.
_PAGE_HEADER = struct.Struct(">B2xHHxI")
_INTERIOR, _LEAF = 12, 8
_HEADER_BYTES_BY_TYPE = {2: _INTERIOR, 5: _INTERIOR, 10: _LEAF, 13: _LEAF}


def zero_unallocated_space(
    file: FileIO, root_pages: list[int], only: set[int] | None = None
) -> set[int]:
    """Walk every tree, or `only` these pages of it, and return the interior pages that were met.

    The file must be a whole database, and no checkpoint may change it until this returns.
    """
    page_size = _page_size(file)
    waiting, seen, interior = [1, *root_pages], set(), set()
    while waiting:
        number = waiting.pop()
        if number < 1 or number in seen:
            raise Damaged("the database file")
        seen.add(number)
        position = (number - 1) * page_size
        file.seek(position)
        page = file.read(page_size)
        start, stop, children = _parse(page, _FILE_HEADER_BYTES if number == 1 else 0)
        if children:
            interior.add(number)
            waiting += children if only is None else only.intersection(children)
        if page[start:stop] != bytes(stop - start):
            file.seek(position + start)
            file.write(bytes(stop - start))
    os.fsync(file.fileno())
    return interior


def pages_in_log(file: FileIO, log: Path) -> set[int]:
    """The pages of `file` that its write-ahead log has versions of."""
    frame_bytes = _FRAME_HEADER_BYTES + _page_size(file)
    with log.open("rb") as frames:
        frames.seek(_LOG_HEADER_BYTES)
        return {int.from_bytes(each[:4]) for each in iter(lambda: frames.read(frame_bytes), b"")}


def _page_size(file: FileIO) -> int:
    file.seek(_PAGE_SIZE_OFFSET)
    return int.from_bytes(file.read(2))


def _parse(page: bytes, header_at: int) -> tuple[int, int, list[int]]:
    """Where the page's unallocated space starts and stops, and the numbers of its children."""
    try:
        page_type, count, stop, last_child = _PAGE_HEADER.unpack_from(page, header_at)
        header_bytes = _HEADER_BYTES_BY_TYPE[page_type]
        cells = struct.unpack_from(f">{count}H", page, header_at + header_bytes)
    except (KeyError, struct.error):
        raise Damaged("the database file") from None
    start = header_at + header_bytes + 2 * count
    if not start <= stop <= min(cells, default=len(page)) <= len(page):
        raise Damaged("the database file")
    if header_bytes == _LEAF:
        return start, stop, []
    return start, stop, [*(int.from_bytes(page[at : at + 4]) for at in cells), last_child]
