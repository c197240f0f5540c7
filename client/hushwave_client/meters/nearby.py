"""Judge a number by its neighbours. A file and a live meter then get the same verdict."""

import numpy as np
from numpy.typing import NDArray

from hushwave_shared.arrays import Floats, Integers

# On each side. More would judge a quiet night by the day before it.
NEIGHBOURS = 8
BOTH_SIDES = np.delete(np.arange(-NEIGHBOURS, NEIGHBOURS + 1), NEIGHBOURS)


def times_larger_than_nearby(sizes: Floats, device: Integers, least: float) -> Floats:
    """How many times each positive size exceeds the large ones around it, of the same device.

    The largest quarter of the neighbours is discounted, so that outliers do not hide each other.
    A size within `least` times those on both sides gives 0, and one with no neighbour NaN.
    """
    is_next_alike = device[1:] == device[:-1]
    smaller_neighbour = np.zeros(sizes.size)
    smaller_neighbour[1:-1] = np.minimum(sizes[:-2], sizes[2:])
    smaller_neighbour[1:-1] *= is_next_alike[:-1] & is_next_alike[1:]
    (suspects,) = (sizes > least * smaller_neighbour).nonzero()

    around, exists = neighbours_of(suspects, BOTH_SIDES, device)
    ranked = np.sort(np.where(exists, sizes[around], 0), axis=1)
    usual = ranked[np.arange(suspects.size), -1 - (exists.sum(axis=1) + 1) // 4]
    ratios = np.zeros(sizes.size)
    ratios[suspects] = sizes[suspects] / np.where(usual > 0, usual, np.nan)
    return ratios


def neighbours_of(
    positions: Integers, offsets: Integers, device: Integers
) -> tuple[Integers, NDArray[np.bool_]]:
    """A row of positions around each position, and which of them belong to its device."""
    wanted = positions[:, None] + offsets
    around = wanted.clip(0, max(device.size - 1, 0))
    return around, (around == wanted) & (device[around] == device[positions, None])
