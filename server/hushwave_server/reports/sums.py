"""The sums from which estimates are made.

All are integers, so they are the same whatever the order or the batching of the reports. In the
formulas, s is a report's score, a and b are the scores of a pair, and n is a device's reports.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hushwave_shared.arrays import Integers, run_edges

DEVICE_TOTALS = 3  # n, Σs and Σs²
# `DeviceTotals` adds up what it has been given once this many rows wait, to keep memory flat.
_MOST_WAITING_ROWS = 2**20


@dataclass(frozen=True)
class Sums:
    """Each array has a row for each piece of time, or for each group of devices.

    `sums.products[:, 1].sum()` is Σab over all pairs of neighbouring slots.
    """

    # As the kernel's `Summary` lays it out. For `LagSummary`, the arrays below side by side.
    table: Integers
    max_lag: int
    # In sums by time, row i is the block of indices from `starts[i]` up to `stops[i]`.
    starts: Integers = field(default_factory=lambda: np.zeros(0, dtype=np.int64))
    stops: Integers = field(default_factory=lambda: np.zeros(0, dtype=np.int64))

    @property
    def pairs(self) -> Integers:
        """By lag from 0, the number of pairs present within a device. Lag 0 counts reports."""
        return self._by_lag(0)

    @property
    def products(self) -> Integers:
        """By lag, Σab over the scores of those pairs."""
        return self._by_lag(1)

    @property
    def score_sums(self) -> Integers:
        """By lag, Σ(a + b)."""
        return self._by_lag(2)

    @property
    def counts(self) -> Integers:
        """The number of reports in each of the scoring's categories."""
        return self.table[:, 3 * (self.max_lag + 1) :]

    @property
    def reports(self) -> int:
        return int(self.table[:, 0].sum())

    @property
    def most_of_one_device(self) -> int:
        """In sums by time, a bound on any device's reports: it has at most one in a slot."""
        return int(np.minimum(self.stops - self.starts, self.table[:, 0]).sum())

    def _by_lag(self, which: int) -> Integers:
        start = which * (self.max_lag + 1)
        return self.table[:, start : start + self.max_lag + 1]


class SlotTotals(NamedTuple):
    """Totals over the devices, for some slots that have reports."""

    indices: Integers  # ascending
    counts: Integers
    terms: Integers  # a row for each of the summary's slot terms, and a column for each slot


class DeviceLevels(NamedTuple):
    """Sums over the devices, from which the spread of their levels follows."""

    devices: int
    reports: int
    total: int  # Σs
    cross_products: int  # each device's ((Σs)² - Σs²) / n
    device_means: int  # each device's Σs / n


def sum_levels(totals: Integers) -> Integers:
    """The fields of `DeviceLevels`, for devices with these rows of n, Σs and Σs².

    The last two are rounded, which keeps the sums exact; scores are large enough not to notice.
    """
    count, total, squares = totals.T
    shares = np.stack([total.astype(np.float64) ** 2 - squares, total]) / np.maximum(count, 1)
    terms = np.stack([count > 0, count, total, *np.rint(shares).astype(np.int64)])
    sums: Integers = terms.sum(axis=1)
    return sums


def add_up(keys: Integers, rows: Integers) -> tuple[Integers, Integers]:
    """The distinct keys, ascending, and for each the sum of the rows that have it."""
    order = np.argsort(keys, kind="stable")
    starts = run_edges(keys[order])[:-1]
    return keys[order[starts]], np.add.reduceat(rows.take(order, axis=0), starts)


class DeviceTotals:
    """The count, Σs and Σs² under each of some keys, added up over several parts."""

    def __init__(self) -> None:
        self._keys = [np.zeros(0, dtype=np.int64)]
        self._totals = [np.zeros((0, DEVICE_TOTALS), dtype=np.int64)]
        self._waiting = 0

    def add(self, keys: Integers, totals: Integers) -> None:
        self._keys.append(keys)
        self._totals.append(totals)
        self._waiting += keys.size
        if self._waiting > max(_MOST_WAITING_ROWS, self._keys[0].size):
            self.result()

    def result(self) -> tuple[Integers, Integers]:
        """The keys, ascending, and their totals."""
        keys, totals = add_up(np.concatenate(self._keys), np.concatenate(self._totals))
        self._keys, self._totals, self._waiting = [keys], [totals], 0
        return keys, totals
