"""Spreadsheet workbooks: xlsx, xls and ods."""

import io
import re
from collections import Counter

from python_calamine import CalamineError, CalamineWorkbook

from hushwave_client.files.errors import FileError
from hushwave_client.files.options import FileOptions
from hushwave_client.files.read.archives import ZIP_SIGNATURE, zip_members
from hushwave_client.files.read.cells import CellType, cell_type_of
from hushwave_client.files.read.limits import MOST_SHEET_CELLS, check_growth
from hushwave_client.files.read.records import as_csv, cell_text


def workbook_as_csv(content: bytes, options: FileOptions) -> bytes:
    """The sheet named by --sheet, or else the only one that holds numbers."""
    if content.startswith(ZIP_SIGNATURE):
        _check_size(content)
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


def _check_size(content: bytes) -> None:
    """Refuse a workbook that would exhaust memory, before calamine is given it."""
    text_sizes: list[int] = []
    uses: Counter[bytes] = Counter()
    for part in zip_members(io.BytesIO(content)):
        if max(_cells_in_xlsx(part), _cells_in_ods(part)) > MOST_SHEET_CELLS:
            raise FileError(
                f"a sheet spans more than {MOST_SHEET_CELLS:,} cells; "
                "delete what lies far from the table, or save it as CSV"
            )
        # xlsx stores a text once, but each cell that uses it gets a copy.
        text_sizes += (len(each.rpartition(b"<si>")[2]) for each in part.split(b"</si>")[:-1])
        uses.update(re.findall(rb""" t=["']s["'][^>]{0,99}><v>(\d{1,9})""", part))
    copied = sum(text_sizes[int(at)] * n for at, n in uses.items() if int(at) < len(text_sizes))
    check_growth(len(content), copied)


def _cells_in_xlsx(sheet: bytes) -> int:
    """The cells from corner to corner, going by addresses such as "XFD1048576"."""
    columns = set(re.findall(rb""" r=["']([A-Z]{2,7})\d""", sheet))
    if not columns:
        return 0  # 26 columns of a spreadsheet's million rows are within the limit
    letters = max(columns, key=lambda name: (len(name), name))
    width = sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))
    height = max(map(int, re.findall(rb""" r=["'][A-Z]*(\d{1,10})""", sheet)))
    return int(width * height)


def _cells_in_ods(sheets: bytes) -> int:
    """The same where rows and cells carry counts of repeats. Empty ones at the end cost nothing."""

    def extent(parts: list[bytes], what: bytes) -> int:
        while parts and b"value-type" not in parts[-1]:
            parts.pop()
        counts = (re.search(rb"""number-%b-repeated=["'](\d{1,10})""" % what, p) for p in parts)
        return sum(int(count[1]) if count else 1 for count in counts)

    total = 0
    for sheet in sheets.split(b"<table:table ")[1:]:
        rows = sheet.split(b"<table:table-row")[1:]
        widths = [extent(row.split(b"<table:table-cell")[1:], b"columns") for row in rows]
        total += extent(rows, b"rows") * max(widths, default=0)
    return total
