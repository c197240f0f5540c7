"""Count and sum scanned reports: by piece of time, by slot and by row."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

import numpy as np

from hushwave_server.reports.blocks import Blocks, CountBefore, Range, count_at, count_both
from hushwave_server.reports.codes import Codes
from hushwave_server.reports.pair_sums import strips
from hushwave_server.reports.rows import ReportRows, count_reports, used_columns, with_history
from hushwave_server.reports.summaries import Summary
from hushwave_server.reports.sums import DEVICE_TOTALS, SlotTotals, add_up
from hushwave_shared.arrays import Integers, distinct, run_edges, run_slices
from hushwave_shared.limits import STRETCH_SLOTS

# The reports from one index up to another, in the order of `Reports.scan`.
ScanRange = Callable[[int, int], Iterable[ReportRows]]

# The most slots whose scores are held at once, so that they stay in the processor's cache.
_SLOTS_IN_CACHE = 2**16
# Their totals take 12 MB.
_MOST_JOINED_SLOTS = 2**19


class StretchCounts:
    """Where the reports of some ranges lie: by stretch, and by slot only where that matters."""

    def __init__(self, scan: ScanRange, ranges: list[Range]) -> None:
        self._scan = scan
        self._counted: list[tuple[Range, Integers, Integers]] = []
        self.total = 0
        self.add(ranges)

    def add(self, ranges: list[Range]) -> None:
        for bounds in ranges:
            parts = [
                add_up(rows.first_indices, count_reports(rows.codes, axis=1))
                for rows in self._scan(*bounds)
            ]
            if parts:
                stretches, counts = add_up(*map(np.concatenate, zip(*parts, strict=True)))
                self._counted.append((bounds, stretches, counts))
                self.total += int(counts.sum())

    def beside(self, others: CountBefore, most: int) -> CountBefore:
        """These reports and others: exact enough for `cut_time` to leave `most` in a stretch."""
        coarse = _count_points([each[1:] for each in self._counted])
        both = count_both(coarse, others)
        points = []
        for (start, stop), stretches, counts in self._counted:
            is_halved = both(stretches + STRETCH_SLOTS) - both(stretches) > most
            points.append((stretches[~is_halved], counts[~is_halved]))
            halved = stretches[is_halved]
            for first, end in pairwise(run_edges(halved, step=STRETCH_SLOTS).tolist()):
                bounds = max(start, halved[first]), min(stop, halved[end - 1] + STRETCH_SLOTS)
                points += [
                    (indices, count_reports(codes, axis=0))
                    for rows in self._scan(*map(int, bounds))
                    for indices, codes in _by_slot(rows)
                ]
        return count_both(_count_points(points), others)


def count_slots(rows: ReportRows) -> CountBefore:
    return _count_points(
        [(indices, count_reports(codes, axis=0)) for indices, codes in _by_slot(rows)]
    )


def _count_points(points: list[tuple[Integers, Integers]]) -> CountBefore:
    nothing = np.zeros(0, dtype=np.int64)
    return count_at(*add_up(*map(np.concatenate, zip((nothing, nothing), *points, strict=True))))


def sum_ranges(
    summary: Summary, scan: ScanRange, ranges: list[Range], starts: Integers
) -> Iterator[tuple[int, Integers]]:
    """Parts of the sums of the reports in these ranges: a piece's position, and a row to add to it.

    Piece i runs from `starts[i]` up to the next start.
    """
    max_lag = summary.max_lag
    for start, stop in ranges:
        for rows, history in with_history(scan(max(start - max_lag, 0), stop), max_lag):
            for strip in strips(rows.between(start, stop), history, max_lag, starts):
                yield from enumerate(summary.sum_strip(strip), strip.group)


def sum_slots(summary: Summary, rows: ReportRows) -> Iterator[SlotTotals]:
    """Parts that add up to the totals of each slot."""
    for indices, codes in _by_slot(rows):
        counts, terms = count_reports(codes, axis=0), summary.sum_columns(codes)
        if not counts.all():
            indices, terms, counts = indices[counts > 0], terms[:, counts > 0], counts[counts > 0]
        yield SlotTotals(indices, counts, terms)


def sum_range_slots(
    summary: Summary, scan: ScanRange, blocks: Blocks, start: int, stop: int
) -> Iterator[SlotTotals]:
    """The totals of the slots from `start` up to `stop`, whose reports all lie in `blocks`.

    A scan of many devices meets each slot again and again, and finding a slot's bin is slow. So
    where there are more reports than slots, each slot is given once.
    """
    blocks = blocks[blocks.overlapping(start, stop)]
    is_long = stop - start > _MOST_JOINED_SLOTS
    for run in run_slices(blocks.starts // _MOST_JOINED_SLOTS * is_long):
        part = blocks[run]
        first, end = max(start, int(part.starts[0])), min(stop, int(part.stops[-1]))
        chunks = (totals for rows in scan(first, end) for totals in sum_slots(summary, rows))
        is_joined = end - first <= _MOST_JOINED_SLOTS and part.counts.sum() > end - first
        yield from _joined(chunks, first, end) if is_joined else chunks


def _joined(chunks: Iterable[SlotTotals], start: int, stop: int) -> Iterator[SlotTotals]:
    table = None
    for indices, counts, terms in chunks:
        if table is None:
            table = np.zeros((1 + len(terms), stop - start), dtype=np.int64)
        is_run = indices[-1] - indices[0] < indices.size
        columns = slice(indices[0] - start, indices[-1] + 1 - start) if is_run else indices - start
        table[0, columns] += counts
        table[1:, columns] += terms
    if table is not None:
        (used,) = table[0].nonzero()
        yield SlotTotals(used + start, table[0, used], table[1:, used])


def sum_rows(summary: Summary, codes: Codes) -> Integers:
    """The count, Σs and Σs² of each row of slots."""
    codes = codes[:, used_columns(codes)]
    totals = np.zeros((len(codes), DEVICE_TOTALS), dtype=np.int64)
    height = _SLOTS_IN_CACHE // max(codes.shape[1], 1)
    totals[:, 0] = count_reports(codes, axis=1)
    for at in range(0, len(codes), height):
        scores = summary.score(codes[at : at + height])
        # As a matrix product, since numpy sums short rows ten times slower.
        totals[at : at + height, 1] = scores @ np.ones(codes.shape[1])
        totals[at : at + height, 2] = np.vecdot(scores, scores)
    return totals


def _by_slot(rows: ReportRows) -> Iterator[tuple[Integers, Codes]]:
    """All the reports, as matrices with a column for each of some ascending indices."""
    used = used_columns(rows.codes)
    if used.start == used.stop:
        return
    most_rows = _SLOTS_IN_CACHE // (used.stop - used.start)
    order = np.argsort(rows.first_indices, kind="stable")
    stretches = rows.first_indices[order]
    edges = run_edges(stretches)
    heights = np.diff(edges)
    # Stretches with equally many rows are laid side by side.
    for height in distinct(heights).tolist():
        firsts, step = edges[:-1][heights == height], max(most_rows // height, 1)
        for at in range(0, firsts.size, step):
            some = firsts[at : at + step]
            indices = (stretches[some, None] + np.arange(used.start, used.stop)).ravel()
            for top in range(0, height, most_rows):
                picked = order[some + np.arange(top, min(top + most_rows, height))[:, None]]
                yield indices, rows.codes[picked, used].reshape(len(picked), -1)
