"""A table's rows as columns of numbers, read a block at a time so that the text is never held."""

import unicodedata
from bisect import bisect
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hushwave_client.files.cells import PADDING
from hushwave_client.files.errors import FileError, Lines, Mask, at_lines, refuse
from hushwave_client.files.growing import Growing, Names
from hushwave_client.files.layout import Layout
from hushwave_client.files.numbers import NumberColumn, usual_decimal_mark
from hushwave_client.files.options import FileOptions
from hushwave_client.files.table import (
    EXTRA_CELLS,
    Cells,
    Table,
    as_mask,
    matches,
    trimmed,
)
from hushwave_client.files.times import TimeColumn, is_dated
from hushwave_shared.errors import InvalidInput
from hushwave_shared.names import check_device_names
from hushwave_shared.spreadsheet import unescape_formula

Note = Callable[[str], None]
Progress = Callable[[int, int], None]

UNNAMED = ""

_MOST_FOOTER_LINES = 10


@dataclass
class Rows:
    """Columns of one length. They are replaced one by one, which keeps the peak memory low."""

    names: list[str]
    device: NDArray[np.int32]  # a place in `names`
    when: NDArray[Any]  # times, or indices
    value: NDArray[np.float64]  # NaN where missing. Until they are summed, one column for each
    line: Lines

    @property
    def is_timed(self) -> bool:
        return self.when.dtype.kind == "M"

    def keep(self, chosen: NDArray[Any]) -> None:
        """Keep the rows of a mask, or those at some positions in that order."""
        if chosen.dtype == np.bool_:
            if chosen.all():
                return
            chosen = np.flatnonzero(chosen)
        self.device = self.device.take(chosen)
        self.when = self.when.take(chosen)
        self.value = self.value.take(chosen, axis=0)
        self.line = self.line.take(chosen)

    def has_next(self) -> Mask:
        """For each row but the last, whether the next is of the same device."""
        return np.asarray(self.device[1:] == self.device[:-1])

    def repeats_next(self) -> Mask:
        return np.asarray(self.has_next() & (self.when[1:] == self.when[:-1]))


def is_about(spans: Any, step: np.timedelta64) -> Mask:
    """Within a tenth: loggers jitter, and a day may have 23 hours."""
    margin = step.astype("m8[us]") // 10
    return np.asarray((spans >= step - margin) & (spans <= step + margin))


def read_rows(
    table: Table, layout: Layout, options: FileOptions, note: Note, progress: Progress
) -> tuple[Rows, Mask]:
    """The rows in the file's order, and which of their times are in UTC already."""
    reader = _Reader(layout, options)
    blocks = table.blocks(layout.header.rows_above_data)
    # The next block is split into cells while this one is parsed.
    with ThreadPoolExecutor(1) as splitter:
        coming = splitter.submit(next, blocks, None)
        while block := coming.result():
            coming = splitter.submit(next, blocks, None)
            reader.add(*block)
            progress(table.position, table.size)
    if reader.strays.size and (layout.time or layout.index):
        note(at_lines(reader.strays, "left out, as it has no time and follows the last reading"))
    return reader.finish(usual_decimal_mark(layout.header, table.separator))


class _Reader:
    def __init__(self, layout: Layout, options: FileOptions) -> None:
        self._layout = layout
        self._options = options
        names = ["a reading"] if layout.is_wide else map(str, layout.values)
        self._values = [NumberColumn(name, options) for name in names]
        self._index = NumberColumn(str(layout.index), options)
        stamps = layout.time[-1].cells if layout.time else []
        times_of_day = [column.name for column in layout.values if layout.is_wide]
        self._time = TimeColumn(options.date_order, times_of_day or stamps)
        self._devices = Names()
        self._lines = Growing(np.int32)
        # Lines that can be left out only if no reading follows, such as totals.
        self.strays: Lines = np.empty(0, np.int32)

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
            is_reading = np.logical_and.reduce([is_dated(cells) for cells in stamps])
            others = np.flatnonzero(chosen & ~is_reading)
            is_stray = np.zeros(lines.size, np.bool_)
            for column in self._layout.values:
                cells = trimmed(columns[column.position].take(others))
                is_label = as_mask(pc.is_in(cells, pa.array(column.labels)))
                is_stray[others] |= ~(is_label | self._values[0].is_missing(cells))
            problem = (
                "this row has a value but no time, yet is no footer; correct it, "
                "or leave it out with --where"
            )
        else:
            is_reading = np.logical_or.reduce([_is_filled(cells) for cells in columns])
            is_stray = ~is_reading & (self._options.blank_lines is None)
            is_reading |= self._options.blank_lines == "missing"
            problem = (
                "an empty line may be a missing reading, which takes a slot, or only a space; "
                "give --blank-lines missing or --blank-lines skip"
            )
        is_reading &= chosen
        self.strays = np.concatenate([self.strays, lines[is_stray & chosen]])
        refuse(self.strays, self.strays < lines[is_reading].max(initial=0), problem)
        if stamps and self.strays.size > _MOST_FOOTER_LINES:
            raise FileError(at_lines(self.strays, problem))
        return np.asarray(is_reading)

    def finish(self, usual_mark: str | None) -> tuple[Rows, Mask]:
        if not self._lines.size:
            raise FileError(
                "no row passes --where" if self._layout.conditions else "no row has a time"
            )
        lines = self._lines.finish()
        names, device = self._device_column(lines)
        pa.default_memory_pool().release_unused()
        when: NDArray[Any]
        zoned = np.zeros(lines.size, np.bool_)
        if self._layout.time:
            when, zoned = self._time.times(lines)
        elif self._layout.index:
            when = self._index.values(lines, usual_mark)
            refuse(lines, (when != np.rint(when)) | (when > 2**53), "a slot is a whole number")
            when = when.astype(np.int64)
        else:
            when = _count_within(device)
        columns = [parser.values(lines, usual_mark) for parser in self._values]
        value = np.column_stack(columns) if columns[1:] else columns[0][:, None]
        return Rows(names, device, when, value, lines), zoned

    def _device_column(self, lines: Lines) -> tuple[list[str], NDArray[np.int32]]:
        if not self._layout.device:
            return [self._options.device_name or UNNAMED], np.zeros(lines.size, np.int32)
        cells, cell_of_row = self._devices.finish()
        places: dict[str, int] = {}
        place_of_cell = [places.setdefault(_device_name(cell), len(places)) for cell in cells]
        names, device = list(places), np.array(place_of_cell, np.int32)[cell_of_row]
        if names != [UNNAMED] and (problem := _problem_of(names)):
            first = bisect(
                range(len(names)), False, key=lambda at: bool(_problem_of(names[: at + 1]))
            )
            refuse(lines, device == first, f"in {self._layout.device}, {problem}")
        return names, device


def _problem_of(names: list[str]) -> str | None:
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
