"""What some reports add to a stream's stored sums by block, by device group and by slot."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hushwave_server.reports.blocks import Blocks
from hushwave_server.reports.keys import device_groups
from hushwave_server.reports.pair_sums import strips
from hushwave_server.reports.rows import ReportRows
from hushwave_server.reports.summaries import Summary
from hushwave_server.reports.summing import sum_slots
from hushwave_server.storage.formats.slot_totals import page_shape
from hushwave_shared.arrays import Integers, distinct, expand_runs, run_slices
from hushwave_shared.limits import STRETCH_SLOTS

# The sums of the leaves that one part of a change touches: 16 MB.
_NUMBERS_AT_ONCE = 2**21


class Change(NamedTuple):
    """Reports to add or remove, with the neighbours that a sum over pairs needs."""

    reports: ReportRows
    # These reports, and at least all others of their devices up to `max_lag` before them.
    surroundings: ReportRows
    # The unchanged reports, at least all those up to `max_lag` after a changed one.
    followers: ReportRows


class Tally:
    """Changes to the sums of `leaves`, to the slot pages with these keys, and to the groups."""

    def __init__(self, summary: Summary, leaves: Blocks, pages: set[int], has_groups: bool) -> None:
        self._summary = summary
        self.leaves, self.pages, self.has_groups = leaves, pages, has_groups
        self.clear()

    def clear(self) -> None:
        def zeros(shape: int | tuple[int, int]) -> dict[int, Integers]:
            return defaultdict(lambda: np.zeros(shape, dtype=np.int64))

        self.by_leaf = zeros(self._summary.width)  # by position in `leaves`
        self.by_group = zeros(self._summary.width)
        self.by_page = zeros(page_shape(self._summary))

    @property
    def nbytes(self) -> int:
        changes = self.by_leaf, self.by_page
        return sum(len(each) * next(iter(each.values())).nbytes for each in changes if each)

    def split(self, first_indices: Integers) -> Iterator[Integers]:
        """Positions of rows, in parts that each touch few enough leaves to keep memory flat."""
        stretches, of_row = np.unique(first_indices, return_inverse=True)
        firsts = np.searchsorted(self.leaves.stops, stretches, "right")
        stops = np.searchsorted(self.leaves.starts, stretches + STRETCH_SLOTS)
        touched = distinct(expand_runs(firsts, stops - firsts))
        parts = (np.searchsorted(touched, firsts) * self._summary.width // _NUMBERS_AT_ONCE)[of_row]
        return ((parts == part).nonzero()[0] for part in distinct(parts))

    def add(self, change: Change, sign: int = 1) -> None:
        """Count the reports in, or with a sign of -1 count them out."""
        summary = self._summary
        # Each pair counts once: first those whose later report changes, then the others.
        for later, earlier, add_up in (
            (change.reports, change.surroundings, summary.sum_strip),
            (change.followers, change.reports, summary.sum_pairs),
        ):
            for strip in strips(
                later, earlier, summary.max_lag, self.leaves.starts, self.has_groups
            ):
                sums = add_up(strip) * sign
                for leaf, row in enumerate(sums, strip.group):
                    if row.any():
                        self.by_leaf[leaf] += row
                if self.has_groups:
                    self.by_group[int(device_groups(strip.devices[0]))] += sums.sum(axis=0)
        self.add_slots(change.reports, self.pages, sign)

    def add_slots(self, rows: ReportRows, pages: set[int], sign: int = 1) -> None:
        """Count the reports that lie in these pages."""
        slots = page_shape(self._summary)[1]
        firsts = rows.first_indices // slots
        near = distinct((firsts[:, None] + np.arange(-(-STRETCH_SLOTS // slots))).ravel())
        if pages.isdisjoint(near.tolist()):
            return
        for indices, counts, terms in sum_slots(self._summary, rows):
            keys, columns = np.divmod(indices, slots)
            totals = np.vstack([counts, terms]) * sign
            for run in run_slices(keys):
                if (key := int(keys[run.start])) in pages:
                    self.by_page[key][:, columns[run]] += totals[:, run]
