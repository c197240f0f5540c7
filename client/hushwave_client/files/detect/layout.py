"""Which columns hold the times, the readings and the devices. Ambiguity is refused."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from hushwave_client.files.detect import words
from hushwave_client.files.detect.header import Column, Header, find_header, list_columns, paste
from hushwave_client.files.detect.time_columns import find_time, is_period, named_time, side_named
from hushwave_client.files.detect.units import units_in
from hushwave_client.files.detect.zone_names import zones_in
from hushwave_client.files.errors import FileError
from hushwave_client.files.options import FileOptions
from hushwave_client.files.read.cells import OBIS_CODE, CellType, cell_type_of
from hushwave_client.files.read.table import TextTable

_FEWEST_NUMBERED_HOURS = 23
_CELLS_EXAMINED = 50  # of a column's distinct ones, to tell what it holds


class Condition(NamedTuple):
    """One --where option."""

    column: Column
    pattern: str
    keeps: bool  # whether matching rows are kept (=) or left out (!=)


@dataclass(frozen=True)
class Layout:
    """The role of each column that will be read."""

    header: Header
    time: list[Column]  # none, one, or a date and a time of day or a period's number
    end: list[Column]  # the same for the intervals' ends, if the file has both
    index: Column | None
    values: list[Column]  # to be summed, or with `is_wide` one for each time of day
    is_wide: bool  # one row a day, with columns headed by times of day
    device: Column | None
    conditions: list[Condition]
    # Columns that may say something about each row's reading.
    flags: list[Column]
    units: list[Column]
    sides: list[Column]  # whether its time is a start or an end
    zone: Column | None
    length: Column | None

    @property
    def has_periods(self) -> bool:
        """Whether the hours of a day, or its other periods, are numbered."""
        if self.is_wide:
            return period_number(self.values[0].name) is not None
        return len(self.time) == 2 and is_period(self.time[1])

    def keeps_all(self, column: Column) -> bool:
        """Whether --where 'COLUMN=*' vouches for every row."""
        return Condition(column, "(?is)^.*$", keeps=True) in self.conditions

    def __str__(self) -> str:
        values = " + ".join(map(str, self.values))
        parts = {
            "readings": f"{len(self.values)} times of day" if self.is_wide else values,
            "times": " and ".join(map(str, self.time)),
            "ends": " and ".join(str(each) for each in self.end if each not in self.time),
            "slots": self.index,
            "devices": self.device,
        }
        return ", ".join(f"{role} from {part}" for role, part in parts.items() if part)


def find_layout(table: TextTable, options: FileOptions) -> Layout:
    """Take the columns that the options name, and detect the rest from the first rows."""
    header = find_header(table, options.missing)
    values = [header.column(name, "--value") for name in options.value]
    if len({column.position for column in values}) < len(values):
        raise FileError("--value: a column is named twice")
    unassigned = [column for column in header.columns if column not in values]
    device = next((column for column in unassigned if column.name.lower() == "device"), None)
    if options.device:
        device = header.column(options.device, "--device")
    unassigned = [column for column in unassigned if column is not device]

    time, end = (
        named_time(header, options.time)
        if options.time
        else find_time(unassigned, bool(options.start))
    )
    index = (
        None if time else next((each for each in unassigned if each.is_called("index|slot")), None)
    )
    unassigned = [column for column in unassigned if column not in (*time, *end, index)]

    times_of_day = _times_of_day(unassigned)
    is_wide = len(time) == 1 and len(times_of_day) > 1 and not values
    if options.device_name:
        if options.device:
            raise FileError("give --device or --device-name, not both")
        device = None
    elif device is None:
        device = _find_device(unassigned, [index] if index else time)
        unassigned = [column for column in unassigned if column is not device]

    conditions = [_parse_condition(header, text) for text in options.where]
    flags = [each for each in unassigned if each not in times_of_day and _holds_flags(each)]
    zone = next(filter(_holds_zones, unassigned), None)
    if is_wide:
        values = times_of_day
    elif not values:
        others = [each for each in unassigned if each not in (*flags, zone)]
        values = _find_values(others, table.head_is_whole_file)
    units = [each for each in unassigned if each not in values and _holds_units(each)]
    if device in (*values, *time):
        raise FileError(f"--device: {device} holds the readings or their times")
    unread = [
        each for each in unassigned if each not in values and each.cell_type is not CellType.BLANK
    ]
    if unread and not (time or index or options.start):
        raise FileError(
            f"no dates were found in {list_columns(unread)}; name their column with --time, "
            "a column of devices with --device, or number the rows in order with --start 0"
        )
    length = next((each for each in unread if words.LENGTH.found_in(each.name)), None)
    sides = [each for each in unread if _holds_sides(each)]
    remarks = flags, units, sides, zone, length
    return Layout(header, time, end, index, values, is_wide, device, conditions, *remarks)


def period_number(name: str) -> str | None:
    """The number in a column's name such as "7", "H07" or "Hour 7"."""
    found = re.fullmatch(r"(\D*?)0?(\d{1,3})", words.words_of(name))
    is_hour = found and (
        not found[1] or words.HOUR.is_all_of(found[1]) or words.PERIOD.is_all_of(found[1])
    )
    return found[2] if found and is_hour else None


