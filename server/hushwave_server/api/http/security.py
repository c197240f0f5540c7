"""What browsers may do with our responses."""

from collections.abc import Sequence

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import Response
from starlette.types import ASGIApp

from hushwave_server.api.http.problems import problem_response
from hushwave_server.service.errors import AccessDenied
from hushwave_shared.wire import STREAM_ID_HEADER

# Defaults: a response that sets one of these itself, as a web page does, keeps its own.
SECURITY_HEADERS = {
    b"cache-control": b"no-store",
    b"content-security-policy": b"default-src 'none'; frame-ancestors 'none'",
    b"referrer-policy": b"no-referrer",
    b"x-content-type-options": b"nosniff",
}


class CrossOriginMiddleware(CORSMiddleware):
    """Lets pages from `origins` call the API, and refuses others with a problem document."""

    def __init__(self, app: ASGIApp, origins: Sequence[str]) -> None:
        super().__init__(
            app,
            allow_origins=origins,
            allow_methods=("GET", "POST", "PUT", "DELETE"),
            allow_headers=("Authorization", "Content-Encoding", "If-None-Match", STREAM_ID_HEADER),
            expose_headers=("ETag", "Retry-After"),
        )

    def preflight_response(self, request_headers: Headers) -> Response:
        response = super().preflight_response(request_headers)
        if response.status_code == 200:
            return response
        detail = "list it in HUSHWAVE_CORS_ORIGINS, and use only the API's methods and headers"
        return problem_response(AccessDenied(detail, "Origin"))
