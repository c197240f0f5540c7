"""Blocks of time, cut by where the reports lie.

A block is a run of indices whose length is a power of two, and whose start is a multiple of that
length. So any two blocks are either nested or apart.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from hushwave_shared.arrays import Integers, run_edges
from hushwave_shared.limits import MAX_INDEX

# The length of the block that has every index.
ALL_TIME = 2 ** MAX_INDEX.bit_length()
# A piece of time has at most one in this many of the selected reports, unless it is a single slot.
PIECES = 32

# For each of some indices, how many reports lie before it.
CountBefore = Callable[[Integers], Integers]
Range = tuple[int, int]  # indices, from the first up to but not including the second


@dataclass(frozen=True)
class Blocks:
    """Blocks that are apart and in order, with their counts of reports. Indexed as in numpy."""

    starts: Integers
    stops: Integers
    counts: Integers

    def __len__(self) -> int:
        return self.starts.size

    def __getitem__(self, which: Any) -> "Blocks":
        return Blocks(self.starts[which], self.stops[which], self.counts[which])

    @property
    def lengths(self) -> Integers:
        return self.stops - self.starts

    def holding(self, inner: "Blocks") -> Integers:
        """For each of `inner`, the position of the block that contains or equals it, or -1."""
        positions = np.searchsorted(self.starts, inner.starts, "right") - 1
        stops = np.append(self.stops, 0)[positions]
        return np.where(inner.stops <= stops, positions, -1)

    def overlapping(self, start: int, stop: int) -> slice:
        first = int(np.searchsorted(self.stops, start, "right"))
        return slice(first, int(np.searchsorted(self.starts, stop)) if start < stop else first)

    def count_overlapping(self, starts: Integers, stops: Integers) -> Integers:
        """For each range, the reports of the blocks that overlap it."""
        running = np.append(0, np.cumsum(self.counts))
        firsts = np.searchsorted(self.stops, starts, "right")
        counts: Integers = running[np.searchsorted(self.starts, stops)] - running[firsts]
        return counts

    def ranges(self, chosen: Any) -> list[Range]:
        """A range for each run of blocks that the mask chooses, from its start to its stop."""
        (positions,) = chosen.nonzero()
        runs = pairwise(run_edges(positions, step=1).tolist())
        return [
            (int(self.starts[positions[a]]), int(self.stops[positions[b - 1]])) for a, b in runs
        ]


NO_BLOCKS = Blocks(*np.zeros((3, 0), dtype=np.int64))


def outermost(parts: Iterable[Blocks]) -> Blocks:
    """All the blocks of `parts` that lie inside no other, each once."""
    columns = zip(*((part.starts, part.stops, part.counts) for part in parts), strict=True)
    blocks = Blocks(*map(np.concatenate, columns))
    blocks = blocks[np.lexsort((-blocks.stops, blocks.starts))]
    reached = np.maximum.accumulate(np.append(0, blocks.stops))[:-1]
    return blocks[blocks.starts >= reached]


def cut_time(count_before: CountBefore, most_reports: Callable[[int], int]) -> Blocks:
    """Halve all time until each block has `most_reports(its length)` or fewer, or is one slot.

    Blocks without reports are left out.
    """
    finished = []
    starts, length = np.zeros(1, dtype=np.int64), ALL_TIME
    while starts.size:
        before, through = count_before(starts + np.array([[0], [length]]))
        counts = through - before
        is_halved = counts > (most_reports(length) if length > 1 else np.inf)
        if (is_finished := (counts > 0) & ~is_halved).any():
            finished.append(Blocks(starts, starts + length, counts)[is_finished])
        length //= 2
        starts = (starts[is_halved, None] + np.array([0, length])).ravel()
    return outermost([NO_BLOCKS, *finished])


def count_nothing(bounds: Integers) -> Integers:
    return np.zeros_like(bounds)


def count_at(indices: Integers, counts: Integers) -> CountBefore:
    """For `counts[i]` reports at `indices[i]`, which must be in order."""
    running = np.append(0, np.cumsum(counts))
    return lambda bounds: running[np.searchsorted(indices, bounds)]


def count_runs(starts: Integers, lengths: Integers) -> CountBefore:
    """For runs of reports at consecutive indices, in any order."""

    def distances_from(ends: Integers) -> CountBefore:
        ends = np.sort(ends)
        running = np.append(0, np.cumsum(ends))
        # These may overflow, but the difference of two of them is still right.
        return lambda bounds: bounds * (passed := np.searchsorted(ends, bounds)) - running[passed]

    since_starts, since_stops = distances_from(starts), distances_from(starts + lengths)
    return lambda bounds: since_starts(bounds) - since_stops(bounds)


def count_both(first: CountBefore, second: CountBefore) -> CountBefore:
    return lambda bounds: first(bounds) + second(bounds)
