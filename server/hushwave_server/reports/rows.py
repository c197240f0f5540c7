"""Reports laid out for arithmetic: one row for each stretch of 256 slots that holds any.

Memory follows the number of reports, never the span of their indices.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hushwave_server.reports.codes import Codes
from hushwave_server.reports.keys import (
    GROUP_SLOTS,
    GROUPS,
    PLACE_BITS,
    split_keys,
    stretches_within,
)
from hushwave_shared.arrays import Integers, run_edges
from hushwave_shared.limits import STRETCH_SLOTS

# Successive sheets of a scan never step back by this many devices.
DEVICE_DISORDER = 64


@dataclass(frozen=True)
class ReportRows:
    keys: Integers  # ascending, without repeats
    codes: Codes  # one row of STRETCH_SLOTS for each key

    def __len__(self) -> int:
        return self.keys.size

    def __getitem__(self, rows: Any) -> "ReportRows":
        return ReportRows(self.keys[rows], self.codes[rows])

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

    def occupied(self) -> "ReportRows":
        """Without its empty rows."""
        has_reports = self.codes.max(axis=1, initial=0) != 0
        return self if has_reports.all() else self[has_reports]

    def between(self, start: int, stop: int) -> "ReportRows":
        """The reports with an index from `start` up to but not including `stop`."""
        first = self.first_indices
        (cut,) = ((first < start) | (first + STRETCH_SLOTS > stop)).nonzero()
        if not cut.size:
            return self
        indices = first[cut, None] + np.arange(STRETCH_SLOTS)
        codes = self.codes.copy()
        codes[cut] *= (indices >= start) & (indices < stop)
        return ReportRows(self.keys, codes).occupied()


def join_rows(sheets: list[ReportRows]) -> ReportRows:
    """Join sheets that share no key."""
    joined = ReportRows(
        *map(np.concatenate, zip(*((s.keys, s.codes) for s in sheets), strict=True))
    )
    is_sorted = (joined.keys[1:] > joined.keys[:-1]).all()
    return joined if is_sorted else joined[np.argsort(joined.keys)]


def with_history(
    sheets: Iterable[ReportRows], max_lag: int
) -> Iterator[tuple[ReportRows, ReportRows]]:
    """Each sheet of a scan, then the same sheet joined with the earlier rows within `max_lag`."""
    reach = stretches_within(max_lag)
    carried: list[ReportRows] = []
    for sheet in sheets:
        joined = join_rows([*carried, sheet]) if carried else sheet
        yield sheet, joined
        devices = joined.devices
        edges = run_edges(devices)
        latest = np.repeat(joined.keys[edges[1:] - 1], np.diff(edges))
        carried = [
            joined[(joined.keys > latest - reach) & (devices > devices[-1] - DEVICE_DISORDER)]
        ]
