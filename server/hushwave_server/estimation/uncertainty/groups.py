"""Which reports the jackknife leaves out together.

A report's group depends on its device and its *block* of consecutive slots. The stored sums use
blocks of GROUP_SLOTS. A short stream fills too few of those, so it is summed again in shorter ones.
"""

from collections.abc import Callable

import numpy as np

from hushwave_server.estimation.uncertainty.jackknife import Jackknife
from hushwave_server.reports.keys import GROUP_SLOTS, GROUPS, ORDINAL_BITS
from hushwave_server.reports.rows import ReportRows
from hushwave_shared.arrays import Integers
from hushwave_shared.limits import STRETCH_SLOTS

# Few blocks give wide intervals: with this many degrees of freedom, about a fifth wider than with
# very many.
_ENOUGH_DEGREES_OF_FREEDOM = 6.5
# Short blocks miss slow dependence. So accept as few degrees of freedom as this, if halving the
# block would make it shorter than so many half-lives of the autocorrelation.
_LEAST_DEGREES_OF_FREEDOM = 2.5
_HALF_LIVES_IN_A_BLOCK = 10


def groups_of(rows: ReportRows, block: int) -> Integers:
    """The group of each slot, for blocks of `block` slots, a power of two.

    Where a block covers whole rows the result has one column, which broadcasts over the slots.
    """
    indices = rows.first_indices[:, None] + np.arange(STRETCH_SLOTS if block < STRETCH_SLOTS else 1)
    return np.asarray(((rows.devices[:, None] >> ORDINAL_BITS) + indices // block) % GROUPS)


def longest_block(
    sizes_at: Callable[[int], Integers], half_life: Callable[[], int] = lambda: 0
) -> int:
    """The longest block, in slots, that gives enough degrees of freedom, or else the most.

    `sizes_at(block)` counts the reports by group, and optionally by bin. `half_life()` is in slots,
    and is a function because few streams need it computed.
    """
    degrees_by_block: dict[int, float] = {}
    for halvings in range(GROUP_SLOTS.bit_length()):
        block = GROUP_SLOTS >> halvings
        sizes = sizes_at(block)
        # Where there are bins, average their degrees of freedom, weighted by their reports.
        weighted = np.nan_to_num(Jackknife(sizes).degrees_of_freedom) * sizes.sum(axis=0)
        degrees_of_freedom = degrees_by_block[block] = weighted.sum() / max(sizes.sum(), 1)
        if degrees_of_freedom >= _ENOUGH_DEGREES_OF_FREEDOM:
            break
        if (
            degrees_of_freedom >= _LEAST_DEGREES_OF_FREEDOM
            and block // 2 < _HALF_LIVES_IN_A_BLOCK * half_life()
        ):
            break
    return max(degrees_by_block, key=degrees_by_block.__getitem__)
