"""The CSV export, streamed in constant memory."""

from collections.abc import Iterator
from itertools import chain
from typing import Annotated, Any
from urllib.parse import quote

import numpy as np
from fastapi import APIRouter, Query
from numpy.typing import NDArray
from starlette.responses import StreamingResponse

from hushwave_server.api.access import Access
from hushwave_server.api.routing import GuardedRoute, TheService, TheStream, needs
from hushwave_server.storage import ReportColumns
from hushwave_shared.queries import SelectionQuery
from hushwave_shared.spreadsheet import escape_formula

router = APIRouter(route_class=GuardedRoute, tags=["Reports"])

# Formatting holds the interpreter's lock, so it goes in steps that keep nobody waiting for long.
_ROWS_PER_STEP = 2**12


class CsvResponse(StreamingResponse):
    media_type = "text/csv"


@router.get(
    "/v1/streams/{name}/reports", response_class=CsvResponse, openapi_extra=needs(Access.EXPORT)
)
def export_reports(
    stream: TheStream, query: Annotated[SelectionQuery, Query()], service: TheService
) -> CsvResponse:
    """The reports as CSV in UTF-8: `device,index,z1,z2`.

    A name that a spreadsheet would run as a formula gets an apostrophe in front. If the export
    fails midway the connection is cut, so a part never passes for the whole.
    """
    chunks = service.store.export(stream, query.selection(stream.parameters))
    parts = (b"".join(_lines(chunk)) for chunk in chunks)
    # Read before the status line goes, so that an early failure still gets its problem document.
    first = b"device,index,z1,z2\n" + next(parts, b"")
    disposition = f"attachment; filename*=UTF-8''{quote(stream.parameters.name)}.csv"
    return CsvResponse(chain([first], parts), headers={"Content-Disposition": disposition})


def _lines(chunk: ReportColumns) -> Iterator[bytes]:
    devices = chunk.device.tolist()
    name_cells = {name: _name_cell(name) for name in set(devices)}
    cells = np.empty((len(devices), 4), dtype=object)
    cells[:, 0] = np.fromiter(map(name_cells.get, devices), object, len(devices))
    cells[:, 1] = chunk.index
    cells[:, 2], cells[:, 3] = _number_cells(chunk.z1), _number_cells(chunk.z2)
    for start in range(0, len(cells), _ROWS_PER_STEP):
        rows = cells[start : start + _ROWS_PER_STEP]
        yield ("%s,%d,%s,%s\n" * len(rows) % tuple(rows.ravel().tolist())).encode()


def _name_cell(name: str) -> str:
    """Always quoted, since a spreadsheet may be set to split on ';' or on spaces."""
    return '"' + escape_formula(name).replace('"', '""') + '"'


def _number_cells(values: NDArray[Any]) -> NDArray[np.object_]:
    """A kernel has few values, so each is written out once."""
    distinct, places = np.unique(values, return_inverse=True)
    return np.array(list(map(str, distinct.tolist())), dtype=object)[places]
