"""How a file is refused. A message may quote a column's name or a time, but never a cell."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hushwave_shared.errors import HushwaveError

Lines = NDArray[np.int32]  # the line on which each row starts, counting from 1
Mask = NDArray[np.bool_]
Note = Callable[[str], None]  # tells the user of something that does not stop the reading


class FileError(HushwaveError):
    """The file cannot be read, or can be read in more than one way."""


def at_lines(lines: NDArray[Any], problem: str) -> str:
    """A message about some lines, such as "line 7 (and 2 more): <problem>"."""
    others = f" (and {lines.size - 1:,} more)" if lines.size > 1 else ""
    return f"line {lines.min()}{others}: {problem}"


def refuse(lines: Lines, faulty: Mask, problem: str) -> None:
    """Raise FileError if `faulty` marks any row, naming the lowest of their `lines`."""
    if faulty.any():
        raise FileError(f"line {lines[faulty].min()}: {problem}")
