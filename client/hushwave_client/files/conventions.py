"""Read a column in every way that it could be meant, until the file itself leaves one."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hushwave_client.files.errors import FileError, Lines, Mask, refuse


class Conventions:
    """The ways to read one column, such as day first and month first, and what each gives."""

    def __init__(self, names: Iterable[str], unreadable: str) -> None:
        self.parts: dict[str, list[NDArray[Any]]] = {name: [] for name in names}
        self._unreadable = unreadable

    def add(self, attempts: dict[str, tuple[NDArray[Any], Mask]], lines: Lines) -> None:
        """Take each remaining way's values for a block of rows, and where it failed."""
        failures = {name: lines[bad].min() for name, (_, bad) in attempts.items() if bad.any()}
        if len(failures) == len(self.parts):
            raise FileError(f"line {max(failures.values())}: {self._unreadable}")
        for name, (values, _) in attempts.items():
            if name in failures:
                del self.parts[name]
            else:
                self.parts[name].append(values)

    def settle(self, lines: Lines, doubt: str, preferred: str | None = None) -> NDArray[Any]:
        """The whole column. If ways remain that differ, and none is preferred, refuse it."""
        if preferred in self.parts:
            self.parts = {preferred: self.parts[preferred]}
        first, *rivals = self.parts.values()
        self.parts = {}
        values = np.concatenate(first)
        for rival in rivals:
            if any(ours is not theirs for ours, theirs in zip(first, rival, strict=True)):
                refuse(lines, (np.concatenate(rival) != values) & ~np.isnan(values), doubt)
        return values
