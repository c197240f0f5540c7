"""The CSV export."""

from collections.abc import AsyncIterator, Generator
from contextlib import closing, suppress
from itertools import chain
from time import monotonic
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Depends, Query, Request
from starlette.responses import StreamingResponse
from starlette.types import Message, Send

from hushwave_server.api.dependencies import ServiceDep, StreamDep, needs
from hushwave_server.api.http.problems import HttpProblem, ProblemType
from hushwave_server.api.http.transfers import Transfer
from hushwave_server.service.authorize import Access
from hushwave_server.service.bounds import check_bounds
from hushwave_server.service.export import export_csv
from hushwave_shared import limits
from hushwave_shared.queries import SelectionQuery

router = APIRouter(tags=["Reports"])


class CsvResponse(StreamingResponse):
    media_type = "text/csv"

    def __init__(
        self, parts: Generator[bytes, None, None], transfer: Transfer, status_code: int = 200
    ) -> None:
        # Read before the status is sent, so that an early failure still gets its problem document.
        super().__init__(chain([next(parts)], parts), status_code)
        self._parts, self._transfer = parts, transfer

    async def stream_response(self, send: Send) -> None:
        async def send_unless_cut_off(message: Message) -> None:
            self._transfer.progress_at = monotonic()
            async with self._transfer.waiting_for_client():
                await send(message)

        # uvicorn cuts the connection of a response that is left unfinished.
        with closing(self._parts), suppress(TimeoutError):
            await super().stream_response(send_unless_cut_off)


async def _take_a_turn(request: Request) -> AsyncIterator[Transfer]:
    """An export holds memory until its client has read it all, so only a few may run."""
    with Transfer(request.state.exports) as transfer:
        if not transfer.grow_to(1):
            raise HttpProblem(
                ProblemType.BUSY,
                f"{limits.MAX_CONCURRENT_EXPORTS} exports are running; ask again shortly",
            )
        yield transfer


@router.get(
    "/v1/streams/{name}/reports", response_class=CsvResponse, dependencies=[needs(Access.EXPORT)]
)
def export_reports(
    stream: StreamDep,
    query: Annotated[SelectionQuery, Query()],
    service: ServiceDep,
    transfer: Annotated[Transfer, Depends(_take_a_turn)],
) -> CsvResponse:
    """The reports as CSV in UTF-8: `device,index,z1,z2`.

    A name that a spreadsheet would run as a formula gets an apostrophe in front. If the export
    fails midway the connection is cut, so a part never passes for the whole.
    """
    check_bounds(service.store, stream, query.bounds())
    parts = export_csv(service.store, stream, query.selection(stream.parameters))
    response = CsvResponse(parts, transfer)
    name = quote(stream.parameters.name)
    response.headers["Content-Disposition"] = f"attachment; filename*=UTF-8''{name}.csv"
    return response
