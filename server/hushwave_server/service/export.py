"""A stream's reports as CSV, written in constant memory."""

from collections.abc import Generator, Iterator
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hushwave_server.service.labels import check_conditions
from hushwave_server.storage import ReportColumns, Store, StoredStream
from hushwave_shared.queries import Selection
from hushwave_shared.spreadsheet import quoted_cell

# Formatting holds the interpreter's lock. Fewer rows at a time let other requests run sooner; more
# make the export faster.
_ROWS_PER_STEP = 2**13


def export_csv(
    store: Store, stream: StoredStream, selection: Selection
) -> Generator[bytes, None, None]:
    """The parts of a UTF-8 file with the columns `device,index,z1,z2`.

    The first part holds reports too, so that an early failure comes before any of the file.
    """
    if selection.where:
        with store.snapshot(stream) as snapshot:
            check_conditions(snapshot, selection.where, may_export=True, field="where")
    parts = chain.from_iterable(map(_lines, store.export(stream, selection)))
    yield b"device,index,z1,z2\n" + next(parts, b"")
    yield from parts


def _lines(chunk: ReportColumns) -> Iterator[bytes]:
    devices = chunk.device.tolist()
    name_cells = {name: quoted_cell(name) for name in set(devices)}
    cells = np.empty((len(devices), 4), dtype=object)
    cells[:, 0] = np.fromiter(map(name_cells.get, devices), object, len(devices))
    cells[:, 1] = chunk.index
    cells[:, 2] = _number_cells(chunk.z1)
    cells[:, 3] = _number_cells(chunk.z2)
    for start in range(0, len(cells), _ROWS_PER_STEP):
        rows = cells[start : start + _ROWS_PER_STEP]
        template = "%s,%d,%s,%s\n" * len(rows)
        yield (template % tuple(rows.ravel().tolist())).encode()


def _number_cells(values: NDArray[Any]) -> NDArray[np.object_]:
    """The values as text. Reports take few distinct values, so each is formatted only once."""
    distinct, positions = np.unique(values, return_inverse=True)
    return np.array(list(map(str, distinct.tolist())), dtype=object)[positions]
