"""Finding the bins that would describe a few devices, which only the export grant may see."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from hushwave_server.estimation.binned.merging import merged
from hushwave_server.reports.rows import DEVICE_DISORDER
from hushwave_server.reports.source import Reports
from hushwave_server.reports.sums import SlotTotals, add_up
from hushwave_shared.arrays import Integers
from hushwave_shared.limits import STRETCH_SLOTS

# A table has a column for each bin. Its rows are the bin's key, its reports, the most in one slot,
# an upper bound on its slots, and its first and last slot. These combine two columns of one bin.
_COMBINE = (np.minimum, np.add, np.maximum, np.add, np.minimum, np.maximum)
# A table's parts are merged once this many columns wait, to keep memory flat.
_MOST_WAITING = 2**18
# Bins nearer than this are read in one scan, which is quicker than two.
_LONGEST_GAP = 16 * STRETCH_SLOTS


class _Table:
    """Gathers slots and their counts into a table of bins."""

    def __init__(self, keys_of: Callable[[Integers], Integers]) -> None:
        self._keys_of, self._waiting = keys_of, 0
        self._parts = [np.zeros((len(_COMBINE), 0), dtype=np.int64)]

    def add(self, slots: Integers, counts: Integers) -> None:
        rows = [self._keys_of(slots), counts, counts, np.ones_like(counts), slots, slots]
        self._parts.append(merged([np.stack(rows)], _COMBINE))
        self._waiting += self._parts[-1].shape[1]
        if self._waiting > _MOST_WAITING:
            self._parts, self._waiting = [merged(self._parts, _COMBINE)], 0

    def columns(self, keys: Integers) -> Integers:
        """Those of these bins that it has."""
        table = merged(self._parts, _COMBINE)
        return table[:, np.isin(table[0], keys)]


class FewDevices:
    """A bin needs `reports.least_devices` devices, and none of them may have most of its reports.

    `keys_of` gives each of some slots the key of its bin. Read `totals_by_slot` to its end, and
    then ask for `withheld`. Only a bin with a *thin* slot, of too few devices, can fail. The totals
    settle most of those, and the rest are scanned.
    """

    def __init__(self, reports: Reports, keys_of: Callable[[Integers], Integers]) -> None:
        self._reports, self._keys_of, self._least = reports, keys_of, reports.least_devices
        self._thin, self._has_thin_slot = _Table(keys_of), False

    def totals_by_slot(self) -> Iterator[SlotTotals]:
        for chunk in self._reports.totals_by_slot():
            yield chunk
            if self._least > 1 and (is_thin := chunk.counts < self._least).any():
                self._thin.add(chunk.indices[is_thin], chunk.counts[is_thin])
                self._has_thin_slot = True

    def withheld(self, bins: Integers, counts: Integers, noun: str) -> tuple[Integers, list[str]]:
        """The keys of the bins to leave out, and a reason if any. `noun` is the word for bins.

        `bins` are the keys of all that have reports, ascending, and `counts` their reports.
        """
        if not self._has_thin_slot:
            return bins[:0], []
        keys, reports, fullest, slots, first, last = self._doubtful(bins, counts)
        # A device has at most one report in a slot.
        slots = np.minimum(slots, last - first + 1)
        is_shown = (np.maximum(fullest, reports // slots) >= self._least) & (reports >= 2 * slots)
        if (is_open := ~is_shown & (reports >= self._least)).any():
            devices, most = self._count_devices(keys[is_open], first[is_open], last[is_open])
            is_shown[is_open] = (devices >= self._least) & (2 * most <= reports[is_open])
        if is_shown.all():
            return keys[:0], []
        reason = (
            f"{np.count_nonzero(~is_shown):,} of the {bins.size:,} {noun} with reports are left "
            f"out, since fewer than {self._least} devices reported in them, or mostly one. They "
            "need a read token with the export grant."
        )
        return keys[~is_shown], [reason]

    def _doubtful(self, bins: Integers, counts: Integers) -> Integers:
        """The table of the bins whose other slots do not outweigh their thin ones."""
        table = self._thin.columns(bins)
        keys, in_thin_slots, _, thin_slots, *_ = table
        reports = counts[np.searchsorted(bins, keys)]
        in_other_slots = reports - in_thin_slots
        # No device has more reports than the bin has slots, and the others have `least` or more.
        most_slots = thin_slots + in_other_slots // self._least
        is_doubtful = (in_other_slots == 0) | (reports < 2 * most_slots)
        if not in_other_slots[is_doubtful].any():
            return table[:, is_doubtful]
        # Some of these have other slots too, which were not gathered.
        whole = _Table(self._keys_of)
        for chunk in self._reports.totals_by_slot():
            whole.add(chunk.indices, chunk.counts)
        return whole.columns(keys[is_doubtful])

    def _count_devices(
        self, keys: Integers, first: Integers, last: Integers
    ) -> tuple[Integers, Integers]:
        """For each of these bins, its devices, and the most reports that one of them has in it."""
        devices, most = np.zeros((2, keys.size), dtype=np.int64)
        for start, stop in _ranges(first, last):
            for bins, counts in self._counts_by_device(keys, start, stop):
                devices += np.bincount(bins, minlength=keys.size)
                np.maximum.at(most, bins, counts)
        return devices, most

    def _counts_by_device(
        self, keys: Integers, start: int, stop: int
    ) -> Iterator[tuple[Integers, Integers]]:
        """For each device and bin, once: the bin's position in `keys`, and the count of reports."""
        pairs, counts = np.zeros((2, 0), dtype=np.int64)
        for devices, slots in self._reports.device_slots(start, stop):
            found = self._keys_of(slots)
            bins = np.searchsorted(keys, found).clip(max=keys.size - 1)
            new = (devices * keys.size + bins)[keys[bins] == found]
            pairs, counts = add_up(np.append(pairs, new), np.append(counts, np.ones_like(new)))
            # The scan will not come back to these devices.
            done = np.searchsorted(pairs, (devices.max(initial=0) - DEVICE_DISORDER) * keys.size)
            yield pairs[:done] % keys.size, counts[:done]
            pairs, counts = pairs[done:], counts[done:]
        yield pairs % keys.size, counts


def _ranges(first: Integers, last: Integers) -> Iterable[tuple[int, int]]:
    """Ranges of slots, apart from each other, such that each bin lies within one."""
    order = np.argsort(first)
    starts, stops = first[order], np.maximum.accumulate(last[order]) + 1
    is_apart = starts[1:] - stops[:-1] > _LONGEST_GAP
    starts, stops = starts[np.append(True, is_apart)], stops[np.append(is_apart, True)]
    return zip(starts.tolist(), stops.tolist(), strict=True)
