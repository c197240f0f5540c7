"""`hushwave preview`: print a meter file as it is understood."""

import re
import sys
from typing import Any, BinaryIO

import click
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hushwave_client.cli.meter_file import file_options, note, read_with_progress
from hushwave_client.files import FileOptions, FileSeries
from hushwave_shared.spreadsheet import escape_formula, quoted_cell

_ROWS_AT_ONCE = 2**16


@click.command()
@file_options
def preview(file: BinaryIO, **file_settings: Any) -> None:
    """Print FILE's readings as understood, as CSV with times in UTC. Nothing is sent.

    FILE is delimited text, a workbook, Parquet, JSON, NEM12 or Green Button XML, perhaps in a gzip
    or zip, or - for standard input. A plain file needs no option;
    where a file leaves doubt, the message names the option that settles it.
    """
    series = read_with_progress(file, FileOptions(**file_settings))
    rows = series.rows
    is_missing = np.isnan(rows.value)
    rows.keep(~is_missing)
    _write_csv(series, sys.stdout.buffer)
    note(f"Readings: {rows.value.size:,}. Missing, and not shown: {is_missing.sum():,}.")
    if not series.is_utc:
        note("Times are as written, in no zone. Give --timezone, or `send` takes the stream's.")


def _write_csv(series: FileSeries, output: BinaryIO) -> None:
    rows = series.rows
    names = pa.array([_as_cell(name) for name in rows.names])
    has_fractions = rows.is_timed and (rows.when.view(np.int64) % 10**6).any()
    output.write(b"device,time,value\n" if rows.is_timed else b"device,index,value\n")
    for first in range(0, rows.value.size, _ROWS_AT_ONCE):
        part = slice(first, first + _ROWS_AT_ONCE)
        when = rows.when[part]
        if rows.is_timed and not has_fractions:
            when = when.astype("M8[s]")
        stamps = pc.replace_substring(pa.array(when).cast(pa.string()), " ", "T")
        lines = pc.binary_join_element_wise(
            names.take(rows.device[part]),
            ",",
            stamps,
            "Z," if rows.is_timed and series.is_utc else ",",
            pa.array(rows.value[part]).cast(pa.string()),
            "\n",
            "",
        )
        output.write("".join(lines.to_pylist()).encode())
    output.flush()


def _as_cell(name: str) -> str:
    """Plain names stay bare, as people read this output."""
    return quoted_cell(name) if re.search('[",;|]', name) else escape_formula(name)
