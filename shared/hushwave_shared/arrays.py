"""Array types, and runs: neighbouring values that are equal, or that count up by one."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]


def run_edges(values: NDArray[Any], *others: NDArray[Any], step: int = 0) -> NDArray[np.intp]:
    """Where each run starts, and where the last one ends.

    Within a run `values` rise by `step` from each to the next, and all `others` stay the same.
    The edges of [5, 5, 7] are [0, 2, 3], as are those of [5, 6, 6] with `step=1`.
    """
    is_edge = np.ones(values.size + 1, dtype=np.bool_)
    np.not_equal(values[1:], values[:-1] + step if step else values[:-1], out=is_edge[1:-1])
    for other in others:
        is_edge[1:-1] |= other[1:] != other[:-1]
    return is_edge.nonzero()[0]


def run_slices(values: NDArray[Any]) -> list[slice]:
    """A slice for each run of equal values."""
    return [slice(*ends) for ends in pairwise(run_edges(values).tolist())]


def expand_runs(starts: Integers, lengths: Integers) -> Integers:
    """Every number of every run, in order: starts [3, 10] and lengths [2, 1] give [3, 4, 10]."""
    ends = np.cumsum(lengths)
    indices: Integers = np.repeat(starts - (ends - lengths), lengths)
    indices += np.arange(indices.size)
    return indices


def distinct(values: Integers) -> Integers:
    """The same as np.unique, which hashes, and so is several times slower on Hushwave's keys."""
    ordered = np.sort(values)
    return ordered[run_edges(ordered)[:-1]]
