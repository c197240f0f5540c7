"""The table `slot_totals`: pages of each slot's count and slot terms, where many devices report.

A page that is stored is complete, and the slots of any other are scanned.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
from sqlalchemy import Connection

from hushwave_server.reports.blocks import Range
from hushwave_server.reports.summaries import Summary
from hushwave_server.reports.sums import SlotTotals
from hushwave_server.storage.db import schema
from hushwave_server.storage.formats.blobs import list_keys, read_blobs
from hushwave_server.storage.formats.packed_numbers import open_matrices
from hushwave_shared.arrays import Integers, run_edges

# A page has at most this many numbers, unless that leaves fewer slots. Part of the stored format.
_PAGE_NUMBERS, _FEWEST_PAGE_SLOTS = 4096, 32
_PAGES_AT_ONCE = 128


def page_shape(summary: Summary) -> tuple[int, int]:
    """A row for the count and each term, and a column for each slot.

    A page's key is its first index, divided by its slots.
    """
    rows = 1 + summary.slot_term_count
    return rows, max(2 ** (_PAGE_NUMBERS // rows).bit_length() // 2, _FEWEST_PAGE_SLOTS)


def read_pages(
    connection: Connection, stream: int, keys: list[int], summary: Summary
) -> Iterator[tuple[Integers, Integers]]:
    """Those of these pages that are stored, some at a time: their keys, ascending, and numbers."""
    rows, slots = page_shape(summary)
    for at in range(0, len(keys), _PAGES_AT_ONCE):
        blobs = read_blobs(connection, schema.slot_totals, stream, keys[at : at + _PAGES_AT_ONCE])
        found = sorted(blobs)
        by_row = open_matrices([blobs[key] for key in found], rows, slots)
        yield np.array(found, dtype=np.int64), by_row.transpose(1, 0, 2)


def totals_within(indices: Integers, totals: Integers, bounds: Range) -> Iterator[SlotTotals]:
    """One chunk of those of these ascending slots that are in range and have reports, if any are.

    `totals` has a row for the count and each term, and a column for each slot.
    """
    first, end = np.searchsorted(indices, bounds)
    indices, totals = indices[first:end], totals[:, first:end]
    if not (has_reports := totals[0] > 0).all():
        indices, totals = indices[has_reports], totals.compress(has_reports, axis=1)
    if indices.size:
        yield SlotTotals(indices, totals[0], totals[1:])


def read_totals(
    connection: Connection,
    stream: int,
    summary: Summary,
    bounds: Range,
    scanned: Callable[[int, int], Iterator[SlotTotals]],
) -> Iterator[SlotTotals]:
    """The totals of a range of slots. `scanned` gives those of a range that has no page."""
    (start, stop), slots = bounds, page_shape(summary)[1]
    keys = list_keys(connection, schema.slot_totals, stream, start // slots, (stop - 1) // slots)
    for found, pages in read_pages(connection, stream, keys, summary):
        indices = (found[:, None] * slots + np.arange(slots)).ravel()
        totals = pages.transpose(1, 0, 2).reshape(-1, indices.size)
        yield from totals_within(indices, totals, bounds)
    runs = pairwise(run_edges(np.array(keys), step=1).tolist())
    edges = [start, *(slots * end for a, b in runs for end in (keys[a], keys[b - 1] + 1)), stop]
    for gap in zip(edges[::2], edges[1::2], strict=True):
        yield from scanned(*gap)
