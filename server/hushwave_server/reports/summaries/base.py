"""What storage asks of every summary."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from hushwave_server.reports.codes import Codes
from hushwave_server.reports.pair_sums import Strip
from hushwave_server.reports.rows import ReportRows
from hushwave_server.reports.sums import SlotTotals
from hushwave_shared.arrays import Floats, Integers
from hushwave_shared.limits import STRETCH_SLOTS


class Summary(ABC):
    """What a kernel's reports add to the sums by time, to the totals by slot and to each device's.

    All of it is whole numbers, so that no order or batching of the reports changes a sum. It is
    stored, so to change it is to change the stored format.
    """

    width: int  # the numbers in a row of sums, of which the first counts the reports
    slot_term_count: int
    # Reports of one device more than this many indices apart never meet in a sum.
    max_lag = 0

    @abstractmethod
    def sum_strip(self, strip: Strip) -> Integers:
        """A row of sums for each piece, of the `later` reports and their pairs."""

    @abstractmethod
    def sum_marginals(self, codes: Codes) -> Integers:
        """The sums in the `marginal_columns`, of rows of slots."""

    @abstractmethod
    def sum_columns(self, codes: Codes) -> Integers:
        """For rows of slots, the sum of each slot term (a row) in each slot (a column)."""

    @abstractmethod
    def score(self, codes: Codes) -> Floats:
        """What is summed for each device: whole numbers of up to 11 bits, and 0 for no report."""

    def sampled_slots(self, rows: ReportRows) -> Iterator[SlotTotals]:
        """The totals by slot where there are no slot terms, because an index is not a slot."""
        return iter(())

    def device_slots(self, rows: ReportRows) -> tuple[Integers, Integers]:
        """The device and the slot of each report that counts in the totals by slot."""
        row, column = rows.codes.nonzero()
        return rows.devices[row], rows.first_indices[row] + column

    def keep_slots(
        self, rows: ReportRows, holds: Callable[[Integers], NDArray[np.bool_]]
    ) -> ReportRows:
        """The reports that count in the totals of the slots for which `holds` is true."""
        firsts, stretch_of_row = np.unique(rows.first_indices, return_inverse=True)
        is_kept = holds((firsts[:, None] + np.arange(STRETCH_SLOTS)).ravel())
        codes = rows.codes * is_kept.reshape(firsts.size, -1)[stretch_of_row]
        return ReportRows(rows.keys, codes).occupied()

    def sum_pairs(self, strip: Strip) -> Integers:
        """A row of sums for each piece, of the pairs of a `later` and an `earlier` report."""
        return np.zeros((len(strip.edges) - 1, self.width), dtype=np.int64)

    def marginal_columns(self) -> Integers:
        """The positions in a row of sums of the sums of single readings, which a profile needs."""
        return np.arange(self.width)
