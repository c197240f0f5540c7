"""Answers as flat tables, unrounded, so that the API and its clients give the same columns."""

import csv
import io
import math
from typing import Any

import numpy as np

from hushwave_shared.results import Series

Row = dict[str, Any]  # cells, by the name of their column


def series_columns(series: Series) -> dict[str, Any]:
    """A row for each step that has reports. A number that they cannot tell is NaN."""
    columns: dict[str, Any] = {} if series.start is None else {"start": series.start}
    columns |= {"index": series.index, "reports": series.reports}
    unknown = np.full(series.index.size, np.nan)
    for name, band in (("mean", series.mean), ("total", series.total)):
        values = (unknown,) * 3 if band is None else (band.value, band.low, band.high)
        columns |= zip((name, f"{name}_low", f"{name}_high"), values, strict=True)
    return columns


def rows_of(columns: dict[str, Any]) -> list[Row]:
    cells = (np.asarray(column).tolist() for column in columns.values())
    return [dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)]


def as_csv(names: list[str], rows: list[Row]) -> str:
    """A header of `names`, and the rows. An unknown number is an empty cell."""
    text = io.StringIO()
    writer = csv.DictWriter(text, names, lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: cell for name, cell in row.items() if _is_known(cell)} for row in rows)
    return text.getvalue()


def _is_known(cell: object) -> bool:
    return not isinstance(cell, float) or math.isfinite(cell)
