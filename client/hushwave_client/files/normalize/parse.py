"""Parse a table's cells into arrays, a block at a time, so that its text is never held whole."""

import unicodedata
from bisect import bisect
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hushwave_client.files.detect.layout import Layout
from hushwave_client.files.errors import FileError, Lines, Mask, Note, at_lines, refuse
from hushwave_client.files.normalize.builders import ArrayBuilder, DictionaryBuilder
from hushwave_client.files.normalize.numbers import NumberColumn, usual_decimal_mark
from hushwave_client.files.normalize.rows import UNNAMED, FileRows
from hushwave_client.files.normalize.times import TimeColumn, looks_like_time
from hushwave_client.files.options import FileOptions
from hushwave_client.files.read.cells import PADDING, Cells, as_mask, matches, trimmed
from hushwave_client.files.read.table import EXTRA_CELLS, TextTable
from hushwave_shared.errors import InvalidInput
from hushwave_shared.names import check_device_names
from hushwave_shared.spreadsheet import unescape_formula

Progress = Callable[[int, int], None]  # told the bytes read so far, and the total

# More rows than this without a time are more likely unreadable data than totals.
_MOST_FOOTER_LINES = 10


def read_rows(
    table: TextTable, layout: Layout, options: FileOptions, note: Note, progress: Progress
) -> tuple[FileRows, Mask]:
    """The rows in the file's order, and which of their times are in UTC already."""
    row_parser = _RowParser(layout, options)
    blocks = table.blocks(layout.header.rows_above_data)
    # The next block is split into cells while this one is parsed.
    with ThreadPoolExecutor(1) as splitter:
        coming = splitter.submit(next, blocks, None)
        while block := coming.result():
            coming = splitter.submit(next, blocks, None)
            row_parser.add(*block)
            progress(table.position, table.size)
    if row_parser.footer_lines.size and (layout.time or layout.index):
        note(
            at_lines(
                row_parser.footer_lines, "left out, as it has no time and follows the last reading"
            )
        )
    return row_parser.finish(usual_decimal_mark(layout.header, table.separator))


