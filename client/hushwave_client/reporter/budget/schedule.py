"""Which slots a device reports when it can afford only some: a choice made without the readings.

Spending on the first slots that come would have a whole fleet report at night and fall silent by
day. Here every slot has the same chance. A window is cut into as many equal parts as it can afford
reports, and one slot of each part is drawn for each device. The pattern repeats from window to
window, so no run of slots holds too many, and it starts at a random point.
"""

import numpy as np
from numpy.typing import NDArray

from hushwave_client.reporter.state.bitmaps import INDEX_BITS, INDEX_MASK, Slots
from hushwave_shared.arrays import Integers

# After whole windows of at least this many slots, one slot is left idle. That moves the pattern on,
# so that a device comes to report at every time of day. It leaves at most 2% of the budget unused.
_SLOTS_BETWEEN_PAUSES = 48


def are_chosen(slots: Slots, seed: int, window: int, affordable: Integers) -> NDArray[np.bool_]:
    """Whether each slot is among the `affordable` (from 1, for each slot) of every `window`.

    The same seed gives the same choice, so recording readings again spends nothing more.
    """
    device_key = _mixed(_mixed((slots >> INDEX_BITS).astype(np.uint64)) ^ np.uint64(seed))
    cycle = -(-_SLOTS_BETWEEN_PAUSES // window) * window + 1
    in_cycle = ((slots & INDEX_MASK) + _below(device_key, np.array(cycle))) % cycle
    position = in_cycle % window
    # The first `longer` parts have one slot more than the others.
    size, longer = np.divmod(window, np.minimum(affordable, window))
    is_in_longer = position < longer * (size + 1)
    size = size + is_in_longer
    part, place = np.divmod(np.where(is_in_longer, position, position - longer), size)
    is_drawn = place == _below(_mixed(device_key + part.astype(np.uint64)), size)
    return np.asarray((affordable >= window) | (is_drawn & (in_cycle != cycle - 1)))


def _below(keys: NDArray[np.uint64], bounds: Integers) -> Integers:
    return (keys % bounds.astype(np.uint64)).astype(np.int64)


def _mixed(keys: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64 (Steele, Lea and Flood 2014). The server sees the choice, so it is no secret."""
    keys = keys + np.uint64(0x9E3779B97F4A7C15)
    keys = (keys ^ keys >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ keys >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return keys ^ keys >> np.uint64(31)
