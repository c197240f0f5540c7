"""The ASGI application."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from time import perf_counter
from typing import cast

from fastapi import FastAPI
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hushwave_server import dashboard
from hushwave_server.api.dependencies import check_guarded
from hushwave_server.api.docs import docs_router
from hushwave_server.api.http.bodies import BodyBudget
from hushwave_server.api.http.fast_path import REPORTS_ROUTE_NAME, match_reports_path, serve_reports
from hushwave_server.api.http.problems import handle_problem
from hushwave_server.api.http.security import SECURITY_HEADERS, CrossOriginMiddleware
from hushwave_server.api.http.transfers import Capacity
from hushwave_server.api.routes import ROUTERS
from hushwave_server.service import Service
from hushwave_server.settings import Settings
from hushwave_server.storage import Store
from hushwave_shared import limits
from hushwave_shared.errors import HushwaveError


def create_app(store: Store, settings: Settings) -> ASGIApp:
    """The whole API over `store`, which it closes when it shuts down."""
    app = Dispatcher(Service(store, settings.admin_token))
    return CrossOriginMiddleware(app, settings.cors_origins) if settings.cors_origins else app


class Dispatcher:
    """Sends posted reports down the fast path and all else to FastAPI, and times each request."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._body_budget = BodyBudget()
        self._exports = Capacity(limits.MAX_CONCURRENT_EXPORTS, limits.MAX_EXPORT_STALL_SECONDS)
        self._fastapi = FastAPI(
            openapi_url=None,
            redirect_slashes=False,
            lifespan=self._close_at_shutdown,
            exception_handlers=dict.fromkeys(
                (HushwaveError, HTTPException, Exception), handle_problem
            ),
            telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        )
        for router in ROUTERS:
            for route in router.routes:
                check_guarded(cast(APIRoute, route))
        # One flat list, not `include_router`: each nested router would add to the cost of a poll.
        routes = [route for router in (*ROUTERS, dashboard.router) for route in router.routes]
        self._fastapi.router.routes += routes + docs_router(routes).routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            # `ShortcutConnection` finds it there.
            scope["state"]["service"] = self._service
            await self._fastapi(scope, receive, send)
            return
        started = perf_counter()
        if scope["method"] == "POST" and (path := match_reports_path(scope["path"])):
            status = await serve_reports(
                self._service, self._body_budget, path["name"], scope, receive, send
            )
            route_name = REPORTS_ROUTE_NAME
        else:
            status = await self._serve_with_fastapi(scope, receive, send)
            route_name = getattr(scope.get("route"), "name", "unknown")
        self._service.metrics.requests(route_name, status).observe(perf_counter() - started)

    async def _serve_with_fastapi(self, scope: Scope, receive: Receive, send: Send) -> int:
        """Answer the request, and return the status that was sent."""
        status = 0

        async def send_with_security_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = list((SECURITY_HEADERS | dict(message["headers"])).items())
            await send(message)

        # Routes find these in `request.state`.
        scope.setdefault("state", {}).update(
            service=self._service, body_budget=self._body_budget, exports=self._exports
        )
        try:
            await self._fastapi(scope, receive, send_with_security_headers)
        except Exception:
            # Starlette re-raises an unexpected error even after `handle_problem` has logged it
            # and sent the 500. Any other error must reach uvicorn, which cuts the connection.
            if status != 500:
                raise
        return status

    @asynccontextmanager
    async def _close_at_shutdown(self, _: FastAPI) -> AsyncIterator[None]:
        yield
        await asyncio.to_thread(self._service.store.close)
