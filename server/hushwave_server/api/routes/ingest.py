"""The route for posted reports, as the OpenAPI document and the `Allow` header know it.

It only describes them: `http/fast_path.py` answers these requests before FastAPI sees them.
"""

from fastapi import APIRouter
from pydantic import BaseModel, Field

from hushwave_server.api.dependencies import StreamNameInPath, needs
from hushwave_server.api.http.fast_path import REPORTS_PATH, REPORTS_ROUTE_NAME
from hushwave_server.service.authorize import Access

router = APIRouter(tags=["Reports"])


class Accepted(BaseModel):
    accepted: int = Field(description="The reports in the batch, repeats included.")


@router.post(
    REPORTS_PATH,
    name=REPORTS_ROUTE_NAME,
    status_code=202,
    response_model=Accepted,
    dependencies=[needs(Access.INGEST)],
)
def send_reports(name: StreamNameInPath) -> None:
    """Store a batch, all of it or none. The answer comes after a durable commit.

    The first report for a device and an index stands, so sending a batch again is safe.
    """
