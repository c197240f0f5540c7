"""Reports laid out for arithmetic: one row for each stretch of 256 slots that has any.

Memory follows the number of reports, never the span of their indices.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hushwave_server.reports.codes import Codes
from hushwave_server.reports.keys import split_keys, stretches_within
from hushwave_shared.arrays import Integers, run_edges
from hushwave_shared.limits import STRETCH_SLOTS

# A scan goes tile by tile, and a tile has up to this many devices. So a chunk of a scan may return
# to a lower device number than the chunk before it reached, but by less than this.
DEVICE_DISORDER = 64


@dataclass(frozen=True)
class ReportRows:
    """Reports as a matrix of codes, with 0 where a slot has none.

    `codes[i, j]` is the report of device `devices[i]` for index `first_indices[i] + j`. Indexing
    selects rows, as in numpy.
    """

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

    def find(self, keys: Integers) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """The row of each key, and whether it is there at all. There must be at least one row.

        A missing key gets the next row after it, or else the last row.
        """
        rows = np.minimum(np.searchsorted(self.keys, keys), self.keys.size - 1)
        return rows, self.keys[rows] == keys

    def index_range(self) -> tuple[int, int]:
        """The first and the last index with a report. No row may be empty."""
        present, starts = self.codes != 0, self.first_indices
        lasts = starts + STRETCH_SLOTS - 1 - present[:, ::-1].argmax(axis=1)
        return int((starts + present.argmax(axis=1)).min()), int(lasts.max())

    def occupied(self) -> "ReportRows":
        """The rows that have at least one report."""
        is_occupied = has_reports(self.codes)
        return self if is_occupied.all() else self[is_occupied]

    def between(self, start: int, stop: int) -> "ReportRows":
        """The reports with an index from `start` up to but not including `stop`."""
        first = self.first_indices
        if ((first >= start) & (first + STRETCH_SLOTS <= stop)).all():
            return self
        rows = self[(first < stop) & (first + STRETCH_SLOTS > start)]
        first = rows.first_indices
        rows.codes[first < start, : start % STRETCH_SLOTS] = 0
        rows.codes[first + STRETCH_SLOTS > stop, stop % STRETCH_SLOTS :] = 0
        return rows.occupied()

    def following(self, changed: "ReportRows", max_lag: int) -> "ReportRows":
        """The rows that may have a report up to `max_lag` slots after one of `changed`."""
        if not max_lag:
            return self[:0]
        reach = stretches_within(max_lag)
        nearest, _ = changed.find(self.keys - reach)
        distance = self.keys - changed.keys[nearest]
        follows = (distance > 0) & (distance <= reach)
        # A row that itself changes counts only if it has a report after its first changed slot.
        (same,) = (distance == 0).nonzero()
        same = same[has_reports(self.codes[same, used_columns(changed.codes).start :])]
        present = self.codes[same] != 0
        first_changed = (changed.codes[nearest[same]] != 0).argmax(axis=1)
        columns = np.arange(STRETCH_SLOTS, dtype=np.uint8)
        follows[same] = (present & (columns > first_changed.astype(np.uint8)[:, None])).any(axis=1)
        return self[follows].occupied()


def has_reports(codes: Codes) -> NDArray[np.bool_]:
    """Whether each row has any. Most show it at one end, which saves reading the rest."""
    found: NDArray[np.bool_] = (codes[:, 0] | codes[:, -1]) != 0
    present = codes[~found] != 0
    # On rows this short, argmax is several times quicker than any.
    found[~found] = present[np.arange(len(present)), present.argmax(axis=1)]
    return found


def used_columns(codes: Codes) -> slice:
    """From the first column with a report to the last."""
    if codes.size and codes[0, 0] and codes[0, -1]:
        return slice(0, codes.shape[1])
    (columns,) = codes.max(axis=0, initial=0).nonzero()
    return slice(int(columns[0]), int(columns[-1]) + 1) if columns.size else slice(0, 0)


def reports_in(codes: Codes) -> Codes:
    """The codes of the slots that have a report, as a flat array."""
    flat = codes.ravel()
    return flat if np.count_nonzero(flat) == flat.size else flat[flat != 0]


def count_reports(codes: Codes, axis: int) -> Integers:
    """The reports in each row or column. Several times quicker than np.count_nonzero."""
    if codes.min(initial=1):
        return np.full(codes.shape[1 - axis], codes.shape[axis], dtype=np.int64)
    present = (codes != 0).view(np.uint8)
    counts: Integers = present.sum(axis, np.min_scalar_type(codes.shape[axis])).astype(np.int64)
    return counts


def join_rows(chunks: list[ReportRows]) -> ReportRows:
    """Join chunks that share no key."""
    if len(chunks) == 1:
        return chunks[0]
    joined = ReportRows(
        np.concatenate([chunk.keys for chunk in chunks]),
        np.concatenate([chunk.codes for chunk in chunks]),
    )
    is_sorted = (joined.keys[1:] > joined.keys[:-1]).all()
    return joined if is_sorted else joined[np.argsort(joined.keys)]


def with_history(
    chunks: Iterable[ReportRows], max_lag: int
) -> Iterator[tuple[ReportRows, ReportRows]]:
    """Each chunk of a scan, paired with itself joined to the earlier rows within `max_lag`."""
    reach = stretches_within(max_lag)
    carried: list[ReportRows] = []
    for chunk in chunks:
        joined = join_rows([*carried, chunk]) if carried else chunk
        yield chunk, joined
        # Carry on only the last rows of each device that a later chunk may still continue.
        devices = joined.devices
        edges = run_edges(devices)
        latest = np.repeat(joined.keys[edges[1:] - 1], np.diff(edges))
        carried = [
            joined[(joined.keys > latest - reach) & (devices > devices[-1] - DEVICE_DISORDER)]
        ]
