"""A file as rows of text cells. Nothing is written to disk, not even for a pipe."""

import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hushwave_client.files.errors import FileError, Lines, refuse
from hushwave_client.files.options import FileOptions
from hushwave_client.files.read.archives import unpacked
from hushwave_client.files.read.cells import Cells, matches
from hushwave_client.files.read.delimited import (
    find_separator,
    first_rows,
    is_spaced,
    spaces_as_tabs,
)
from hushwave_client.files.read.formats import converted
from hushwave_client.files.read.text import decoded, encoding_of, sample_of

HEAD_ROWS = 1000
EXTRA_CELLS = "there are more cells than the header names; quote cells that hold the separator"

_BLOCK_BYTES = 2**21  # larger blocks cost fewer calls, and more memory


class TextTable:
    """The cells of a file in any known format.

    `head` holds the first rows, in which the header and the layout are detected. `blocks` goes
    through all rows, in `width` columns. `size` and `position` are in bytes, to show progress.
    """

    def __init__(self, file: BinaryIO, options: FileOptions) -> None:
        self._file = unpacked(file if file.seekable() else io.BytesIO(file.read()), options.sheet)
        as_csv = converted(self._file, options)
        if as_csv is not None:
            self._file = io.BytesIO(as_csv)
        # --encoding describes the user's text, not a conversion.
        self._encoding = encoding_of(self._file, options.encoding) if as_csv is None else "utf-8"
        text = self._first_text()
        self.separator = find_separator(text, options.decimal) if as_csv is None else ","
        if as_csv is None and is_spaced(text):
            self._file = io.BytesIO(spaces_as_tabs(self._whole_text()).encode())
            self._encoding, self.separator = "utf-8", "\t"
            text = self._first_text()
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

    def row_at(self, line: int) -> list[str]:
        """The cells of the row that starts on a line. It reads the file again, for a message."""
        # Not through `blocks`: pyarrow's threads, left reading ahead, would abort Python's exit.
        self._file.seek(0)
        lines = io.TextIOWrapper(self._file, self._encoding, "replace")
        rows = first_rows("".join(islice(lines, line - 1, line)), self.separator, 1)
        lines.detach()
        return [*(rows[0] if rows else []), *[""] * self.width]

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
        self._whole_text()  # names the line, if the encoding is the cause
        raise FileError("a line is longer than 2 MB, or a quote is left open")

    def _first_text(self) -> str:
        with suppress(UnicodeError):
            return sample_of(self._file).decode(self._encoding)
        return self._whole_text()

    def _whole_text(self) -> str:
        self._file.seek(0)
        return decoded(self._file.read(), self._encoding)
