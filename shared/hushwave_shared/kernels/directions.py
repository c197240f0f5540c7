"""Public random directions: the same whole numbers from the same seed, on any platform.

They are no secret and no noise. The device and the server both derive them from a report's seed.
"""

from functools import cache
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

# An entry is a standard normal number times this, rounded.
ENTRY_SCALE = 256

_ENTRIES_PER_HASH = 4


def directions(
    seeds: NDArray[np.integer], which: NDArray[np.integer], size: int
) -> NDArray[np.int16]:
    """Direction number `which` of each seed, with `size` entries along a new last axis.

    `seeds` and `which` broadcast. Each 16 bits of a hash of the seed, the direction's number and a
    counter pick one of 65,536 equally likely quantiles of the normal law.
    """
    counters = np.arange(-(-size // _ENTRIES_PER_HASH), dtype=np.uint64)
    keys = seeds.astype(np.uint64) << np.uint64(32) | which.astype(np.uint64) << np.uint64(16)
    hashes = _splitmix64(keys[..., None] | counters).astype("<u8", copy=False)
    return _quantiles().take(hashes.view("<u2"))[..., :size]


def _splitmix64(counters: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Output number `counter + 1` of SplitMix64 from seed 0 (Steele, Lea and Flood 2014)."""
    mixed = (counters + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(multiplier)
    mixed ^= mixed >> np.uint64(31)
    return mixed


@cache
def _quantiles() -> NDArray[np.int16]:
    # None lies near a half, so any platform's inverse normal rounds to the same table.
    quantile = NormalDist(sigma=ENTRY_SCALE).inv_cdf
    return np.array([round(quantile((rank + 0.5) / 2**16)) for rank in range(2**16)], np.int16)
