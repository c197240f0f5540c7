"""Which columns hold the times, the readings and the devices. Ambiguity is refused."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from hushwave_client.files.detect.header import Column, Header, find_header, list_columns
from hushwave_client.files.errors import FileError
from hushwave_client.files.options import FileOptions
from hushwave_client.files.read.cells import MIDNIGHT, CellType, cell_type_of
from hushwave_client.files.read.table import TextTable

_DEVICE_WORDS = (
    r"(device|meter|sensor|home|house|household|site|building|station)(id|name|no|number)?"
)
_TIME_WORDS = r"(unix|epoch|utc|date|time|stamp|ts|m?s|seconds)+"


class Condition(NamedTuple):
    """One --where option."""

    column: Column
    pattern: str
    keeps: bool  # whether matching rows are kept (=) or left out (!=)


@dataclass(frozen=True)
class Layout:
    """The role of each column that will be read."""

    header: Header
    time: list[Column]  # none, one, or a date and a time of day
    index: Column | None
    values: list[Column]  # to be summed, or with `is_wide` one for each time of day
    is_wide: bool  # one row a day, with columns headed by times of day
    device: Column | None
    conditions: list[Condition]

    def __str__(self) -> str:
        values = " + ".join(map(str, self.values))
        parts = {
            "readings": f"{len(self.values)} times of day" if self.is_wide else values,
            "times": " and ".join(map(str, self.time)),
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

    time = (
        _named_time(header, options.time)
        if options.time
        else _find_time(unassigned, bool(options.start))
    )
    index = (
        None if time else next((each for each in unassigned if each.is_called("index|slot")), None)
    )
    unassigned = [column for column in unassigned if column not in (*time, index)]

    times_of_day = [column for column in unassigned if cell_type_of(column.name) is CellType.CLOCK]
    is_wide = len(time) == 1 and len(times_of_day) > 1 and not values
    if options.device_name:
        if options.device:
            raise FileError("give --device or --device-name, not both")
        device = None
    elif device is None:
        device = _find_device(unassigned, [index] if index else time)
        unassigned = [column for column in unassigned if column is not device]

    conditions = [_parse_condition(header, text) for text in options.where]
    values = (
        times_of_day if is_wide else values or [_find_value(unassigned, table.head_is_whole_file)]
    )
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
    return Layout(header, time, index, values, is_wide, device, conditions)


def _named_time(header: Header, names: tuple[str, ...]) -> list[Column]:
    if len(names) == 1 and all(column.name != names[0] for column in header.columns):
        names = tuple(names[0].split(","))
    if len(names) > 2:
        raise FileError("--time: name one column, or a date and a time of day")
    columns = [header.column(name, "--time") for name in names]
    return sorted(columns, key=lambda column: column.cell_type is CellType.CLOCK)


def _find_time(columns: list[Column], is_numbered: bool) -> list[Column]:
    dates = [column for column in columns if column.cell_type is CellType.DATE]
    if not dates and not is_numbered:
        dates = [
            each
            for each in columns
            if each.cell_type is CellType.NUMBER and each.is_called(_TIME_WORDS)
        ]
        if dates and not any(re.match(r"\d{8}", cell) for cell in dates[0].cells):
            raise FileError(
                f"{dates[0]} holds plain numbers; format them as dates, call the column 'index' "
                "if they are slots, or number the rows in order with --start 0"
            )
    clocks = [column for column in columns if column.cell_type is CellType.CLOCK]
    if len(dates) > 1 or len(clocks) > 1:
        raise FileError(
            f"the times could be in {list_columns(dates + clocks)}; name the start of each reading "
            "with --time, twice for a date and a time of day"
        )
    if dates and all(re.fullmatch(rf"[^:]*({MIDNIGHT})?", cell) for cell in dates[0].cells):
        return dates + clocks
    return dates


def _find_device(columns: list[Column], time: list[Column]) -> Column | None:
    """The column whose name suggests devices, if any.

    Row numbers and registers go by such names too ("id", "meter"). So a column of numbers, or one
    called just "id", counts only if it is constant or if times repeat, as with several devices.
    """
    named = [
        column
        for column in columns
        if column.cell_type in (CellType.TEXT, CellType.NUMBER)
        and (column.is_called(_DEVICE_WORDS) or _holds_identifiers(column))
        and not (column.cell_type is CellType.NUMBER and re.search(r"[.,]", "".join(column.cells)))
    ]
    others = [column for column in columns if column not in named]
    if all(column.cell_type is CellType.TEXT for column in others):
        named = [column for column in named if column.cell_type is CellType.TEXT]
    if not named:
        return None
    column, *other_candidates = named
    stamps = list(zip(*(each.cells for each in time), strict=True))
    if not other_candidates and (
        (column.cell_type is CellType.TEXT and not column.is_called("id"))
        or len(set(column.cells)) == 1
        or len(set(stamps)) < len(stamps)
    ):
        return column
    raise FileError(
        f"{list_columns(named)} may name devices; choose a column with --device, "
        "or give the whole file one name with --device-name"
    )


def _holds_identifiers(column: Column) -> bool:
    if column.cell_type is CellType.NUMBER:  # 'id' must stand apart, unlike in 'grid' or 'paid'
        return bool(re.search(r"(?i)(\b|_)id$", column.name))
    return column.is_called("id") or (
        column.is_called(".*id") and bool(re.search(r"\d", "".join(column.cells)))
    )


def _find_value(columns: list[Column], head_is_whole_file: bool) -> Column:
    # A column that starts blank may hold the readings further down.
    numbers = [
        column
        for column in columns
        if column.cell_type is CellType.NUMBER
        or (column.cell_type is CellType.BLANK and column.name and not head_is_whole_file)
    ]
    numbers = [column for column in numbers if column.is_called("value")] or numbers
    if not numbers:
        raise FileError("no column of readings was found; name it with --value")
    if len(numbers) > 1:
        unnamed = not any(column.name for column in columns)
        raise FileError(
            f"the readings could be in {list_columns(numbers)}; choose with --value"
            + (", or give --decimal comma if each line is one number" if unnamed else "")
        )
    return numbers[0]


def _parse_condition(header: Header, text: str) -> Condition:
    parts = re.fullmatch(r"(.+?)(!?=)(.*)", text)
    if parts is None:
        raise FileError("--where: write COLUMN=TEXT or COLUMN!=TEXT, with * for any text")
    name, relation, wanted = parts.groups()
    pattern = ".*".join(map(re.escape, wanted.strip().split("*")))
    return Condition(header.column(name.strip(), "--where"), f"(?is)^{pattern}$", relation == "=")
