"""A table of labels: a row for each device, and a column for each label. Every cell stays text."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import islice, zip_longest
from typing import BinaryIO, NamedTuple

from hushwave_client.files.detect import words
from hushwave_client.files.errors import FileError
from hushwave_client.files.normalize.parse import cell_as_name
from hushwave_client.files.options import FileOptions
from hushwave_client.files.read.archives import unpacked
from hushwave_client.files.read.delimited import first_rows
from hushwave_client.files.read.formats import converted
from hushwave_client.files.read.table import EXTRA_CELLS
from hushwave_client.files.read.text import decoded
from hushwave_shared.errors import InvalidInput
from hushwave_shared.labels import check_label, check_value
from hushwave_shared.names import check_device_name

_SEPARATORS = ",;\t|"
_HEAD_CHARACTERS, _HEAD_ROWS = 2**16, 50
_DEVICE_COLUMN = re.compile(f"id|{words.DEVICE}|{words.DEVICE_ID}")
# What a spreadsheet makes of a long serial number, losing its last digits.
_ROUNDED_NUMBER = re.compile(r"\d[.,]\d+E\+\d\d")
_NO_HEADER = (
    "no header names the devices' column beside another, as 'device,feeder' does; add one, or "
    "give that column's name with --device"
)


class _Header(NamedTuple):
    separator: str
    row: int
    names: list[str]
    device_columns: list[int]


def read_labels(
    file: BinaryIO, options: FileOptions, only: tuple[str, ...] = ()
) -> dict[str, dict[str, str | None]]:
    """Each device's labels, or `only` the named ones. An empty cell is None, which removes one.

    Devices are named exactly as they would be in a meter file. Of `options`, this uses `device`,
    `sheet` and `encoding`. Devices whose labels are alike share one dictionary.
    """
    text = _as_text(file, options)
    header = _find_header(text, options.device)
    device_column, columns = header.device_columns[0], _label_columns(header, only)
    clean = cache(cell_as_name)

    @cache
    def labels_of(*cells: str) -> dict[str, str | None]:
        named = list(zip_longest(header.names, map(clean, cells), fillvalue=""))
        if any(cell and not name for name, cell in named[len(header.names) if only else 0 :]):
            raise InvalidInput("row", EXTRA_CELLS)
        return {named[at][0]: check_value(named[at][1]) if named[at][1] else None for at in columns}

    by_device: dict[str, dict[str, str | None]] = {}
    for line, cells in islice(_rows(text, header.separator), header.row + 1, None):
        cells += [""] * (device_column + 1 - len(cells))
        name, cells[device_column] = cell_as_name(cells[device_column]), ""
        if name == header.names[device_column]:
            continue  # the header again, where files were joined
        try:
            labels = labels_of(*cells)
            # Blank rows, notes and totals are no devices.
            is_bare = not any(labels.values()) and (not name or len(cells) < len(header.names))
            if not is_bare and name.casefold() not in ("total", "totals"):
                _add(by_device, name, labels)
        except InvalidInput as error:
            raise FileError(f"line {line}: {error.problem}") from None
    if not by_device:
        raise FileError("there are no devices below the header")
    return by_device


def _add(
    by_device: dict[str, dict[str, str | None]], name: str, labels: dict[str, str | None]
) -> None:
    if not name:
        raise InvalidInput("row", "this row has labels but no device")
    if _ROUNDED_NUMBER.fullmatch(name):
        raise InvalidInput(
            "row", f"a spreadsheet has rounded the name to {name}; format the column as text"
        )
    if by_device.setdefault(check_device_name(name), labels) != labels:
        raise InvalidInput("row", f"{name!r} has other labels on an earlier line; keep one row")


def _as_text(file: BinaryIO, options: FileOptions) -> str:
    content = unpacked(io.BytesIO(file.read()), options.sheet)
    as_csv = converted(content, options)
    if as_csv == b"":
        raise FileError("no table was found in this file; save the labels as CSV")
    content.seek(0)
    return decoded(content.read(), options.encoding) if as_csv is None else as_csv.decode()


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the line on which it starts."""
    lines = io.StringIO(text.removeprefix("\ufeff"), newline="")
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True), 1
    with suppress(csv.Error):
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
        return
    raise FileError(f"line {line}: a quote opens here and is not closed")


def _find_header(text: str, device: str | None) -> _Header:
    """The first row with a column of devices and another. Of separators, that which splits most."""
    found = []
    for separator in _SEPARATORS:
        for row, cells in enumerate(first_rows(text[:_HEAD_CHARACTERS], separator, _HEAD_ROWS)):
            names = list(map(cell_as_name, cells))
            if sum(map(bool, names)) > 1 and (columns := _device_columns(names, device)):
                found.append(_Header(separator, row, names, columns))
                break
    if not found:
        raise FileError(_NO_HEADER if device is None else f"no header has a column {device!r}")
    header = min(found, key=lambda each: (each.row, -len(each.names)))
    if len(header.device_columns) > 1:
        choices = " or ".join(repr(header.names[at]) for at in header.device_columns)
        raise FileError(f"{choices} could name the devices; choose one with --device")
    return header


def _device_columns(names: list[str], device: str | None) -> list[int]:
    wanted = (device or "device").casefold()
    named = [at for at, name in enumerate(names) if name.casefold() == wanted]
    if named or device:
        return named
    plain = (words.words_of(name).replace(" ", "") for name in names)
    return [at for at, name in enumerate(plain) if _DEVICE_COLUMN.fullmatch(name)]


def _label_columns(header: _Header, only: tuple[str, ...]) -> list[int]:
    names = header.names
    columns = [at for at, name in enumerate(names) if name and at not in header.device_columns]
    for label in only:
        if label not in (known := [names[at] for at in columns]):
            raise FileError(
                f"no column is called {label!r}; there are {', '.join(map(repr, known))}"
            )
    columns = [at for at in columns if not only or names[at] in only]
    for at in columns:
        if names.count(check_label(names[at], f"column {at + 1}")) > 1:
            raise FileError(f"two columns are called {names[at]!r}; rename one")
    return columns
