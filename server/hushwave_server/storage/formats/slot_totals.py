"""The table `slot_totals`: pages of each slot's count and slot terms, where many devices report.

A page that is stored is complete, and the slots of any other are scanned.
"""

from collections.abc import Iterator

import numpy as np
from sqlalchemy import Connection

from hushwave_server.reports.summaries import Summary
from hushwave_server.storage.db import schema
from hushwave_server.storage.formats.blobs import read_blobs
from hushwave_server.storage.formats.packed_numbers import open_vectors
from hushwave_shared.arrays import Integers

# A page has at most this many numbers, unless that leaves fewer slots. Part of the stored format.
_PAGE_NUMBERS, _FEWEST_PAGE_SLOTS = 4096, 32
_PAGES_AT_ONCE = 32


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
        pages = open_vectors([blobs[key] for key in found], rows * slots)
        yield np.array(found, dtype=np.int64), pages.reshape(-1, rows, slots)
