"""The CSV export."""

from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Query
from starlette.responses import StreamingResponse

from hushwave_server.api.dependencies import ServiceDep, StreamDep, needs
from hushwave_server.service.authorize import Access
from hushwave_server.service.export import export_csv
from hushwave_shared.queries import SelectionQuery

router = APIRouter(tags=["Reports"])


class CsvResponse(StreamingResponse):
    media_type = "text/csv"


@router.get(
    "/v1/streams/{name}/reports", response_class=CsvResponse, dependencies=[needs(Access.EXPORT)]
)
def export_reports(
    stream: StreamDep, query: Annotated[SelectionQuery, Query()], service: ServiceDep
) -> CsvResponse:
    """The reports as CSV in UTF-8: `device,index,z1,z2`.

    A name that a spreadsheet would run as a formula gets an apostrophe in front. If the export
    fails midway the connection is cut, so a part never passes for the whole.
    """
    parts = export_csv(service.store, stream, query.selection(stream.parameters))
    disposition = f"attachment; filename*=UTF-8''{quote(stream.parameters.name)}.csv"
    return CsvResponse(parts, headers={"Content-Disposition": disposition})
