"""Columns that are built a block of rows at a time."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from hushwave_client.files.errors import FileError, Lines, Mask, refuse
from hushwave_client.files.read.cells import Cells, dictionary_encode

# Encoding more cells at once takes fewer passes, but holds more text in memory.
_MIN_WAITING_CELLS = 2**15


class ArrayBuilder:
    """An array that grows in place. Joining its blocks at the end would double the memory."""

    def __init__(self, dtype: DTypeLike) -> None:
        self.size = 0
        self._dtype = dtype
        self._content = bytearray()

    def add(self, block: NDArray[Any]) -> None:
        self._content += np.ascontiguousarray(block, self._dtype).view(np.uint8).data
        self.size += block.size

    def finish(self) -> NDArray[Any]:
        content, self._content = self._content, bytearray()
        return np.frombuffer(content, self._dtype)


class DictionaryBuilder:
    """A column of repeating text, kept as its distinct cells and each row's position among them."""

    def __init__(self) -> None:
        self._known = pa.array([], pa.string())
        self._waiting: list[Cells] = []
        self._codes = ArrayBuilder(np.int32)

    def add(self, cells: Cells) -> None:
        self._waiting.append(cells)
        # Encoding hashes all known cells again, so wait for several times as many new ones.
        if sum(map(len, self._waiting)) > max(_MIN_WAITING_CELLS, 8 * len(self._known)):
            self._encode_waiting()

    def finish(self) -> tuple[list[str], NDArray[np.int32]]:
        self._encode_waiting()
        return self._known.to_pylist(), self._codes.finish()

    def _encode_waiting(self) -> None:
        known, codes = dictionary_encode(pa.concat_arrays([self._known, *self._waiting]))
        self._codes.add(codes[len(self._known) :])
        self._known, self._waiting = known, []


class AmbiguousColumn:
    """A column parsed under several conventions at once, until its cells rule some out.

    "01/02/2024" fits both day first and month first, and a later "13/02/2024" leaves only day
    first. `unreadable` is the message for a column that fits no convention.
    """

    def __init__(self, dtype: DTypeLike, conventions: Iterable[str], unreadable: str) -> None:
        self._values = ArrayBuilder(dtype)
        # `_values` holds one version of each block. For each convention not yet ruled out, this
        # holds the blocks that it reads differently, keyed by their first row.
        self.conventions: dict[str, dict[int, NDArray[Any]]] = {name: {} for name in conventions}
        self._unreadable = unreadable

    def add(self, attempts: dict[str, tuple[NDArray[Any], Mask]], lines: Lines) -> None:
        """Add a block: for each remaining convention, its values and a mask of its failures."""
        failures = {name: lines[bad].min() for name, (_, bad) in attempts.items() if bad.any()}
        if len(failures) == len(attempts):
            raise FileError(f"line {max(failures.values())}: {self._unreadable}")
        for name in failures:
            del self.conventions[name]
        first, *others = self.conventions
        common = attempts[first][0]
        for name in others:
            if _differ(attempts[name][0], common).any():
                self.conventions[name][self._values.size] = attempts[name][0]
        self._values.add(common)

    def settle(self, lines: Lines, ambiguous: str, preferred: str | None = None) -> NDArray[Any]:
        """The whole column, by the `preferred` convention if that is still possible.

        Otherwise the remaining conventions must agree, or the message `ambiguous` is raised.
        """
        chosen = [name for name in self.conventions if name == preferred] or self.conventions
        ours, *others = (self.conventions[name] for name in chosen)
        common = self._values.finish()
        for other in others:
            if other or ours:
                values = _patched(common.copy(), ours)
                refuse(lines, _differ(values, _patched(common.copy(), other)), ambiguous)
        self.conventions.clear()
        return _patched(common, ours)


def _patched(column: NDArray[Any], blocks: dict[int, NDArray[Any]]) -> NDArray[Any]:
    for first, block in blocks.items():
        column[first : first + block.size] = block
    return column


def _differ(ours: NDArray[Any], theirs: NDArray[Any]) -> Mask:
    # Compare the bits, since NaN is unequal to itself.
    return np.asarray(ours.view(np.int64) != theirs.view(np.int64))
