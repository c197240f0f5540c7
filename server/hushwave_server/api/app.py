"""The ASGI application."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from time import perf_counter

from fastapi import FastAPI, Response
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hushwave_server import dashboard
from hushwave_server.api import answers, export, health, ingest, reference, streams, tokens
from hushwave_server.api.problems import Kind, Refusal, handle_problem, problem_response
from hushwave_server.api.service import Service
from hushwave_server.settings import Settings
from hushwave_server.storage import Store
from hushwave_shared.errors import HushwaveError
from hushwave_shared.wire import STREAM_ID_HEADER

# Routes are tried in turn, so the busiest come first.
_ROUTERS = (
    answers.router,
    ingest.router,
    export.router,
    streams.router,
    answers.planner,
    tokens.router,
    health.probes,
    health.router,
    dashboard.router,
)

_INGEST_PATH = re.compile(r"/v1/streams/([^/]+)/reports")
_JSON_TYPE = (b"content-type", b"application/json")
_SECURITY_HEADERS = {
    b"cache-control": b"no-store",
    b"content-security-policy": b"default-src 'none'; frame-ancestors 'none'",
    b"referrer-policy": b"no-referrer",
    b"x-content-type-options": b"nosniff",
}


def create_app(store: Store, settings: Settings) -> ASGIApp:
    """The whole API over `store`, which it closes when it shuts down."""
    app = Front(Service(store, settings.admin_token))
    if not settings.cors_origins:
        return app
    return _CrossOrigin(
        app,
        allow_origins=settings.cors_origins,
        allow_methods=("GET", "POST", "DELETE"),
        allow_headers=("Authorization", "Content-Encoding", "If-None-Match", STREAM_ID_HEADER),
        expose_headers=("ETag", "Retry-After"),
    )


class _CrossOrigin(CORSMiddleware):
    def preflight_response(self, request_headers: Headers) -> Response:
        response = super().preflight_response(request_headers)
        if response.status_code == 200:
            return response
        problem = "list it in HUSHWAVE_CORS_ORIGINS, and use only the API's methods and headers"
        return problem_response(Refusal(Kind.FORBIDDEN, problem, "Origin"))


class Front:
    """Times every request, and takes reports past FastAPI, which would double their cost."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._routes = FastAPI(
            openapi_url=None,
            redirect_slashes=False,
            lifespan=self._close_at_shutdown,
            exception_handlers=dict.fromkeys(
                (HushwaveError, HTTPException, Exception), handle_problem
            ),
            telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        )
        # A flat list: included routers would each add a step to every poll.
        routes = [route for router in _ROUTERS for route in router.routes]
        self._routes.router.routes += routes + reference.router_for(routes).routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._routes(scope, receive, send)
            return
        started = perf_counter()
        if scope["method"] == "POST" and (path := _INGEST_PATH.fullmatch(scope["path"])):
            route, status = "send_reports", await self._ingest(path[1], scope, receive, send)
        else:
            status = await self._route(scope, receive, send)
            route = getattr(scope.get("route"), "name", "unknown")
        self._service.metrics.requests(route, status).observe(perf_counter() - started)

    async def _ingest(self, name: str, scope: Scope, receive: Receive, send: Send) -> int:
        try:
            body = await ingest.accept(self._service, name, scope, receive)
        except Exception as error:
            problem = problem_response(error)
            problem.raw_headers.extend(_SECURITY_HEADERS.items())
            await problem(scope, receive, send)
            return problem.status_code
        headers = [_JSON_TYPE, (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 202, "headers": headers})
        await send({"type": "http.response.body", "body": body})
        return 202

    async def _route(self, scope: Scope, receive: Receive, send: Send) -> int:
        status = 0

        async def send_secured(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = list((_SECURITY_HEADERS | dict(message["headers"])).items())
            await send(message)

        scope.setdefault("state", {})["service"] = self._service
        try:
            await self._routes(scope, receive, send_secured)
        except Exception:
            # Starlette raises again what `handle_problem` has logged and answered.
            if status != 500:
                raise
        return status

    @asynccontextmanager
    async def _close_at_shutdown(self, routes: FastAPI) -> AsyncIterator[None]:
        yield
        await asyncio.to_thread(self._service.store.close)
