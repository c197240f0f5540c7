"""Lay out runs of reports, given in their order of arrival, as `ReportRows`.

A run is one device's reports for consecutive slots. A piece is the part of a run in one stretch.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hushwave_server.reports.codes import Codes
from hushwave_server.reports.keys import GROUPS, ORDINAL_BITS, ordinals_of, stretch_keys
from hushwave_server.reports.rows import ReportRows
from hushwave_shared.arrays import Integers, expand_runs, run_slices
from hushwave_shared.limits import STRETCH_SLOTS

# About a million slots: enough to hide Python's overhead, and little enough to stay in cache.
ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Arrivals:
    """Pieces in their order of arrival, each with its position in the rows that it will fill."""

    keys: Integers
    targets: Integers  # row * STRETCH_SLOTS + first column, with rows numbered as in `keys`
    sources: Integers  # where each piece's reports start in `codes`
    lengths: Integers
    codes: Codes

    def to_rows(self) -> ReportRows:
        """The rows, with the first report to arrive for each slot."""
        codes = np.zeros((self.keys.size, STRETCH_SLOTS), dtype=self.codes.dtype)
        flat = codes.reshape(-1)
        for targets, pieces in self._by_length():
            sliding_window_view(flat, pieces.shape[1], writeable=True)[targets] = pieces
        # Some slot came twice, and numpy does not promise which of two writes to it wins.
        if np.count_nonzero(flat) < self.lengths.sum():
            positions, first = np.unique(expand_runs(self.targets, self.lengths), return_index=True)
            flat[positions] = self.codes[expand_runs(self.sources, self.lengths)[first]]
        return ReportRows(self.keys, codes)

    def count_conflicts(self, kept: Codes) -> int:
        """How many reports differ from the one that these rows kept for their slot."""
        flat = kept.reshape(-1)
        return sum(
            int(np.count_nonzero(sliding_window_view(flat, pieces.shape[1])[targets] != pieces))
            for targets, pieces in self._by_length()
        )

    def _by_length(self) -> Iterator[tuple[Integers, Codes]]:
        """The targets and the codes of equally long pieces, which are copied whole."""
        order = np.argsort(self.lengths.astype(np.uint16), kind="stable")
        for run in run_slices(self.lengths[order]):
            pieces = order[run]
            windows = sliding_window_view(self.codes, int(self.lengths[pieces[0]]))
            yield self.targets[pieces], windows[self.sources[pieces]]


def arrange(
    devices: Integers, starts: Integers, lengths: Integers, codes: Codes
) -> Iterator[Arrivals]:
    """Split runs into parts of at most ROWS_AT_ONCE rows, in the order of their keys.

    Each run has a device number, a first index and a length. `codes` has all runs' reports, end
    to end.
    """
    devices, starts, lengths = _cut_at_stretches(devices, starts, lengths)
    keys, rows = _find_rows(devices, starts // STRETCH_SLOTS)
    targets = rows * STRETCH_SLOTS + (starts & (STRETCH_SLOTS - 1))
    sources = np.cumsum(lengths) - lengths
    parts = rows // ROWS_AT_ONCE
    # A stable sort keeps the order of arrival; on 8 or 16 bits it is a radix sort.
    order = np.argsort(parts.astype(np.min_scalar_type(parts.max())), kind="stable")
    for part, pieces in enumerate(np.split(order, np.cumsum(np.bincount(parts))[:-1])):
        first_row = part * ROWS_AT_ONCE
        yield Arrivals(
            keys[first_row : first_row + ROWS_AT_ONCE],
            targets.take(pieces) - first_row * STRETCH_SLOTS,
            sources.take(pieces),
            lengths.take(pieces),
            codes,
        )


def _cut_at_stretches(
    devices: Integers, starts: Integers, lengths: Integers
) -> tuple[Integers, Integers, Integers]:
    """The devices, starts and lengths of the runs' pieces."""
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
    ordinals = ordinals_of(devices)
    earliest = int(stretches.min())
    shape = GROUPS, int(ordinals.max()) + 1, int(stretches.max()) - earliest + 1
    if math.prod(shape) > devices.size:
        return np.unique(stretch_keys(devices, stretches), return_inverse=True)
    # There are no more possible rows than pieces, as when a fleet reports slot by slot. Marking
    # those in use in a table of them all is then faster than sorting the pieces.
    entries = ((devices >> ORDINAL_BITS) * shape[1] + ordinals) * shape[2] + (stretches - earliest)
    is_used = np.bincount(entries, minlength=math.prod(shape)) > 0
    groups, ordinals, stretches = is_used.reshape(shape).nonzero()
    keys = stretch_keys(groups << ORDINAL_BITS | ordinals, stretches + earliest)
    return keys, (np.cumsum(is_used) - 1).take(entries)
