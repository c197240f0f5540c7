"""Parquet files."""

import io
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import WriteOptions, write_csv

from hushwave_client.files.errors import FileError
from hushwave_client.files.options import FileOptions
from hushwave_client.files.read.limits import check_growth

_ROWS_AT_ONCE = 2**14


def parquet_as_csv(content: bytes, options: FileOptions) -> bytes:
    """The columns of plain values. Lists, records and pandas' row numbers are left out."""
    # pyarrow's errors may quote a value, so they must not even become the context of ours.
    with suppress(pa.ArrowException, OSError, UnicodeError):
        return _convert(content)
    raise FileError("this Parquet file is damaged, or holds a type that is not a time or number")


def _convert(content: bytes) -> bytes:
    import pyarrow.parquet  # slow to import, and seldom needed

    described = pyarrow.parquet.ParquetFile(pa.BufferReader(content))
    metadata = described.metadata
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    check_growth(len(content), sum(group.total_byte_size for group in groups))
    names = [
        field.name
        for field in described.schema_arrow
        if not pa.types.is_nested(field.type)
        and not (field.name.startswith("__index_level_") and pa.types.is_integer(field.type))
    ]
    # Text stays a dictionary until its size is known: one long value may fill every row.
    file = pyarrow.parquet.ParquetFile(pa.BufferReader(content), read_dictionary=names)
    text = io.BytesIO()
    for batch in file.iter_batches(_ROWS_AT_ONCE, columns=names):
        check_growth(len(content), text.tell() + sum(map(_size_as_text, batch.columns)))
        table = pa.table([_writable(column) for column in batch.columns], batch.schema.names)
        write_csv(table, text, WriteOptions(include_header=not text.tell()))
    return text.getvalue()


def _size_as_text(column: pa.Array) -> int:
    if not pa.types.is_dictionary(column.type):
        return int(column.nbytes)
    return pc.sum(pc.binary_length(column.dictionary).take(column.indices)).as_py() or 0


def _writable(column: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(column.type):
        return column.cast(pa.timestamp("us", column.type.tz), safe=False)
    return column
