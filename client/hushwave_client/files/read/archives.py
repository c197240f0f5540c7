"""gzip files, and zip archives of one table. They are unpacked in memory, within `limits`."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import IO, BinaryIO

from hushwave_client.files.errors import FileError
from hushwave_client.files.read.limits import MEGABYTE, check_growth

ZIP_SIGNATURE = b"PK\x03\x04"
_GZIP_SIGNATURE = b"\x1f\x8b"
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_NOT_TABLES = {".pdf", ".md", ".html", ".xsl", ".xslt", ".png"}


def unpacked(file: BinaryIO, wanted: str | None) -> BinaryIO:
    """What an archive holds, or `file` itself if it is none. `wanted` picks among several files."""
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    signature = file.read(4)
    file.seek(0)
    with _refusing_damage():
        if signature.startswith(_GZIP_SIGNATURE):
            with gzip.open(file) as content:
                return _in_memory(content, size)
        if signature == ZIP_SIGNATURE:
            with zipfile.ZipFile(file) as archive:
                if _WORKBOOK_PARTS.isdisjoint(archive.namelist()):
                    with _open(archive, _only_table(archive, wanted)) as member:
                        return _in_memory(member, size)
    return file


def zip_members(file: BinaryIO) -> Iterator[bytes]:
    """The content of each file in a zip archive, for a check before another library opens it."""
    size = file.seek(0, io.SEEK_END)
    with _refusing_damage(), zipfile.ZipFile(file) as archive:
        # zipfile reads no more than the size declared, and then finds a false one by its checksum.
        check_growth(size, sum(each.file_size for each in archive.infolist()))
        for each in archive.infolist():
            with _open(archive, each) as member:
                yield _in_memory(member, size).getvalue()


def _only_table(archive: zipfile.ZipFile, wanted: str | None) -> zipfile.ZipInfo:
    tables = [
        each
        for each in archive.infolist()
        if not each.is_dir()
        and not (path := PurePosixPath(each.filename.lower())).name.startswith((".", "readme"))
        and path.suffix not in _NOT_TABLES
    ]
    chosen = [each for each in tables if each.filename == wanted] or tables
    if len(chosen) != 1:
        names = ", ".join(repr(each.filename) for each in tables[:20])
        raise FileError(
            f"this zip archive holds several files; choose one with --sheet: {names}"
            if tables
            else "this zip archive holds no table"
        )
    return chosen[0]


def _open(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    # With other methods, zipfile unpacks a block whole, however large it grows.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise FileError("this zip archive is packed by an unusual method; unpack it first")
    return archive.open(member)


def _in_memory(content: IO[bytes] | gzip.GzipFile, packed_size: int) -> io.BytesIO:
    copy = io.BytesIO()
    while block := content.read(MEGABYTE):
        copy.write(block)
        check_growth(packed_size, copy.tell())
    return copy


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError, ValueError):
        raise FileError("this archive or workbook is damaged, cut short or locked") from None
