"""Reports laid out for arithmetic: one row for each stretch of 256 slots that holds any.

Memory follows the number of reports, never the span of their indices.
"""

import math
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hushwave_server.estimation.codes import Codes
from hushwave_shared.batch import expand_runs
from hushwave_shared.limits import STRETCH_SLOTS

Integers = NDArray[np.int64]

# The jackknife leaves out one group at a time. A report's group is a fixed function of its
# device's name and its block of time, so that it does not depend on the order of arrival.
GROUPS = 32
GROUP_SLOTS = 1024

# A device's number is its hash group, then its place in that group. A row's key is its device's
# number, then its stretch; the last stretches are beyond MAX_INDEX, so no lag crosses devices.
PLACE_BITS = 24
STRETCH_BITS = 34

# Successive sheets of a scan never step back by this many devices.
DEVICE_DISORDER = 64
# About a million slots: enough to hide Python's overhead, and little enough to stay in cache.
SHEET_ROWS = 4096


def hash_group(name: bytes) -> int:
    return zlib.crc32(name) % GROUPS


def stretch_keys(devices: Integers, stretches: Integers) -> Integers:
    return devices << STRETCH_BITS | stretches


def split_keys(keys: Integers) -> tuple[Integers, Integers]:
    """(device numbers, stretches)"""
    return keys >> STRETCH_BITS, keys & (2**STRETCH_BITS - 1)


def stretches_within(max_lag: int) -> int:
    return -(-max_lag // STRETCH_SLOTS)


def run_edges(values: NDArray[Any]) -> NDArray[np.intp]:
    """Where each run of equal values starts, and where the last one ends."""
    changes = np.ones(values.size + 1, dtype=np.bool_)
    np.not_equal(values[1:], values[:-1], out=changes[1:-1])
    return changes.nonzero()[0]


def distinct(values: Integers) -> Integers:
    """As np.unique, which hashes, and is several times slower on keys like ours."""
    ordered = np.sort(values)
    return ordered[run_edges(ordered)[:-1]]


@dataclass(frozen=True)
class Sheet:
    keys: Integers  # ascending, without repeats
    codes: Codes  # one row of STRETCH_SLOTS for each key

    def __len__(self) -> int:
        return self.keys.size

    def __getitem__(self, rows: Any) -> "Sheet":
        return Sheet(self.keys[rows], self.codes[rows])

    @property
    def devices(self) -> Integers:
        return split_keys(self.keys)[0]

    @property
    def first_indices(self) -> Integers:
        """The index of each row's first slot."""
        return split_keys(self.keys)[1] * STRETCH_SLOTS

    @property
    def groups(self) -> Integers:
        return ((self.devices >> PLACE_BITS) + self.first_indices // GROUP_SLOTS) % GROUPS

    def find(self, keys: Integers) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """The row of each key, and whether it is there at all. The sheet must not be empty."""
        rows = np.minimum(np.searchsorted(self.keys, keys), self.keys.size - 1)
        return rows, self.keys[rows] == keys

    def index_range(self) -> tuple[int, int]:
        """The first and the last index with a report. No row may be empty."""
        present, starts = self.codes != 0, self.first_indices
        lasts = starts + STRETCH_SLOTS - 1 - present[:, ::-1].argmax(axis=1)
        return int((starts + present.argmax(axis=1)).min()), int(lasts.max())

    def occupied(self) -> "Sheet":
        """Without its empty rows."""
        has_reports = self.codes.max(axis=1, initial=0) != 0
        return self if has_reports.all() else self[has_reports]

    def between(self, start: int, stop: int) -> "Sheet":
        """The reports with an index from `start` up to but not including `stop`."""
        first = self.first_indices
        (cut,) = ((first < start) | (first + STRETCH_SLOTS > stop)).nonzero()
        if not cut.size:
            return self
        indices = first[cut, None] + np.arange(STRETCH_SLOTS)
        codes = self.codes.copy()
        codes[cut] *= (indices >= start) & (indices < stop)
        return Sheet(self.keys, codes).occupied()


def join_sheets(sheets: list[Sheet]) -> Sheet:
    """Join sheets that share no key."""
    joined = Sheet(*map(np.concatenate, zip(*((s.keys, s.codes) for s in sheets), strict=True)))
    is_sorted = (joined.keys[1:] > joined.keys[:-1]).all()
    return joined if is_sorted else joined[np.argsort(joined.keys)]


def with_history(sheets: Iterable[Sheet], max_lag: int) -> Iterator[tuple[Sheet, Sheet]]:
    """Each sheet of a scan, then the same sheet joined with the earlier rows within `max_lag`."""
    reach = stretches_within(max_lag)
    carried: list[Sheet] = []
    for sheet in sheets:
        joined = join_sheets([*carried, sheet]) if carried else sheet
        yield sheet, joined
        devices = joined.devices
        edges = run_edges(devices)
        latest = np.repeat(joined.keys[edges[1:] - 1], np.diff(edges))
        carried = [
            joined[(joined.keys > latest - reach) & (devices > devices[-1] - DEVICE_DISORDER)]
        ]


@dataclass(frozen=True)
class Arrivals:
    """Reports in their order of arrival, with what it takes to lay them out."""

    keys: Integers
    cells: Integers  # each report's place in the rows of `keys`, flattened
    codes: Codes

    def sheet(self) -> Sheet:
        """The first report for each slot."""
        codes = np.zeros((self.keys.size, STRETCH_SLOTS), dtype=self.codes.dtype)
        flat = codes.reshape(-1)
        flat[self.cells] = self.codes
        # numpy does not promise which of two writes to one cell wins.
        if np.count_nonzero(flat) < self.cells.size:
            cells, first = np.unique(self.cells, return_index=True)
            flat[cells] = self.codes[first]
        return Sheet(self.keys, codes)


def arrange(
    devices: Integers, starts: Integers, lengths: Integers, codes: Codes
) -> Iterator[Arrivals]:
    """Split runs of consecutive reports into parts of at most SHEET_ROWS rows, in key order."""
    devices, firsts, sizes = _cut_at_stretches(devices, starts, lengths)
    keys, rows = _find_rows(devices, firsts // STRETCH_SLOTS)
    targets = rows * STRETCH_SLOTS + (firsts & (STRETCH_SLOTS - 1))
    sources = np.cumsum(sizes) - sizes
    parts = rows // SHEET_ROWS
    # A stable sort keeps the order of arrival; on 8 or 16 bits it is a radix sort.
    order = np.argsort(parts.astype(np.min_scalar_type(parts.max())), kind="stable")
    for part, pieces in enumerate(np.split(order, np.cumsum(np.bincount(parts))[:-1])):
        first_row = part * SHEET_ROWS
        cells, picked = targets.take(pieces) - first_row * STRETCH_SLOTS, pieces
        if sizes.size < codes.size:
            cells, picked = (expand_runs(at, sizes[pieces]) for at in (cells, sources[pieces]))
        yield Arrivals(keys[first_row : first_row + SHEET_ROWS], cells, codes.take(picked))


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
