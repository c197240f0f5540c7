"""The planner, which needs no stream."""

from typing import Annotated

from fastapi import APIRouter, Query

from hushwave_server import estimation
from hushwave_server.api.dependencies import needs
from hushwave_server.service.authorize import Access
from hushwave_shared import queries, results

router = APIRouter(tags=["Answers"])


@router.get("/v1/plan", dependencies=[needs(Access.READ)])
def get_plan(query: Annotated[queries.PlanOptions, Query()]) -> results.Plan:
    """Which kernel to choose, and the days that each needs for a margin, or the reverse."""
    return estimation.plan(query)
