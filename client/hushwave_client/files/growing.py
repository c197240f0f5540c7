"""Columns that are built a block of rows at a time."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from hushwave_client.files.errors import FileError, Lines, Mask, refuse
from hushwave_client.files.table import Cells, distinct

_FEWEST_WAITING = 2**15


class Growing:
    """It grows in place: joining blocks at the end would double the memory."""

    def __init__(self, kind: DTypeLike) -> None:
        self.size = 0
        self._kind = kind
        self._content = bytearray()

    def add(self, block: NDArray[Any]) -> None:
        self._content += np.ascontiguousarray(block, self._kind).view(np.uint8).data
        self.size += block.size

    def finish(self) -> NDArray[Any]:
        content, self._content = self._content, bytearray()
        return np.frombuffer(content, self._kind)


class Names:
    """A column of text that repeats, kept as places among its distinct cells."""

    def __init__(self) -> None:
        self._known = pa.array([], pa.string())
        self._waiting: list[Cells] = []
        self._places = Growing(np.int32)

    def add(self, cells: Cells) -> None:
        self._waiting.append(cells)
        # Each round hashes the known cells again, so let more than that gather first.
        if sum(map(len, self._waiting)) > max(_FEWEST_WAITING, 8 * len(self._known)):
            self._place_waiting()

    def finish(self) -> tuple[list[str], NDArray[np.int32]]:
        self._place_waiting()
        return self._known.to_pylist(), self._places.finish()

    def _place_waiting(self) -> None:
        known, places = distinct(pa.concat_arrays([self._known, *self._waiting]))
        self._places.add(places[len(self._known) :])
        self._known, self._waiting = known, []


class Undecided:
    """A column read by each convention, such as day first, that it has not yet ruled out."""

    def __init__(self, kind: DTypeLike, conventions: Iterable[str], unreadable: str) -> None:
        self._common = Growing(kind)
        # For each convention still standing, the blocks that it reads otherwise, by first row.
        self.conventions: dict[str, dict[int, NDArray[Any]]] = {name: {} for name in conventions}
        self._unreadable = unreadable

    def add(self, attempts: dict[str, tuple[NDArray[Any], Mask]], lines: Lines) -> None:
        """Take each convention's values for a block, and where it failed."""
        failures = {name: lines[bad].min() for name, (_, bad) in attempts.items() if bad.any()}
        if len(failures) == len(attempts):
            raise FileError(f"line {max(failures.values())}: {self._unreadable}")
        for name in failures:
            del self.conventions[name]
        first, *others = self.conventions
        common = attempts[first][0]
        for name in others:
            if _differ(attempts[name][0], common).any():
                self.conventions[name][self._common.size] = attempts[name][0]
        self._common.add(common)

    def settle(self, lines: Lines, doubt: str, preferred: str | None = None) -> NDArray[Any]:
        """The whole column. If conventions remain that differ, and none is preferred, refuse it."""
        chosen = [name for name in self.conventions if name == preferred] or self.conventions
        ours, *rivals = (self.conventions[name] for name in chosen)
        common = self._common.finish()
        for rival in rivals:
            if rival or ours:
                values = _patched(common.copy(), ours)
                refuse(lines, _differ(values, _patched(common.copy(), rival)), doubt)
        self.conventions.clear()
        return _patched(common, ours)


def _patched(column: NDArray[Any], blocks: dict[int, NDArray[Any]]) -> NDArray[Any]:
    for first, block in blocks.items():
        column[first : first + block.size] = block
    return column


def _differ(ours: NDArray[Any], theirs: NDArray[Any]) -> Mask:
    # By their bits, since NaN is unequal to itself.
    return np.asarray(ours.view(np.int64) != theirs.view(np.int64))
