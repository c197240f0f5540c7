"""Spreadsheet workbooks: xlsx, xls and ods."""

import csv
import io
import re
from datetime import datetime, timedelta
from typing import BinaryIO

from python_calamine import CalamineError, CalamineWorkbook

from hushwave_client.files.errors import FileError
from hushwave_client.files.options import FileOptions
from hushwave_client.files.read.cells import CellType, cell_type_of

_ZIP_SIGNATURE = b"PK\x03\x04"  # xlsx and ods
_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"  # xls


def is_workbook(sample: bytes) -> bool:
    return sample.startswith((_ZIP_SIGNATURE, _OLE_SIGNATURE))


def workbook_as_csv(file: BinaryIO, options: FileOptions) -> str:
    """The sheet named by --sheet, or else the only one that holds numbers, as CSV text."""
    wanted = options.sheet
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
        if any(cell_type_of(_cell_text(cell)) is CellType.NUMBER for row in rows for cell in row)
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
        # Write 1.234 as 1.2340, or its point could be taken for a thousands mark.
        return re.sub(r"(\.\d{3})$", r"\g<1>0", repr(cell).removesuffix(".0"))
    if isinstance(cell, datetime):
        # A workbook holds a time as a fraction of a day, which drifts when it is filled down.
        return str((cell + timedelta(seconds=0.5)).replace(microsecond=0))
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(cell)