class _RowParser:
    """Picks the rows that are readings, and hands each column's cells to its parser."""

    def __init__(self, layout: Layout, options: FileOptions) -> None:
        self._layout = layout
        self._options = options
        names = ["a reading"] if layout.is_wide else map(str, layout.values)
        self._values = [NumberColumn(name, options) for name in names]
        self._index = NumberColumn(str(layout.index), options)
        stamps = layout.time[-1].cells if layout.time else []
        times_of_day = [column.name for column in layout.values if layout.is_wide]
        self._time = TimeColumn(options.date_order, times_of_day or stamps)
        self._devices = DictionaryBuilder()
        self._lines = ArrayBuilder(np.int32)
        # Totals, or blank lines in a file without times. They are an error if a reading follows.
        self.footer_lines: Lines = np.empty(0, np.int32)

    def add(self, columns: list[Cells], lines: Lines) -> None:
        layout = self._layout
        chosen = np.ones(lines.size, np.bool_)
        for column, pattern, keeps in layout.conditions:
            chosen &= matches(trimmed(columns[column.position]), pattern) == keeps
        stamps = [trimmed(columns[each.position]) for each in (*layout.time, layout.index) if each]
        chosen = self._readings_among(chosen, columns, stamps, lines)
        if not chosen.any():
            return
        for cells in columns[len(layout.header.columns) :]:
            refuse(lines, chosen & _is_filled(cells), EXTRA_CELLS)

        values = [columns[column.position] for column in layout.values]
        if layout.is_wide:
            # Unpivot: each cell under a time of day becomes a row of its own.
            rows, times_of_day = np.nonzero(chosen[:, None].repeat(len(values), axis=1))
            values = [pa.concat_arrays(values).take(times_of_day * lines.size + rows)]
            names = pa.array([column.name for column in layout.values])
            stamps = [stamps[0].take(rows), names.take(times_of_day)]
        else:
            rows = np.flatnonzero(chosen)
            values = [_taken(cells, rows) for cells in values]
            stamps = [_taken(cells, rows) for cells in stamps]

        lines = lines[rows]
        self._lines.add(lines)
        if layout.time:
            joined = pc.binary_join_element_wise(*stamps, " ") if stamps[1:] else stamps[0]
            self._time.add(joined, lines)
        elif layout.index:
            self._index.add(stamps[0], lines)
        for parser, cells in zip(self._values, values, strict=True):
            parser.add(cells, lines)
        if layout.device:
            self._devices.add(_taken(columns[layout.device.position], rows))

    def _readings_among(
        self, chosen: Mask, columns: list[Cells], stamps: list[Cells], lines: Lines
    ) -> Mask:
        """Leave out empty rows, notes, repeated headers and a footer."""
        if stamps:
            is_reading = np.logical_and.reduce([looks_like_time(cells) for cells in stamps])
            others = np.flatnonzero(chosen & ~is_reading)
            may_be_footer = np.zeros(lines.size, np.bool_)
            for column in self._layout.values:
                cells = trimmed(columns[column.position].take(others))
                is_label = as_mask(pc.is_in(cells, pa.array(column.labels)))
                may_be_footer[others] |= ~(is_label | self._values[0].is_missing(cells))
            problem = (
                "this row has a value but no time, yet is no footer; correct it, "
                "or leave it out with --where"
            )
        else:
            is_reading = np.logical_or.reduce([_is_filled(cells) for cells in columns])
            may_be_footer = ~is_reading & (self._options.blank_lines is None)
            is_reading |= self._options.blank_lines == "missing"
            problem = (
                "an empty line may be a missing reading, which takes a slot, or only a space; "
                "give --blank-lines missing or --blank-lines skip"
            )
        is_reading &= chosen
        self.footer_lines = np.concatenate([self.footer_lines, lines[may_be_footer & chosen]])
        refuse(self.footer_lines, self.footer_lines < lines[is_reading].max(initial=0), problem)
        if stamps and self.footer_lines.size > _MOST_FOOTER_LINES:
            raise FileError(at_lines(self.footer_lines, problem))
        return np.asarray(is_reading)

    def finish(self, usual_mark: str | None) -> tuple[FileRows, Mask]:
        if not self._lines.size:
            raise FileError(
                "no row passes --where" if self._layout.conditions else "no row has a time"
            )
        lines = self._lines.finish()
        names, device = self._device_column(lines)
        pa.default_memory_pool().release_unused()
        when: NDArray[Any]
        has_zone = np.zeros(lines.size, np.bool_)
        if self._layout.time:
            when, has_zone = self._time.times(lines)
        elif self._layout.index:
            when = self._index.values(lines, usual_mark)
            refuse(lines, (when != np.rint(when)) | (when > 2**53), "a slot is a whole number")
            when = when.astype(np.int64)
        else:
            when = _count_within(device)
        columns = [parser.values(lines, usual_mark) for parser in self._values]
        value = np.column_stack(columns) if columns[1:] else columns[0][:, None]
        return FileRows(names, device, when, value, lines), has_zone

    def _device_column(self, lines: Lines) -> tuple[list[str], NDArray[np.int32]]:
        if not self._layout.device:
            return [self._options.device_name or UNNAMED], np.zeros(lines.size, np.int32)
        cells, cell_of_row = self._devices.finish()
        codes: dict[str, int] = {}
        code_of_cell = [codes.setdefault(_device_name(cell), len(codes)) for cell in cells]
        names, device = list(codes), np.array(code_of_cell, np.int32)[cell_of_row]
        if names != [UNNAMED] and (problem := _problem_with_names(names)):
            # Names are checked all at once, for speed, so bisect to find the first bad one.
            first = bisect(
                range(len(names)), False, key=lambda at: bool(_problem_with_names(names[: at + 1]))
            )
            refuse(lines, device == first, f"in {self._layout.device}, {problem}")
        return names, device


def _problem_with_names(names: list[str]) -> str | None:
    try:
        check_device_names("\n".join(names), len(names))
    except InvalidInput as error:
        return error.problem
    return None


def _device_name(cell: str) -> str:
    # Exports write ="007" so that a spreadsheet keeps the zeros.
    name = cell.strip(PADDING).removeprefix('="')
    return unicodedata.normalize("NFC", unescape_formula(name))


def _count_within(device: NDArray[np.int32]) -> NDArray[np.int64]:
    """0, 1, 2... for each device, in the order of its rows."""
    sizes = np.bincount(device)
    counts = np.empty(device.size, np.int64)
    counts[device.argsort(kind="stable")] = np.arange(device.size) - np.repeat(
        sizes.cumsum() - sizes, sizes
    )
    return counts


def _is_filled(cells: Cells) -> Mask:
    return as_mask(pc.not_equal(trimmed(cells), ""))


def _taken(cells: Cells, rows: NDArray[np.intp]) -> Cells:
    return cells if rows.size == len(cells) else cells.take(rows)
