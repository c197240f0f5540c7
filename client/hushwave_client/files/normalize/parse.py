"""Parse a table's cells into arrays, a block at a time, so that its text is never held whole."""

import re
import unicodedata
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hushwave_client.files.detect.header import Column, is_safe_to_quote, paste_where
from hushwave_client.files.detect.layout import Layout, period_number
from hushwave_client.files.detect.time_columns import is_clock_without_colon
from hushwave_client.files.errors import FileError, Lines, Mask, Note, at_lines, refuse
from hushwave_client.files.normalize.builders import ArrayBuilder, DictionaryBuilder
from hushwave_client.files.normalize.numbers import NumberColumn, usual_decimal_mark
from hushwave_client.files.normalize.rows import UNNAMED, FileRows
from hushwave_client.files.normalize.times import (
    TimeColumn,
    WrittenForms,
    is_zoned,
    looks_like_time,
)
from hushwave_client.files.options import FileOptions
from hushwave_client.files.read.cells import (
    PADDING,
    Cells,
    CellType,
    as_mask,
    cell_type_of,
    matches,
    trimmed,
)
from hushwave_client.files.read.table import EXTRA_CELLS, TextTable
from hushwave_shared.errors import InvalidInput
from hushwave_shared.names import check_device_names
from hushwave_shared.spreadsheet import unescape_formula

Progress = Callable[[int, int], None]  # told the bytes read so far, and the total

# More rows than this without a time are more likely unreadable data than totals.
_MOST_FOOTER_LINES = 10
# A letter's two or three bytes in UTF-8, each shown as a character of Windows-1252.
_LATER_BYTE = "[\xa0-\xbfŒœŠšŸŽžƒˆ˜\u2013-\u203a€™]"  # noqa: RUF001
_GARBLED = f"[Â-ÅÎ-ÑØÙ]{_LATER_BYTE}|[à-ï]{_LATER_BYTE}{{2}}"


class Remark(NamedTuple):
    """A column that says something about each reading, such as its unit."""

    column: Column
    texts: list[str]  # its distinct cells
    codes: NDArray[np.int32]  # each row's position among them


class ParsedFile(NamedTuple):
    rows: FileRows  # in the file's order
    has_zone: Mask  # which times are in UTC already
    periods: NDArray[np.int64] | None  # if the times are dates, and their periods are numbered
    forms: WrittenForms
    remarks: list[Remark]


