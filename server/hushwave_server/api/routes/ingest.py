"""The route for posted reports, as the OpenAPI document and the `Allow` header know it.

`Dispatcher` sends these requests to `http/fast_path.py` before FastAPI sees them.
"""

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from hushwave_server.api.dependencies import ServiceDep, StreamNameInPath, needs
from hushwave_server.api.http.bodies import JSON_MEDIA_TYPE
from hushwave_server.api.http.fast_path import accept_reports
from hushwave_server.service.authorize import Access

router = APIRouter(tags=["Reports"])


class Accepted(BaseModel):
    accepted: int = Field(description="The reports in the batch, repeats included.")


@router.post(
    "/v1/streams/{name}/reports",
    status_code=202,
    response_model=Accepted,
    dependencies=[needs(Access.INGEST)],
)
async def send_reports(name: StreamNameInPath, service: ServiceDep, request: Request) -> Response:
    """Store a batch, all of it or none. The answer comes after a durable commit.

    The first report for a device and an index stands, so sending a batch again is safe.
    """
    budget = request.state.body_budget
    acknowledgement = await accept_reports(service, budget, name, request.scope, request.receive)
    return Response(acknowledgement, 202, media_type=JSON_MEDIA_TYPE)
