"""From runs of reports, in their order of arrival, to rows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hushwave_server.reports.codes import Codes
from hushwave_server.reports.keys import GROUPS, PLACE_BITS, stretch_keys
from hushwave_server.reports.rows import ReportRows
from hushwave_shared.arrays import Integers, expand_runs
from hushwave_shared.limits import STRETCH_SLOTS

# About a million slots: enough to hide Python's overhead, and little enough to stay in cache.
ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Arrivals:
    """Reports in their order of arrival, with what it takes to lay them out."""

    keys: Integers
    cells: Integers  # each report's place in the rows of `keys`, flattened
    codes: Codes

    def sheet(self) -> ReportRows:
        """The first report for each slot."""
        codes = np.zeros((self.keys.size, STRETCH_SLOTS), dtype=self.codes.dtype)
        flat = codes.reshape(-1)
        flat[self.cells] = self.codes
        # numpy does not promise which of two writes to one cell wins.
        if np.count_nonzero(flat) < self.cells.size:
            cells, first = np.unique(self.cells, return_index=True)
            flat[cells] = self.codes[first]
        return ReportRows(self.keys, codes)


def arrange(
    devices: Integers, starts: Integers, lengths: Integers, codes: Codes
) -> Iterator[Arrivals]:
    """Split runs of consecutive reports into parts of at most ROWS_AT_ONCE rows, in key order."""
    devices, firsts, sizes = _cut_at_stretches(devices, starts, lengths)
    keys, rows = _find_rows(devices, firsts // STRETCH_SLOTS)
    targets = rows * STRETCH_SLOTS + (firsts & (STRETCH_SLOTS - 1))
    sources = np.cumsum(sizes) - sizes
    parts = rows // ROWS_AT_ONCE
    # A stable sort keeps the order of arrival; on 8 or 16 bits it is a radix sort.
    order = np.argsort(parts.astype(np.min_scalar_type(parts.max())), kind="stable")
    for part, pieces in enumerate(np.split(order, np.cumsum(np.bincount(parts))[:-1])):
        first_row = part * ROWS_AT_ONCE
        cells, picked = targets.take(pieces) - first_row * STRETCH_SLOTS, pieces
        if sizes.size < codes.size:
            cells, picked = (expand_runs(at, sizes[pieces]) for at in (cells, sources[pieces]))
        yield Arrivals(keys[first_row : first_row + ROWS_AT_ONCE], cells, codes.take(picked))


def _cut_at_stretches(
    devices: Integers, starts: Integers, lengths: Integers
) -> tuple[Integers, Integers, Integers]:
    """The same runs, cut so that each lies in one row."""
    if ((starts & (STRETCH_SLOTS - 1)) + lengths).max() <= STRETCH_SLOTS:
        return devices, starts, lengths
    stretches, stops = starts // STRETCH_SLOTS, starts + lengths
    counts = (stops - 1) // STRETCH_SLOTS - stretches + 1
    edges = expand_runs(stretches, counts) * STRETCH_SLOTS
    starts = np.maximum(np.repeat(starts, counts), edges)
    stops = np.minimum(np.repeat(stops, counts), edges + STRETCH_SLOTS)
    return np.repeat(devices, counts), starts, stops - starts


def _find_rows(devices: Integers, stretches: Integers) -> tuple[Integers, Integers]:
    """The keys of the rows, ascending, and the row of each piece."""
    places, earliest = devices & (2**PLACE_BITS - 1), int(stretches.min())
    shape = GROUPS, int(places.max()) + 1, int(stretches.max()) - earliest + 1
    if math.prod(shape) > devices.size:
        return np.unique(stretch_keys(devices, stretches), return_inverse=True)
    # A fleet that reports slot by slot has few rows for its pieces, and a table beats sorting.
    cells = ((devices >> PLACE_BITS) * shape[1] + places) * shape[2] + (stretches - earliest)
    is_used = np.bincount(cells, minlength=math.prod(shape)) > 0
    groups, places, stretches = is_used.reshape(shape).nonzero()
    keys = stretch_keys(groups << PLACE_BITS | places, stretches + earliest)
    return keys, (np.cumsum(is_used) - 1).take(cells)
