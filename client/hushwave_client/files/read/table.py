"""A file as rows of text cells. Nothing is written to disk, not even for a pipe."""

import io
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from bs4.dammit import UnicodeDammit

from hushwave_client.files.errors import FileError, Lines, refuse
from hushwave_client.files.options import FileOptions
from hushwave_client.files.read.cells import Cells, matches
from hushwave_client.files.read.delimited import find_separator, first_rows
from hushwave_client.files.read.formats import find_format

HEAD_ROWS = 1000
EXTRA_CELLS = "there are more cells than the header names; quote cells that hold the separator"

_SAMPLE_BYTES = 2**20  # the format, encoding and head are taken from this much
_BLOCK_BYTES = 2**21  # larger blocks cost fewer calls, and more memory
# Tried in turn, if there is no byte-order mark. Statistics cannot tell code pages apart by a few
# letters among digits, so any other needs --encoding.
_ENCODINGS = ["utf-8", "cp1252"]
_NOT_TEXT = "this is no workbook, nor text in the expected encoding; name it with --encoding"


class TextTable:
    """The cells of a file in any known format.

    `head` holds the first rows, in which the header and the layout are detected. `blocks` goes
    through all rows, in `width` columns. `size` and `position` are in bytes, to show progress.
    """

    def __init__(self, file: BinaryIO, options: FileOptions) -> None:
        self._file = file if file.seekable() else io.BytesIO(file.read())
        encodings = [options.encoding] if options.encoding else []
        if file_format := find_format(self._sample()):
            self._file.seek(0)
            self._file = io.BytesIO(file_format.as_csv(self._file, options).encode())
            encodings = []  # --encoding describes the user's text, not this conversion
        decoded = UnicodeDammit(self._sample(), encodings, user_encodings=_ENCODINGS)
        text = decoded.unicode_markup or ""
        self._encoding = decoded.original_encoding
        self.separator = find_separator(text, options.decimal)
        self.head = first_rows(text, self.separator, HEAD_ROWS)
        self.head_is_whole_file = len(self.head) < HEAD_ROWS and not self._file.read(1)
        self.size = self._file.seek(0, io.SEEK_END)
        # One spare column, since later rows may end with a separator.
        self.width = max(map(len, self.head), default=0) + 1

    @property
    def position(self) -> int:
        return self._file.tell()

    def blocks(self, skip: int) -> Iterator[tuple[list[Cells], Lines]]:
        """Yield the rows after the first `skip` in blocks: their columns, and each row's line."""
        next_line = 1
        for batch in self._batches():
            columns = [column.fill_null("") for column in batch.columns]
            multiline_columns = [
                cells for cells in columns if b"\n" in bytes(cells.buffers()[2] or b"")
            ]
            lines_per_row = np.ones(batch.num_rows, np.int32)
            for cells in multiline_columns:
                lines_per_row += pc.count_substring(cells, "\n").to_numpy()
            lines = next_line + lines_per_row.cumsum(dtype=np.int32) - lines_per_row
            next_line += int(lines_per_row.sum())
            # A quote that is never closed pulls the next rows into its cell, where they would be
            # lost silently. So refuse a cell whose later lines look like rows of numbers.
            swallowed = rf"\n\s*[-\d.,]+\s*\n|\n.*\d.*[{self.separator}]\s*[-\d]"
            for cells in multiline_columns:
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
        # Read on to an ASCII byte, so that the sample does not end inside a character.
        while not sample[-2:].isascii() and (more := self._file.read(4)):
            sample += more
        return bytes(sample)