def read_rows(
    table: TextTable,
    layout: Layout,
    options: FileOptions,
    zone: str | None,
    note: Note,
    progress: Progress,
) -> ParsedFile:
    """Parse every row. `zone` serves only to tell what an abbreviation such as CST means."""
    row_parser = _RowParser(layout, options, zone)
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

    def __init__(self, layout: Layout, options: FileOptions, zone: str | None) -> None:
        self._layout = layout
        self._options = options
        names = ["a reading"] if layout.is_wide else map(str, layout.values)
        self._values = [NumberColumn(name, options) for name in names]
        self._index = NumberColumn(str(layout.index or "a period's number"), options)
        self._has_periods = layout.has_periods
        stamps = layout.time[-1].cells if layout.time else []
        self._times_of_day = [
            period_number(column.name) if self._has_periods else column.name
            for column in layout.values
            if layout.is_wide
        ]
        stamps = [str(each) for each in self._times_of_day] or stamps
        self._time = TimeColumn(options.date_order, stamps, zone)
        # A column of offsets or abbreviations is read as the last part of each time.
        self._zone_suffix = [
            column
            for column in [layout.zone]
            if column
            and all(
                re.fullmatch(r"[A-Z]{3,4}|(UTC|GMT)?[-+]\d\d?(:?\d\d)?", c) for c in column.cells
            )
            and all(":" in stamp and not is_zoned(stamp) for stamp in stamps)
        ]
        remarks = (*layout.flags, *layout.units, *layout.sides, layout.zone, layout.length)
        self._remarks = {column: DictionaryBuilder() for column in remarks if column}
        self._without_colon = list(filter(is_clock_without_colon, layout.time[1:] + layout.end[1:]))
        self._devices = DictionaryBuilder()
        self._lines = ArrayBuilder(np.int32)
        # Totals, or blank lines in a file without times. They are an error if a reading follows.
        self.footer_lines: Lines = np.empty(0, np.int32)
        self._first_footer_row: list[str] = []

    def add(self, columns: list[Cells], lines: Lines) -> None:
        layout = self._layout
        chosen = np.ones(lines.size, np.bool_)
        for column, pattern, keeps in layout.conditions:
            chosen &= matches(trimmed(columns[column.position]), pattern) == keeps
        for column in self._without_colon:
            digits = pc.utf8_lpad(trimmed(columns[column.position]), 4, "0")
            clocks = pc.replace_substring_regex(digits, r"^(\d\d)(\d\d)$", r"\1:\2")
            cells = columns[column.position]
            columns[column.position] = pc.if_else(matches(cells, r"^\W*\d"), clocks, cells)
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
            names = pa.array(self._times_of_day)
            stamps = [stamps[0].take(rows), names.take(times_of_day)]
        else:
            rows = np.flatnonzero(chosen)
            values = [_taken(cells, rows) for cells in values]
            stamps = [_taken(cells, rows) for cells in stamps]

        lines = lines[rows]
        self._lines.add(lines)
        if self._has_periods:
            self._index.add(stamps.pop(), lines)
        if layout.time:
            ends, suffix = (
                [trimmed(_taken(columns[each.position], rows)) for each in part]
                for part in (layout.end, self._zone_suffix)
            )
            end = _joined(ends + suffix) if ends else None
            self._time.add(_joined(stamps + suffix), end, lines)
        elif layout.index:
            self._index.add(stamps[0], lines)
        for parser, cells in zip(self._values, values, strict=True):
            parser.add(cells, lines)
        for column, remark in self._remarks.items():
            remark.add(_taken(columns[column.position], rows))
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
            if not self.footer_lines.size and may_be_footer.any():
                at = int(may_be_footer.argmax())
                self._first_footer_row = [trimmed(c[at : at + 1])[0].as_py() for c in columns]
            problem = self._why_no_time() if self._first_footer_row else ""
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

    def _why_no_time(self) -> str:
        """What is wrong if readings follow the first row that has a value but no time."""
        row, layout = self._first_footer_row, self._layout
        if all(cell_type_of(row[each.position]) is not CellType.NUMBER for each in layout.values):
            return "this row has no time, and seems to start a second table; save each by itself"
        stamps = [*layout.time, *filter(None, [layout.index])]
        column = next(each for each in stamps if not re.match("[0-9]", row[each.position]))
        label = row[column.position]
        if is_safe_to_quote(label):
            label = re.sub(r"\d.*", "*", label)  # "Total 31 Jan"
        return (
            "this row has a value but no time, like a total among the rows; correct it, "
            f"or leave it out with {paste_where(column, '!=', label)}"
        )

    def finish(self, usual_mark: str | None) -> ParsedFile:
        if not self._lines.size:
            raise FileError(
                "no row passes --where" if self._layout.conditions else "no row has a time"
            )
        lines = self._lines.finish()
        names, device = self._device_column(lines)
        pa.default_memory_pool().release_unused()
        when: NDArray[Any]
        has_zone = np.zeros(lines.size, np.bool_)
        lengths = periods = None
        if self._has_periods:
            periods = self._whole_numbers(lines, usual_mark)
        if self._layout.time:
            when, has_zone, lengths = self._time.finish(lines)
        elif self._layout.index:
            when = self._whole_numbers(lines, usual_mark)
        else:
            when = pd.Series(device).groupby(device).cumcount().to_numpy(copy=True)
        columns = [parser.values(lines, usual_mark) for parser in self._values]
        value = np.column_stack(columns) if columns[1:] else columns[0][:, None]
        for column in (*self._layout.time, *(each.column for each in self._layout.conditions)):
            self._refuse_garbled(column, [*column.labels, *column.cells])
        remarks = []
        for column, builder in self._remarks.items():
            texts, codes = builder.finish()
            self._refuse_garbled(column, texts)
            remarks.append(Remark(column, [text.strip(PADDING) for text in texts], codes))
        rows = FileRows(names, device, when, value, lines, lengths)
        return ParsedFile(rows, has_zone, periods, self._time.forms, remarks)

    def _whole_numbers(self, lines: Lines, usual_mark: str | None) -> NDArray[np.int64]:
        numbers = self._index.values(lines, usual_mark)
        refuse(lines, (numbers != np.rint(numbers)) | (numbers > 2**53), "a slot is a whole number")
        return numbers.astype(np.int64)

    def _refuse_garbled(self, column: Column, texts: list[str]) -> None:
        """A device called MÃ¼ller would be privatized again, and ungÃ¼ltig pass for valid."""
        if self._options.encoding is None and re.search(_GARBLED, "\n".join(texts)):
            raise FileError(
                f"the letters in {column} are garbled, as one stray byte in a UTF-8 file leaves "
                "them; give --encoding utf-8, which names that byte's line if there is one"
            )

    def _device_column(self, lines: Lines) -> tuple[list[str], NDArray[np.int32]]:
        if not self._layout.device:
            return [self._options.device_name or UNNAMED], np.zeros(lines.size, np.int32)
        cells, cell_of_row = self._devices.finish()
        self._refuse_garbled(self._layout.device, cells)
        codes: dict[str, int] = {}
        code_of_cell = [codes.setdefault(cell_as_name(cell), len(codes)) for cell in cells]
        names, device = list(codes), np.array(code_of_cell, np.int32)[cell_of_row]
        if names != [UNNAMED] and (problem := _problem_with_names(names)):
            first = next(at for at, name in enumerate(names) if _problem_with_names([name]))
            refuse(lines, device == first, f"in {self._layout.device}, {problem}")
        return names, device


def _problem_with_names(names: list[str]) -> str | None:
    try:
        check_device_names("\n".join(names), len(names))
    except InvalidInput as error:
        return error.problem
    return None


def cell_as_name(cell: str) -> str:
    # Exports write ="007" so that a spreadsheet keeps the zeros.
    name = cell.strip(PADDING).removeprefix('="')
    return unicodedata.normalize("NFC", unescape_formula(name))


def _joined(parts: list[Cells]) -> Cells:
    return pc.binary_join_element_wise(*parts, " ") if parts[1:] else parts[0]


def _is_filled(cells: Cells) -> Mask:
    return as_mask(pc.not_equal(trimmed(cells), ""))


def _taken(cells: Cells, rows: NDArray[np.intp]) -> Cells:
    is_all = rows.size == len(cells) and rows[-1] == rows.size - 1
    return cells if is_all else cells.take(rows)
