"""A stream's reports as CSV, written in constant memory."""

from collections.abc import Callable, Generator, Iterator
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hushwave_server.service.labels import check_conditions
from hushwave_server.storage import ReportColumns, Store, StoredStream
from hushwave_shared.arrays import run_edges
from hushwave_shared.queries import Selection
from hushwave_shared.spreadsheet import quoted_cell

# Every row of these is as wide as their longest name, so more would take more memory.
_ROWS_AT_ONCE = 2**14
# An index's last three digits: first as a number of their own, then with leading zeros.
_LOW_DIGITS = np.array([[form % low for low in range(1000)] for form in (b"%d", b"%03d")])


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
    """Lay the cells side by side at fixed widths, then drop the NULs that pad them."""
    for start in range(0, chunk.index.size, _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        high_digits, low_digits = np.divmod(chunk.index[rows], _LOW_DIGITS.shape[1])
        cells = [
            _by_run(chunk.device[rows], lambda name: f"{quoted_cell(name)},"),
            _by_run(high_digits, lambda number: str(number or "")),
            _LOW_DIGITS[np.minimum(high_digits, 1), low_digits],
            _by_value(chunk.z1[rows], ",{},".format),
            _by_value(chunk.z2[rows], "{}\n".format),
        ]
        yield np.rec.fromarrays(cells).tobytes().translate(None, b"\0")


def _by_run(values: NDArray[Any], as_text: Callable[[Any], str]) -> NDArray[np.bytes_]:
    """The values as text, each run of equal ones formatted once."""
    edges = run_edges(values)
    return _encoded(values[edges[:-1]], as_text).repeat(np.diff(edges))


def _by_value(values: NDArray[Any], as_text: Callable[[Any], str]) -> NDArray[np.bytes_]:
    """The values as text, each distinct one formatted once."""
    distinct, positions = np.unique(values, return_inverse=True)
    return _encoded(distinct, as_text).take(positions)


def _encoded(values: NDArray[Any], as_text: Callable[[Any], str]) -> NDArray[np.bytes_]:
    return np.array([as_text(value).encode() for value in values.tolist()])