def _times_of_day(columns: list[Column]) -> list[Column]:
    """The columns that are headed by times of day, or by the numbers of a day's hours."""
    numbered = {each: int(number) for each in columns if (number := period_number(each.name))}
    numbers = list(numbered.values())
    if len(numbers) >= _FEWEST_NUMBERED_HOURS and numbers[0] <= 1:
        per_day = {count + extra * count // 24 for count in (24, 48, 96) for extra in (0, 1)}
        if len(numbers) in per_day and numbers == list(range(numbers[0], numbers[-1] + 1)):
            return list(numbered)
    return [column for column in columns if cell_type_of(column.name) is CellType.CLOCK]


def _examples(column: Column) -> list[str]:
    return list(dict.fromkeys(filter(None, column.cells)))[:_CELLS_EXAMINED]


def _holds_sides(column: Column) -> bool:
    """Cells such as "start" or "Interval ending", and not such as "Mile End" or "bis 22 Uhr"."""
    return all(
        side_named(cell) and (words.INTERVAL.found_in(cell) or " " not in words.words_of(cell))
        for cell in _examples(column) or [""]
    )


def _holds_flags(column: Column) -> bool:
    cells = _examples(column)
    is_named = words.STATUS.found_in(column.name) or words.INVALID.found_in(column.name)
    if column.cell_type is CellType.NUMBER:
        # Home Assistant's readings are called "state".
        is_code = all(re.fullmatch(r"\d{1,4}", cell) for cell in cells) and len(cells) < 10
        return is_named and is_code and not (column.is_called("state") or _is_named_for_use(column))
    return is_named or words.INVALID.found_in(*cells) or any(map(words.TOTAL.is_all_of, cells))


def _holds_units(column: Column) -> bool:
    cells = _examples(column)
    return column.cell_type is CellType.TEXT and (
        words.UNIT.found_in(column.name) or all(units_in(cell, is_prose=True) for cell in cells)
    )


def _holds_zones(column: Column) -> bool:
    cells = _examples(column)
    return bool(cells) and (
        words.ZONE.found_in(column.name)
        # "EST" alone is as likely to mean estimated.
        or (column.cell_type is CellType.TEXT and cells != ["EST"] and all(map(_is_zone, cells)))
    )


def _is_zone(cell: str) -> bool:
    return bool(re.fullmatch(r"[A-Z]{3,4}|\S*[/:]\S*", cell) and zones_in(cell, None))


def _find_device(columns: list[Column], time: list[Column]) -> Column | None:
    """The column whose name suggests devices, if any.

    Row numbers and registers go by such names too ("id", "meter"). So a column of numbers, or one
    called just "id", counts only if it is constant or if times repeat, as with several devices.
    Codes repeat like that too, so an identifier of anything but a device is asked about.
    """
    named = [
        column
        for column in columns
        if column.cell_type in (CellType.TEXT, CellType.NUMBER)
        and (column.is_called(words.DEVICE) or _holds_identifiers(column))
        and not (column.cell_type is CellType.NUMBER and re.search(r"[.,]", "".join(column.cells)))
    ]
    others = [column for column in columns if column not in named]
    if all(column.cell_type is CellType.TEXT for column in others):
        named = [column for column in named if column.cell_type is CellType.TEXT]
    if not named:
        return None
    column, *other_candidates = named
    stamps = list(zip(*(each.cells for each in time), strict=True))
    is_of_devices = column.is_called(f"id|{words.DEVICE}|{words.DEVICE_ID}")
    if (
        is_of_devices
        and not other_candidates
        and (
            (column.cell_type is CellType.TEXT and not column.is_called("id"))
            or len(set(column.cells)) == 1
            or len(set(stamps)) < len(stamps)
        )
    ):
        return column
    raise FileError(
        f"{list_columns(named)} may name devices, or be a code; give {paste('--device', column)} "
        "for devices, or give the whole file one name, as in --device-name home"
    )


def _holds_identifiers(column: Column) -> bool:
    if column.cell_type is CellType.NUMBER:  # 'id' must stand apart, unlike in 'grid' or 'paid'
        return bool(re.search(r"(?i)(\b|_)id$", column.name))
    return column.is_called("id") or (
        column.is_called(".*id") and bool(re.search(r"\d", "".join(column.cells)))
    )


def _find_values(columns: list[Column], head_is_whole_file: bool) -> list[Column]:
    # A column that starts blank may hold the readings further down.
    numbers = [
        column
        for column in columns
        if column.cell_type is CellType.NUMBER
        or (column.cell_type is CellType.BLANK and column.name and not head_is_whole_file)
    ]
    numbers = [column for column in numbers if column.is_called(words.VALUE)] or numbers
    if not numbers:
        raise FileError("no column of readings was found; name it with --value")
    likely = [each for each in numbers if not _is_beside_readings(each)]
    if len(numbers) == 1 or _are_tariffs(likely):
        return likely or numbers
    if len(likely) == 1 and _is_named_for_use(likely[0]):
        return likely
    unnamed = len(numbers) == 2 and not any(column.name for column in columns)
    example = max(likely or numbers, key=_is_named_for_use)
    raise FileError(
        f"the readings could be in {list_columns(numbers)}; choose with --value, as in "
        f"{paste('--value', example)}, and repeat it to sum columns"
        + (", or give --decimal comma if each line is one number" if unnamed else "")
    )


def _is_named_for_use(column: Column) -> bool:
    return words.USE.found_in(column.name) or bool(units_in(column.name))


def _is_beside_readings(column: Column) -> bool:
    """Whether a column of numbers is a cost or the like, a serial or row number, or a code."""
    cells = _examples(column)
    is_counting = cells in ([str(n + first) for n in range(len(cells))] for first in (0, 1))
    return (
        words.BESIDE_READINGS.found_in(column.name)
        or words.LENGTH.found_in(column.name)
        or bool(re.search("[$€£]", column.name))
        or (len(cells) == 1 and bool(re.fullmatch(r"\d{7,}", cells[0])))
        or (bool(cells) and all(re.fullmatch(OBIS_CODE, cell) for cell in cells))
        or (is_counting and column.is_called("|nr|no|row|index"))
    )


def _are_tariffs(columns: list[Column]) -> bool:
    """Whether the columns split one quantity by tariff, and so are filled in turn."""
    in_use = [
        sum(bool(re.search("[1-9]", cell)) for cell in row)
        for row in zip(*(column.cells for column in columns), strict=True)
    ]
    return (
        len(columns) > 1
        and all(words.TARIFF.found_in(column.name) for column in columns)
        and len({words.EXPORT.found_in(column.name) for column in columns}) == 1
        # The tariff may change within a reading.
        and in_use.count(1) > 3 * sum(count > 1 for count in in_use)
    )


def _parse_condition(header: Header, text: str) -> Condition:
    parts = re.fullmatch(r"(.+?)(!?=)(.*)", text)
    if parts is None:
        raise FileError("--where: write COLUMN=TEXT or COLUMN!=TEXT, with * for any text")
    name, relation, wanted = parts.groups()
    pattern = ".*".join(map(re.escape, wanted.strip().split("*")))
    return Condition(header.column(name.strip(), "--where"), f"(?is)^{pattern}$", relation == "=")
