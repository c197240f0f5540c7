"""The planner, which needs no stream."""

from typing import Annotated

from fastapi import APIRouter, Query

from hushwave_server import estimation
from hushwave_server.api.dependencies import KnowsSketchDep, needs
from hushwave_server.service.authorize import Access
from hushwave_shared import queries, results

router = APIRouter(tags=["Answers"])


@router.get("/v1/plan", dependencies=[needs(Access.READ)])
def get_plan(
    query: Annotated[queries.PlanOptions, Query()], knows_sketch: KnowsSketchDep
) -> results.Plan:
    """Which kernel to choose, and the days that each needs for a margin, or the reverse."""
    plan = estimation.plan(query)
    if knows_sketch or query.kernel:
        return plan
    known = [each for each in plan.kernels if each.kernel.slots_per_report == 1]
    return plan.model_copy(update={"kernels": known})
