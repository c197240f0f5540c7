"""The running sums from which estimates are made.

All are integers, so they are the same whatever the order or the batching of the reports. In the
formulas, s is a report's score, a and b are the scores of a pair, and n is a device's reports.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hushwave_server.reports.keys import GROUPS, ORDINAL_BITS
from hushwave_server.reports.pair_sums import pair_sums, strips
from hushwave_server.reports.rows import ReportRows
from hushwave_server.reports.scores import Scoring
from hushwave_shared.arrays import Integers, run_edges

DEVICE_TOTALS = 3  # n, Σs and Σs²
FLEET_TERMS = 5  # see `fleet_terms`


@dataclass(frozen=True)
class Sums:
    """Each array has one row for each jackknife group. A pair is in its later report's group.

    `sums.products[:, 1].sum()` is Σab over all pairs of neighbouring slots.
    """

    table: Integers  # GROUPS rows: the arrays below, side by side
    max_lag: int
    # In sums by time, row i is the block of indices from `starts[i]` up to `stops[i]`.
    starts: Integers = field(default_factory=lambda: np.zeros(0, dtype=np.int64))
    stops: Integers = field(default_factory=lambda: np.zeros(0, dtype=np.int64))

    @classmethod
    def zeros(cls, scoring: Scoring, max_lag: int) -> "Sums":
        width = FLEET_TERMS + 3 * (max_lag + 1) + scoring.category_count
        return cls(np.zeros((GROUPS, width), dtype=np.int64), max_lag)

    @property
    def fleet(self) -> Integers:
        """The sum of `fleet_terms` over the devices, by the hash group of the device alone."""
        return self.table[:, :FLEET_TERMS]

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
        return self.table[:, FLEET_TERMS + 3 * (self.max_lag + 1) :]

    @property
    def reports(self) -> int:
        return int(self.pairs[:, 0].sum())

    @property
    def devices(self) -> int:
        return int(self.fleet[:, 0].sum())

    def merged(self, first_rows: Integers) -> "Sums":
        """Add up neighbouring rows: each new row runs from one of `first_rows` to the next."""
        table = np.add.reduceat(self.table, first_rows)
        if not self.starts.size:
            return Sums(table, self.max_lag)
        stops = np.maximum.reduceat(self.stops, first_rows)
        return Sums(table, self.max_lag, self.starts[first_rows], stops)

    def _by_lag(self, which: int) -> Integers:
        start = FLEET_TERMS + which * (self.max_lag + 1)
        return self.table[:, start : start + self.max_lag + 1]

    def add_pairs(self, later: ReportRows, earlier: ReportRows, scoring: Scoring) -> None:
        """Count each report of `later` with each of `earlier` at or up to `max_lag` before it."""
        for strip in strips(later, earlier, self.max_lag):
            sums = np.rint(pair_sums(strip, scoring.score, self.max_lag)).astype(np.int64)
            self.table[strip.group, FLEET_TERMS : FLEET_TERMS + sums.size] += sums.reshape(-1)

    def add_reports(self, rows: ReportRows, scoring: Scoring) -> tuple[Integers, Integers]:
        """Count the reports by category. Return the devices, and the n, Σs and Σs² of each."""
        present = rows.codes != 0
        sizes = present.view(np.uint8).sum(axis=1, dtype=np.uint16).astype(np.int64)
        codes = rows.codes[present]
        categories = scoring.category(codes) + np.repeat(
            rows.groups * scoring.category_count, sizes
        )
        counts = np.bincount(categories, minlength=GROUPS * scoring.category_count)
        self.counts[:] += counts.reshape(GROUPS, -1)
        devices = rows.devices
        first_rows = run_edges(devices)[:-1]
        starts = (np.cumsum(sizes) - sizes)[first_rows]
        scores = scoring.score(codes)
        totals = [
            np.add.reduceat(sizes, first_rows),
            np.add.reduceat(scores, starts),
            np.add.reduceat(scores * scores, starts),
        ]
        return devices[first_rows], np.stack(totals, axis=1).astype(np.int64)

    def change_devices(self, devices: Integers, before: Integers, after: Integers) -> None:
        """Account for devices whose count, Σs and Σs² go from `before` to `after`."""
        np.add.at(self.fleet, devices >> ORDINAL_BITS, fleet_terms(after) - fleet_terms(before))


def fleet_terms(totals: Integers) -> Integers:
    """What each device adds to `Sums.fleet`: 1, n, Σs, ((Σs)² - Σs²) / n and Σs / n.

    The last two are rounded, which keeps the sums exact; scores are large enough not to notice.
    """
    count, total, squares = totals.T
    shares = np.stack([total.astype(np.float64) ** 2 - squares, total]) / np.maximum(count, 1)
    return np.stack([count > 0, count, total, *np.rint(shares).astype(np.int64)], axis=1)


class DeviceLevels(NamedTuple):
    """Sums over the devices of `fleet_terms`, from which the spread of their levels follows."""

    devices: int
    reports: int
    total: int  # Σs
    cross_products: int  # each device's ((Σs)² - Σs²) / n
    device_means: int  # each device's Σs / n


class SlotTotals(NamedTuple):
    """Totals over the devices, for some slots that have reports."""

    indices: Integers  # ascending
    counts: Integers
    terms: Integers  # a row for each of the scoring's slot terms, and a column for each slot


class DeviceTotals:
    """The count, Σs and Σs² of each device, added up over several chunks of rows."""

    def __init__(self) -> None:
        self._devices = [np.zeros(0, dtype=np.int64)]
        self._totals = [np.zeros((0, DEVICE_TOTALS), dtype=np.int64)]

    def add(self, devices: Integers, totals: Integers) -> None:
        self._devices.append(devices)
        self._totals.append(totals)

    def result(self) -> tuple[Integers, Integers]:
        """The devices, ascending, and their totals."""
        devices = np.concatenate(self._devices)
        order = np.argsort(devices, kind="stable")
        starts = run_edges(devices[order])[:-1]
        return devices[order[starts]], np.add.reduceat(np.concatenate(self._totals)[order], starts)
