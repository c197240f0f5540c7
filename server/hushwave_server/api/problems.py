"""The one shape of every error: an RFC 9457 problem document."""

import logging
import time
from enum import Enum
from functools import lru_cache

from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from hushwave_server import storage
from hushwave_shared.errors import HushwaveError, InvalidInput, LimitExceeded

PROBLEM_MEDIA_TYPE = "application/problem+json"

logger = logging.getLogger(__name__)


class Problem(BaseModel):
    """An error, as in RFC 9457. It never repeats a value that was sent."""

    type: str = Field(description="What kind of problem this is. Programs should match on it.")
    title: str
    status: int
    detail: str = Field(description="The cause and the remedy.")
    field: str | None = Field(default=None, description="The part of the request at fault.")


class Kind(Enum):
    MALFORMED = 400, "The request cannot be read"
    UNAUTHORIZED = 401, "A valid token is required"
    FORBIDDEN = 403, "The token does not allow this"
    NOT_FOUND = 404, "No such route"
    UNKNOWN_STREAM = 404, "No such stream"
    UNKNOWN_TOKEN = 404, "No such token"
    METHOD_NOT_ALLOWED = 405, "The route does not take this method"
    TIMEOUT = 408, "The body came too slowly"
    STREAM_EXISTS = 409, "The name is taken"
    STREAM_CHANGED = 409, "The stream was deleted and made again"
    LIMIT_EXCEEDED = 413, "The request is too large"
    UNSUPPORTED_MEDIA_TYPE = 415, "The body's type or encoding is not supported"
    INVALID_INPUT = 422, "A field is not valid"
    BACKLOGGED = 429, "Too many reports are waiting to be folded"
    BUSY = 429, "The server is busy"
    INTERNAL = 500, "The server failed"
    DAMAGED = 500, "Stored data is damaged"
    UNAVAILABLE = 503, "The database is not available"

    def __init__(self, status: int, title: str) -> None:
        self.status = status
        self.title = title
        self.slug = self.name.lower().replace("_", "-")


class Refusal(HushwaveError):
    """A problem that arises in the API itself."""

    def __init__(self, kind: Kind, problem: str, field: str | None = None) -> None:
        super().__init__(f"{field}: {problem}" if field else problem)
        self.kind = kind
        self.field = field


_KINDS: dict[type, Kind] = {
    LimitExceeded: Kind.LIMIT_EXCEEDED,
    InvalidInput: Kind.INVALID_INPUT,
    storage.UnknownStream: Kind.UNKNOWN_STREAM,
    storage.StreamExists: Kind.STREAM_EXISTS,
    storage.Backlogged: Kind.BACKLOGGED,
    storage.TooManyScans: Kind.BUSY,
    storage.Damaged: Kind.DAMAGED,
}
PROBLEM_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "2"},
}


def problem_response(error: Exception) -> Response:
    """The answer to any failure. One that nobody foresaw is logged, and not described."""
    if isinstance(error, Refusal):
        return _response(error.kind, str(error), error.field)
    if isinstance(error, storage.Unavailable):
        # The cause may name the database's host or user, and even /readyz would show it.
        _log_once(str(error), minute=int(time.monotonic() // 60))
        return _response(Kind.UNAVAILABLE, "try again shortly; the server's log has the cause")
    for cause in type(error).__mro__:
        if kind := _KINDS.get(cause):
            return _response(kind, str(error), getattr(error, "field", None))
    logger.error("A request failed", exc_info=error)
    return _response(Kind.INTERNAL, "try again; the server's log has the cause")


async def handle_problem(request: Request, error: Exception) -> Response:
    """FastAPI's hook. Its router is what raises HTTPException, for a path or a method."""
    if not isinstance(error, HTTPException):
        return problem_response(error)
    if error.status_code != 405:
        return _response(Kind.NOT_FOUND, "check the path against /docs; a name cannot hold '/'")
    # The router names only the methods of the first route that it finds on the path.
    routes = (
        route for route in request.app.routes if route.path_regex.match(request.scope["path"])
    )
    allowed = ", ".join(sorted({method for route in routes for method in route.methods}))
    response = _response(Kind.METHOD_NOT_ALLOWED, f"use one of {allowed}")
    response.headers["Allow"] = allowed
    return response


@lru_cache(maxsize=16)
def _log_once(message: str, minute: int) -> None:
    logger.error(message)


def _response(kind: Kind, detail: str, field: str | None = None) -> Response:
    problem = Problem(
        type=f"urn:hushwave:problem:{kind.slug}",
        title=kind.title,
        status=kind.status,
        detail=detail,
        field=field,
    )
    return Response(
        problem.model_dump_json(exclude_none=True),
        kind.status,
        PROBLEM_HEADERS.get(kind.status),
        PROBLEM_MEDIA_TYPE,
    )
