"""How a file is refused. A message may quote a column's name or a time, but never a cell."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hushwave_shared.errors import HushwaveError

Lines = NDArray[np.int32]
Mask = NDArray[np.bool_]


class FileError(HushwaveError):
    """The file is unreadable or leaves doubt."""


def at_lines(lines: NDArray[Any], problem: str) -> str:
    others = f" (and {lines.size - 1:,} more)" if lines.size > 1 else ""
    return f"line {lines.min()}{others}: {problem}"


def refuse(lines: Lines, faulty: Mask, problem: str) -> None:
    """Raise if any row is faulty, naming the first."""
    if faulty.any():
        raise FileError(f"line {lines[faulty].min()}: {problem}")
