"""The CSV export, streamed in constant memory."""

import asyncio
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import chain
from typing import Annotated, Any
from urllib.parse import quote

import numpy as np
from fastapi import APIRouter, Query
from numpy.typing import NDArray
from starlette.responses import StreamingResponse
from starlette.types import Message, Receive, Scope, Send

from hushwave_server.api.access import Access
from hushwave_server.api.routing import GuardedRoute, TheService, TheStream, needs
from hushwave_server.storage import ReportColumns
from hushwave_shared import limits
from hushwave_shared.queries import SelectionQuery
from hushwave_shared.spreadsheet import escape_formula

router = APIRouter(route_class=GuardedRoute, tags=["Reports"])

# Formatting holds the interpreter's lock, so it goes in steps that keep nobody waiting for long.
_ROWS_PER_STEP = 2**13


class CsvResponse(StreamingResponse):
    media_type = "text/csv"


class _Export(CsvResponse):
    """Ends the scan however the download ends: it holds a snapshot and one of few scan slots."""

    def __init__(self, parts: Generator[bytes], filename: str) -> None:
        disposition = f"attachment; filename*=UTF-8''{quote(filename)}"
        # The first part starts the scan, so a refusal comes before the status line has gone.
        super().__init__(chain([next(parts)], parts), headers={"Content-Disposition": disposition})
        self._parts = parts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_in_time(message: Message) -> None:
            await asyncio.wait_for(send(message), limits.MAX_TRANSFER_SECONDS)

        try:
            await super().__call__(scope, receive, send_in_time)
        finally:
            await asyncio.to_thread(self._parts.close)


@router.get(
    "/v1/streams/{name}/reports", response_class=CsvResponse, openapi_extra=needs(Access.EXPORT)
)
def export_reports(
    stream: TheStream, query: Annotated[SelectionQuery, Query()], service: TheService
) -> CsvResponse:
    """The reports as CSV in UTF-8, from one snapshot: `device,index,z1,z2`.

    A name that a spreadsheet would run as a formula gets an apostrophe in front.
    """
    chunks = service.store.export(stream, query.selection(stream.parameters))
    return _Export(_csv_parts(chunks), f"{stream.parameters.name}.csv")


def _csv_parts(chunks: Generator[ReportColumns]) -> Generator[bytes]:
    with closing(chunks):
        parts = (b"".join(_lines(chunk)) for chunk in chunks)
        yield b"device,index,z1,z2\n" + next(parts, b"")
        yield from parts


def _lines(chunk: ReportColumns) -> Iterator[bytes]:
    devices = chunk.device.tolist()
    name_cells = {name: _name_cell(name) for name in set(devices)}
    cells = np.empty((len(devices), 4), dtype=object)
    cells[:, 0] = [name_cells[name] for name in devices]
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
