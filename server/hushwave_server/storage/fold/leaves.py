"""Which blocks of time get stored sums. The choice affects speed and size, and never an answer."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushwave_server.reports.blocks import (
    ALL_TIME,
    PIECES,
    Blocks,
    CountBefore,
    count_at,
    count_both,
    cut_time,
    outermost,
)
from hushwave_server.reports.summing import ScanRange, StretchCounts
from hushwave_shared.arrays import Integers

# A smaller stream is one leaf: its pieces are scanned in a few milliseconds.
_FEWEST_REPORTS_TO_CUT = 2**17
# A leaf's sums take about 6 kB, and a window scans part of a leaf at each end. This balances them.
_MOST_LEAF_REPORTS = 175_000
# A window also scans `max_lag` slots at each end, so leaves far shorter than that would not help.
_LEAVES_IN_MAX_LAG = 16
# New leaves get this share of their limit, so that they can grow before they are cut again.
_NEW_LEAF_SHARE = 0.75
# Cutting a leaf scans its reports again. For size alone, a fold does so for at most this many, or
# twice its own, and leaves the rest to later folds.
_RESCANNED_REPORTS = 2**21


class Plan(NamedTuple):
    leaves: Blocks  # with the counts that they are expected to reach
    is_cut: NDArray[np.bool_]  # for each old leaf; the others each lie within a new one


def plan_leaves(old: Blocks, arriving: CountBefore, scan: ScanRange, max_lag: int) -> Plan:
    """Leaves for the reports of the `old` ones, which `scan` gives, and for those arriving.

    The whole stream's pieces are made of whole leaves, so its estimate needs no scan. Planning
    before the reports arrive means that only the old ones are summed twice.
    """
    coming = arriving(old.stops) - arriving(old.starts)
    arrivals = int(arriving(np.array([ALL_TIME]))[0])
    total = int(old.counts.sum()) + arrivals
    expected = Blocks(old.starts, old.stops, old.counts + coming)
    piece_limit = _piece_limit(total)

    def limit(lengths: Integers | int) -> Any:
        is_long = lengths * _LEAVES_IN_MAX_LAG > max_lag
        return np.where(is_long, min(piece_limit, _MOST_LEAF_REPORTS), piece_limit)

    def new_limit(length: int) -> int:
        return int(_NEW_LEAF_SHARE * limit(length))

    is_cut = (expected.counts > limit(old.lengths)) & (old.lengths > 1)
    if arrivals and coming.sum() == arrivals and not is_cut.any():
        return Plan(expected, is_cut)

    (by_size,) = (is_cut & (expected.counts <= piece_limit)).nonzero()
    by_size = by_size[np.argsort(-old.counts[by_size], kind="stable")]
    rescanned_before = np.cumsum(old.counts[by_size]) - old.counts[by_size]
    is_cut[by_size[rescanned_before > max(_RESCANNED_REPORTS, 2 * arrivals)]] = False

    others = count_both(count_at(old.starts[~is_cut], old.counts[~is_cut]), arriving)
    everything = StretchCounts(scan, old.ranges(is_cut)).beside(others, new_leaf_reports(total))
    return Plan(outermost([expected[~is_cut], cut_time(everything, new_limit)]), is_cut)


def new_leaf_reports(total: int) -> int:
    """In a stream of this size, no block with this many reports or fewer is halved."""
    return int(_NEW_LEAF_SHARE * min(_piece_limit(total), _MOST_LEAF_REPORTS))


def _piece_limit(total: int) -> int:
    return total // PIECES if total >= _FEWEST_REPORTS_TO_CUT else _MOST_LEAF_REPORTS
