"""Fingerprints: whole numbers times fixed, random-looking weights, summed modulo 2^64.

They add up as the numbers do. Some are stored, so the weights are part of the stored format.
"""

import numpy as np

from hushwave_shared.arrays import Integers


def weights(positions: Integers) -> Integers:
    """An odd, random-looking number for each position, by the mixing steps of SplitMix64."""
    mixed = (positions + 1).astype(np.uint64) * 0x9E3779B97F4A7C15
    mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9
    mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EB
    return (mixed | 1).astype(np.int64)


def fingerprint(numbers: Integers) -> int:
    return int((numbers * weights(np.arange(numbers.size))).sum())
