"""A text file or a workbook as rows of text cells. Nothing here touches the disk but to read."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import islice
from typing import Any, BinaryIO, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from bs4.dammit import UnicodeDammit
from numpy.typing import NDArray
from python_calamine import CalamineError, CalamineWorkbook

from hushwave_client.files.cells import PADDING, Kind, kind_of
from hushwave_client.files.errors import FileError, Lines, Mask, refuse
from hushwave_client.files.options import FileOptions

Cells: TypeAlias = pa.StringArray

HEAD_ROWS = 1000
EXTRA_CELLS = "there are more cells than the header names; quote cells that hold the separator"

_SAMPLE_BYTES = 2**20
_BLOCK_BYTES = 2**21
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# Tried in turn, if there is no byte-order mark. Statistics cannot tell code pages apart by a few
# letters among digits, so any other needs --encoding.
_ENCODINGS = ["utf-8", "cp1252"]
_UNTYPED = (Kind.TEXT, Kind.BLANK)
_NOT_TEXT = "this is no workbook, nor text in the expected encoding; name it with --encoding"


class Table:
    """`head` holds the first rows, to find the layout in; `blocks` goes through them all."""

    def __init__(self, file: BinaryIO, options: FileOptions) -> None:
        self._file = file if file.seekable() else io.BytesIO(file.read())
        named = [options.encoding] if options.encoding else []
        if self._sample().startswith(_WORKBOOK_SIGNATURES):
            self._file, named = io.BytesIO(_sheet_as_csv(self._file, options.sheet).encode()), []
        decoded = UnicodeDammit(self._sample(), named, user_encodings=_ENCODINGS)
        text, self._encoding = decoded.unicode_markup or "", decoded.original_encoding
        self.separator = _separator(text, options.decimal)
        self.head = _first_rows(text, self.separator, HEAD_ROWS)
        self.head_is_all = len(self.head) < HEAD_ROWS and not self._file.read(1)
        self.size = self._file.seek(0, io.SEEK_END)
        # One to spare, for a separator at the end of later rows.
        self.width = max(map(len, self.head), default=0) + 1

    @property
    def position(self) -> int:
        return self._file.tell()

    def blocks(self, skip: int) -> Iterator[tuple[list[Cells], Lines]]:
        """The columns of some rows at a time, after the first `skip`, and each row's line."""
        next_line = 1
        for batch in self._batches():
            columns = [column.fill_null("") for column in batch.columns]
            broken = [cells for cells in columns if b"\n" in bytes(cells.buffers()[2] or b"")]
            heights = np.ones(batch.num_rows, np.int32)
            for cells in broken:
                heights += pc.count_substring(cells, "\n").to_numpy()
            lines = next_line + heights.cumsum(dtype=np.int32) - heights
            next_line += int(heights.sum())
            # Rows that an open quote has swallowed would be lost without a word.
            swallowed = rf"\n\s*[-\d.,]+\s*\n|\n.*\d.*[{self.separator}]\s*[-\d]"
            for cells in broken:
                refuse(lines, matches(cells, swallowed), "a quote opens here and is not closed")
            if skip < batch.num_rows:
                yield [cells[skip:] for cells in columns], lines[skip:]
            skip = max(skip - batch.num_rows, 0)

    def _batches(self) -> Iterator[pa.RecordBatch]:
        long_rows: list[int] = []

        def stop_at(row: Any) -> str:
            long_rows.append(row.number)
            return "error"

        names = [str(column) for column in range(self.width)]
        self._file.seek(0)
        # pyarrow's errors quote the row, so they must not even become the context of ours.
        with suppress(pa.ArrowInvalid, UnicodeError):
            yield from pyarrow.csv.open_csv(
                self._file,
                pyarrow.csv.ReadOptions(
                    column_names=names,
                    encoding=self._encoding,
                    block_size=_BLOCK_BYTES,
                    use_threads=False,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    pad_short_rows=True,
                    invalid_row_handler=stop_at,
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
            return
        if long_rows:
            raise FileError(f"line {long_rows[0]}: {EXTRA_CELLS}")
        raise FileError(f"{_NOT_TEXT}, or close the quote that is left open")

    def _sample(self) -> bytes:
        self._file.seek(0)
        sample = bytearray(self._file.read(_SAMPLE_BYTES))
        while not sample[-2:].isascii() and (more := self._file.read(4)):  # not half a character
            sample += more
        return bytes(sample)


def trimmed(cells: Cells) -> Cells:
    return pc.utf8_trim(cells, PADDING)


def distinct(cells: Cells) -> tuple[Cells, NDArray[np.int32]]:
    """The distinct cells, and for each cell its place among them."""
    encoded = cells.dictionary_encode()
    return encoded.dictionary, encoded.indices.to_numpy()


def as_mask(flags: pa.BooleanArray) -> Mask:
    return np.asarray(flags.to_numpy(zero_copy_only=False))


def matches(cells: Cells, pattern: str) -> Mask:
    return as_mask(pc.match_substring_regex(cells, pattern))


def _first_rows(text: str, separator: str, count: int) -> list[list[str]]:
    rows = []
    # An overlong cell ends the head; `blocks` then says what is wrong with it.
    with suppress(csv.Error):
        for row in islice(csv.reader(io.StringIO(text, newline=""), delimiter=separator), count):
            rows.append([cell.strip(PADDING) for cell in row])
    return rows


def _separator(text: str, decimal: str | None) -> str:
    """The one that sets the most numbers and times apart. Title rows defeat `csv.Sniffer`."""

    def cells_set_apart(separator: str) -> int:
        rows = [row for row in _first_rows(text, separator, 100) if len(row) > 1]
        return sum(len(cell) for row in rows for cell in row if kind_of(cell) not in _UNTYPED)

    best = max("\t;|,", key=cells_set_apart)
    if not cells_set_apart(best):
        return ","
    return ";" if best == "," and _is_column_of_comma_numbers(text, decimal) else best


def _is_column_of_comma_numbers(text: str, decimal: str | None) -> bool:
    lines = [line.strip() for line in text.splitlines()[:100] if line.strip()]
    numbers = [bool(re.fullmatch(r"-?[\d.]+,\d+", line)) for line in lines if "," in line]
    if decimal == "comma":
        return any(numbers)
    if not all(numbers):
        return False
    # With no header and a first part that counts up, these may be two columns.
    firsts = [int(re.sub(r"\D", "", line.partition(",")[0]) or 0) for line in lines]
    return len(numbers) < len(lines) or firsts != sorted(set(firsts))


def _sheet_as_csv(file: BinaryIO, wanted: str | None) -> str:
    file.seek(0)
    try:
        with CalamineWorkbook.from_filelike(file) as workbook:
            names = workbook.sheet_names
            sheets = {
                name: workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(
                    skip_empty_area=False
                )
                for name in names
                if wanted is None or name.casefold() == wanted.casefold()
            }
    except CalamineError:
        raise FileError("this is an archive, or a workbook that is damaged or locked") from None
    with_numbers = [
        rows
        for rows in sheets.values()
        if any(kind_of(_cell_text(cell)) is Kind.NUMBER for row in rows for cell in row)
    ]
    if len(with_numbers) > 1 or not sheets:
        raise FileError(f"choose a sheet with --sheet: {', '.join(map(repr, names))}")
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(
        map(_cell_text, row) for rows in with_numbers for row in rows
    )
    return text.getvalue()


def _cell_text(cell: object) -> str:
    if isinstance(cell, float):
        # With exactly three decimals it could be taken for thousands.
        return re.sub(r"(\.\d{3})$", r"\g<1>0", repr(cell).removesuffix(".0"))
    if isinstance(cell, datetime):
        # A workbook holds a time as a fraction of a day, which drifts when it is filled down.
        return str((cell + timedelta(seconds=0.5)).replace(microsecond=0))
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(cell)
