"""Liveness, readiness and metrics."""

from typing import Literal

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel
from starlette.responses import PlainTextResponse

from hushwave_server.api.access import Access
from hushwave_server.api.routing import GuardedRoute, TheService, needs

probes = APIRouter(tags=["Operations"])
router = APIRouter(route_class=GuardedRoute, tags=["Operations"])


class Health(BaseModel):
    status: Literal["ok"]


@probes.get("/healthz")
async def get_liveness() -> Health:
    """The process answers, whatever the state of its database."""
    return Health(status="ok")


@probes.get("/readyz")
async def get_readiness(service: TheService) -> Health:
    """The database answers too."""
    await service.pings.fresh(None)
    return Health(status="ok")


@router.get("/metrics", response_class=PlainTextResponse, openapi_extra=needs(Access.READ_ALL))
def get_metrics(service: TheService) -> Response:
    """Prometheus metrics, summed over this server's workers."""
    exposition = service.metrics.exposition(service.store.backlog())
    return Response(exposition, media_type=CONTENT_TYPE_PLAIN_0_0_4)
