"""Which columns say when a reading starts, and when it ends."""

import re
from typing import Literal, NamedTuple

from hushwave_client.files.detect import words
from hushwave_client.files.detect.header import Column, Header, list_columns, paste
from hushwave_client.files.errors import FileError
from hushwave_client.files.read.cells import CLOCK, MIDNIGHT, UNIX_TIME, CellType, cell_type_of


class TimeColumns(NamedTuple):
    stamp: list[Column]  # none, one, or a date and then a time of day or a period's number
    end: list[Column]  # if `stamp` is a start and the file gives the end too, in the same form


def side_named(name: str) -> Literal["start", "end"] | None:
    """Which end of an interval a column's name says that it holds, if it names just one."""
    rest = words.AROUND_TIME.removed_from(name)
    last = rest.rpartition(" ")[2]
    is_end = words.END.found_in(name) or words.TO.is_all_of(rest) or last in ("to", "tot", "til")
    is_start = words.START.found_in(name) or words.FROM.is_all_of(rest) or last == "from"
    if is_end and words.FROM.is_all_of(rest.partition(" ")[0]) and words.TO.is_all_of(last):
        return None  # "von - bis"
    if words.END.found_in(name) and not words.START.found_in(name):
        return "end"
    return None if is_start == is_end else "end" if is_end else "start"


def is_period(column: Column) -> bool:
    """Whether a column could number the hours of a day, or its halves or quarters of an hour."""
    numbers = (cell for cell in column.cells if cell_type_of(cell) is CellType.NUMBER)
    return column.cell_type is CellType.NUMBER and all(
        re.fullmatch(r"(0?[0-9]{1,2}|100)([.,]0+)?", cell) for cell in numbers
    )


def is_clock(column: Column) -> bool:
    return column.cell_type is CellType.CLOCK or is_clock_without_colon(column)


def is_clock_without_colon(column: Column) -> bool:
    """Whether a column holds times of day such as 0030, 930 and 2400."""
    name, cells = column.name, set(column.cells)
    return (
        (words.TIME.found_in(name) or words.HOUR.found_in(name) or bool(side_named(name)))
        and not words.USE.found_in(name)
        and all(re.fullmatch(r"(([01]?\d|2[0-4])?[0-5])?[059]", cell) for cell in cells)
        and max(map(int, cells)) > 100
    )


def named_time(header: Header, names: tuple[str, ...]) -> TimeColumns:
    if len(names) == 1 and all(column.name != names[0] for column in header.columns):
        names = tuple(names[0].split(","))
    if len(names) > 2:
        raise FileError("--time: name one column, or a date and a time of day")
    columns = [header.column(name, "--time") for name in names]
    columns.sort(key=lambda column: is_clock(column) or is_period(column))
    return TimeColumns(columns, [])


def find_time(columns: list[Column], is_numbered: bool) -> TimeColumns:
    """`is_numbered` says that --start numbers the rows, so that numbers are not taken for times."""
    dates = [column for column in columns if column.cell_type is CellType.DATE]
    clocks = [column for column in columns if is_clock(column)]
    if not dates and not is_numbered:
        dates = _numbers_as_times(columns)
    if not dates:
        return TimeColumns([], [])
    if len(dates) > 1 and not clocks:
        # Some exports repeat their period, or the time of the download, on every row.
        dates = [each for each in dates if len(set(each.cells)) > 1] or dates
        in_utc = [each for each in dates if "utc" in words.words_of(each.name).split()]
        with_clock = [each for each in dates if _has_clock(each)]
        dates = in_utc if 2 * len(in_utc) == len(dates) else with_clock or dates
    if clocks:
        dates = [each for each in dates if not _has_clock(each)] or dates
    (date, end_date), (clock, end_clock) = _start_and_end(dates), _start_and_end(clocks)
    if not date or (clocks and not clock):
        starts = [min(each, key=_is_not_start) for each in (dates, clocks) if each]
        raise FileError(
            f"the times could be in {list_columns(dates + clocks)}; name the start of each reading "
            f"with --time, twice for a date and a time of day, as in {paste('--time', *starts)}"
        )
    if _has_clock(date[0]):
        return TimeColumns(date, end_date)
    if clocks:
        return TimeColumns(date + clock, (end_date or date) + end_clock if end_clock else [])
    periods = [
        each
        for each in columns
        if is_period(each)
        and (words.HOUR.found_in(each.name) or words.PERIOD.found_in(each.name))
        and not words.BESIDE_READINGS.found_in(each.name)
        and not words.LENGTH.found_in(each.name)
        and len(set(each.cells)) > 1
        and len(set(date[0].cells)) < len(date[0].cells)
    ]
    return TimeColumns(date + periods[:1], [] if periods else end_date)


def _has_clock(column: Column) -> bool:
    return any(
        re.search(f"{CLOCK}|{UNIX_TIME}", re.sub(f"{MIDNIGHT}$", "", cell)) for cell in column.cells
    )


def _is_not_start(column: Column) -> bool:
    return side_named(column.name) != "start"


def _start_and_end(columns: list[Column]) -> tuple[list[Column], list[Column]]:
    """The column of starts and that of ends, each in a list that is empty if there is none."""
    if len(columns) < 2:
        return columns, []
    starts = [each for each in columns if side_named(each.name) == "start"]
    ends = [each for each in columns if side_named(each.name) == "end"]
    if len(starts) == 1 and len(ends) <= 1:
        return starts, ends
    if len(columns) == 2:
        # In any language, one row's end is another's start, and the start is written first.
        first, second = columns
        is_chained = (
            len(set(first.cells) & set(second.cells)) * 2 >= len(set(first.cells))
            and first.cells != second.cells
        )
        if ends == [second] or (is_chained and not ends):
            return [first], [second]
    return [], []


def _numbers_as_times(columns: list[Column]) -> list[Column]:
    """Unix times and dates such as 20240131, going by the name or, without one, by the form."""
    numbers = [each for each in columns if each.cell_type is CellType.NUMBER]
    named = [each for each in numbers if words.TIME.is_all_of(each.name)]
    likely = [each for each in named if any(re.match(r"\d{8}", cell) for cell in each.cells)] + [
        each
        for each in numbers
        if each not in named
        and all(re.match(UNIX_TIME, cell) for cell in each.cells)
        and (
            side_named(each.name)
            or words.TIME.found_in(each.name)
            or (not each.name and each.position == 0 and numbers[1:])
        )
    ]
    if named and not likely:
        raise FileError(
            f"{named[0]} holds plain numbers; write whole dates in one column, call it 'index' "
            "if they are slots, or number the rows in order with --start 0"
        )
    return likely
