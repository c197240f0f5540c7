"""Meter files, read whole and checked before any reading is privatized.

table (text cells) -> layout (what each column is) -> rows (numbers and times) -> zones (UTC)
-> series (one reading for each device and time) -> slots (a stream's indices)
"""

from hushwave_client.files.errors import FileError
from hushwave_client.files.options import FileOptions
from hushwave_client.files.rows import Rows
from hushwave_client.files.series import Series, read_series
from hushwave_client.files.slots import fit_to_slots

__all__ = ["FileError", "FileOptions", "Rows", "Series", "fit_to_slots", "read_series"]
