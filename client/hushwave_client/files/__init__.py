"""Meter files, read whole and checked before any reading is privatized.

    read/          bytes to a table of text cells; a new file format goes in read/formats.py
    detect/        where the header is, and what each column holds, and what words mean
    normalize/     cells to numbers and UTC times, then to a series, then to a stream's slots;
                   normalize/evidence.py decides start or end, register or use, unit and zone

Each may import those listed before it, `errors` and `options`. Only `device_names` uses the
reporter, for its state. The package needs the `files` extra.
"""

from hushwave_client.files.errors import FileError
from hushwave_client.files.normalize.rows import FileRows
from hushwave_client.files.normalize.series import FileSeries, read_series
from hushwave_client.files.normalize.slots import fit_to_slots, refuse_clipped
from hushwave_client.files.options import FileOptions

__all__ = [
    "FileError",
    "FileOptions",
    "FileRows",
    "FileSeries",
    "fit_to_slots",
    "read_series",
    "refuse_clipped",
]
