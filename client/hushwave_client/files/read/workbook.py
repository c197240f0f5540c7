"""Spreadsheet workbooks: xlsx, xls and ods."""

import io
import re

from python_calamine import CalamineError, CalamineWorkbook

from hushwave_client.files.errors import FileError
from hushwave_client.files.options import FileOptions
from hushwave_client.files.read.archives import ZIP_SIGNATURE, zip_members
from hushwave_client.files.read.cells import CellType, cell_type_of
from hushwave_client.files.read.limits import MOST_SHEET_CELLS
from hushwave_client.files.read.records import as_csv, cell_text


def workbook_as_csv(content: bytes, options: FileOptions) -> bytes:
    """The sheet named by --sheet, or else the only one that holds numbers."""
    if content.startswith(ZIP_SIGNATURE):
        for part in zip_members(io.BytesIO(content)):
            _check_extent(part)
    wanted = options.sheet
    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as workbook:
            names = workbook.sheet_names
            sheets = {
                name: workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(
                    skip_empty_area=False
                )
                for name in names
                if wanted is None or name.casefold() == wanted.casefold()
            }
    except CalamineError:
        raise FileError("this workbook is damaged or locked") from None
    with_numbers = [
        rows
        for rows in sheets.values()
        if any(cell_type_of(cell_text(cell)) is CellType.NUMBER for row in rows for cell in row)
    ]
    if len(with_numbers) > 1 or not sheets:
        raise FileError(f"choose a sheet with --sheet: {', '.join(map(repr, names))}")
    return as_csv((row for rows in with_numbers for row in rows), len(content))


def _check_extent(sheet: bytes) -> None:
    """Refuse an xlsx sheet whose cells, at addresses such as "XFD1048576", lie too far apart."""
    columns = set(re.findall(rb""" r=["']([A-Z]{2,7})\d""", sheet))
    if not columns:
        return  # 26 columns of a spreadsheet's million rows are within the limit
    letters = max(columns, key=lambda name: (len(name), name))
    width = sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))
    height = max(map(int, re.findall(rb""" r=["'][A-Z]*(\d{1,10})""", sheet)))
    if width * height > MOST_SHEET_CELLS:
        raise FileError(
            f"a sheet spans more than {MOST_SHEET_CELLS:,} cells; "
            "delete what lies far from the table, or save it as CSV"
        )
