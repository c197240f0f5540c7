"""What estimators ask of a set of reports, computed by scanning it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator

import numpy as np

from hushwave_server.reports.keys import GROUPS
from hushwave_server.reports.pair_sums import Strip, pair_sums, strips_by_device, strips_by_time
from hushwave_server.reports.rows import ReportRows
from hushwave_server.reports.scores import scoring_for
from hushwave_server.reports.sums import DeviceLevels, DeviceTotals, SlotTotals, Sums, fleet_terms
from hushwave_shared import Stream
from hushwave_shared.arrays import Integers, run_edges
from hushwave_shared.limits import STRETCH_SLOTS


class ScannedReports(ABC):
    stream: Stream

    @abstractmethod
    def scan(self) -> Iterator[ReportRows]: ...

    def sums_by_time(self) -> Sums:
        indices = [np.zeros(0, dtype=np.int64)]
        for rows in self.scan():
            row, column = rows.codes.nonzero()
            indices.append(rows.first_indices[row] + column)
        ordered = np.sort(np.concatenate(indices))
        pieces, blocks = [], [(0, 2**42)]
        while blocks:
            start, stop = blocks.pop()
            count = np.diff(np.searchsorted(ordered, [start, stop]))[0]
            if 32 * count > ordered.size and stop - start > 1:
                blocks += [((start + stop) // 2, stop), (start, (start + stop) // 2)]
            elif count:
                pieces.append((start, stop))
        starts, stops = np.array(pieces, dtype=np.int64).reshape(-1, 2).T
        sums = self._sum(
            strips_by_time(self.scan(), self.stream.max_lag, starts),
            starts.size,
            self.stream.max_lag,
        )
        return Sums(sums.table, sums.max_lag, starts, stops)

    def sums_by_device(self) -> Sums:
        return self._sum(
            strips_by_device(self.scan(), self.stream.max_lag), GROUPS, self.stream.max_lag
        )

    def marginal_sums(self) -> Sums:
        return self._sum(strips_by_time(self.scan(), 0, np.zeros(1, dtype=np.int64)), 1, 0)

    def device_totals(self) -> tuple[Integers, Integers]:
        scoring = scoring_for(self.stream)
        scratch, totals = Sums.zeros(scoring, 0), DeviceTotals()
        for rows in self.scan():
            totals.add(*scratch.add_reports(rows, scoring))
        return totals.result()

    def device_levels(self) -> DeviceLevels:
        return DeviceLevels(*fleet_terms(self.device_totals()[1]).sum(axis=0).tolist())

    def totals_by_slot(self) -> Iterator[SlotTotals]:
        scoring = scoring_for(self.stream)
        for rows in self.scan():
            order = np.argsort(rows.first_indices, kind="stable")
            starts, codes = rows.first_indices[order], rows.codes[order]
            firsts = run_edges(starts)[:-1]
            indices = starts[firsts, None] + np.arange(STRETCH_SLOTS)
            counts = np.add.reduceat(codes != 0, firsts, dtype=np.int64)
            terms = np.add.reduceat(scoring.slot_terms(codes), firsts, axis=1, dtype=np.int64)
            yield SlotTotals(indices[counts > 0], counts[counts > 0], terms[:, counts > 0])

    def _sum(self, strips: Iterable[Strip], groups: int, max_lag: int) -> Sums:
        scoring = scoring_for(self.stream)
        width = Sums.zeros(scoring, max_lag).table.shape[1]
        sums = Sums(np.zeros((groups, width), dtype=np.int64), max_lag)
        for strip in strips:
            by_lag = np.rint(pair_sums(strip, scoring.score, max_lag)).astype(np.int64)
            targets = sums.pairs, sums.products, sums.score_sums
            for target, terms in zip(targets, by_lag, strict=True):
                target[strip.group] += terms
            categories = scoring.category(strip.later[strip.later != 0])
            sums.counts[strip.group] += np.bincount(categories, minlength=scoring.category_count)
        return sums
