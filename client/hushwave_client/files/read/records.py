"""Typed values to the CSV text that every format is converted to."""

import csv
import io
import re
from collections.abc import Iterable
from datetime import datetime, timedelta

from hushwave_client.files.read.limits import check_growth


def as_csv(rows: Iterable[Iterable[object]], source_size: int) -> bytes:
    """CSV in UTF-8, from a file of `source_size` bytes: one value there may fill many rows."""
    content = io.BytesIO()
    text = io.TextIOWrapper(content, "utf-8", "replace", newline="")
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    for row in rows:
        writer.writerow(map(cell_text, row))
        check_growth(source_size, content.tell())
    text.flush()
    return content.getvalue()


def cell_text(cell: object) -> str:
    if isinstance(cell, float):
        # Write 1.234 as 1.2340, or its point could be taken for a thousands mark.
        return re.sub(r"(\.\d{3})$", r"\g<1>0", repr(cell).removesuffix(".0"))
    if isinstance(cell, datetime):
        # A workbook holds a time as a fraction of a day, which drifts when it is filled down.
        return str((cell + timedelta(seconds=0.5)).replace(microsecond=0))
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return "" if cell is None else str(cell)
