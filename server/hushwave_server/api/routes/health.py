"""Liveness, readiness and metrics."""

from typing import Literal

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel, Field
from starlette.responses import PlainTextResponse

from hushwave_server.api.dependencies import ServiceDep, needs
from hushwave_server.service.authorize import Access

router = APIRouter(tags=["Operations"])


class Health(BaseModel):
    status: Literal["ok"] = Field(description="Always ok: a failure is a problem document.")


@router.get("/healthz")
async def get_liveness() -> Health:
    """The process answers, whatever the state of its database."""
    return Health(status="ok")


@router.get("/readyz")
async def get_readiness(service: ServiceDep) -> Health:
    """The database answers too."""
    await service.check_ready()
    return Health(status="ok")


@router.get("/metrics", response_class=PlainTextResponse, dependencies=[needs(Access.READ_ALL)])
def get_metrics(service: ServiceDep) -> Response:
    """Prometheus metrics, summed over this server's workers."""
    exposition = service.metrics.exposition(service.store.backlog())
    return Response(exposition, media_type=CONTENT_TYPE_PLAIN_0_0_4)
