"""The one shape of every error, an RFC 9457 problem document, and which exception gets which."""

import logging
import time
from enum import Enum
from functools import lru_cache

from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from hushwave_server import storage
from hushwave_server.reports.small_groups import TooFewDevices
from hushwave_server.service import errors
from hushwave_shared.errors import InvalidInput, LimitExceeded

PROBLEM_MEDIA_TYPE = "application/problem+json"

logger = logging.getLogger(__name__)


class Problem(BaseModel):
    """An error, as in RFC 9457. It never repeats a value that was sent."""

    type: str = Field(description="What kind of problem this is. Programs should match on it.")
    title: str = Field(description="That kind, in words.")
    status: int = Field(description="The HTTP status of the response.")
    detail: str = Field(description="The cause and the remedy.")
    field: str | None = Field(default=None, description="The part of the request at fault.")
    first_index: int | None = Field(
        default=None, description="With slot-not-allowed: the first slot that the token may report."
    )
    last_index: int | None = Field(
        default=None, description="With slot-not-allowed: the last that it may report for now."
    )


class ProblemType(Enum):
    """Each has its status, its title, and a row in docs/api.md."""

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
    SLOT_NOT_ALLOWED = 422, "A device's token may not report this slot"
    BACKLOGGED = 429, "Too many reports are waiting to be folded"
    BUSY = 429, "The server is busy"
    INTERNAL = 500, "The server failed"
    DAMAGED = 500, "Stored data is damaged"
    UNAVAILABLE = 503, "The database is not available"

    def __init__(self, status: int, title: str) -> None:
        self.status = status
        self.title = title
        self.slug = self.name.lower().replace("_", "-")


class HttpProblem(errors.RequestRefused):
    """A fault in the HTTP request itself, such as a body that is cut short."""

    def __init__(self, problem_type: ProblemType, detail: str, field: str | None = None) -> None:
        super().__init__(detail, field)
        self.problem_type = problem_type


# The errors whose message is safe to show. A subclass without a row takes its parent's.
_PROBLEM_TYPES: dict[type, ProblemType] = {
    errors.InvalidToken: ProblemType.UNAUTHORIZED,
    errors.AccessDenied: ProblemType.FORBIDDEN,
    TooFewDevices: ProblemType.FORBIDDEN,
    errors.UnknownToken: ProblemType.UNKNOWN_TOKEN,
    errors.StreamReplaced: ProblemType.STREAM_CHANGED,
    LimitExceeded: ProblemType.LIMIT_EXCEEDED,
    InvalidInput: ProblemType.INVALID_INPUT,
    storage.UnknownStream: ProblemType.UNKNOWN_STREAM,
    storage.StreamExists: ProblemType.STREAM_EXISTS,
    storage.Backlogged: ProblemType.BACKLOGGED,
    storage.TooManyScans: ProblemType.BUSY,
    storage.Damaged: ProblemType.DAMAGED,
}
PROBLEM_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "2"},
}


def problem_response(error: Exception) -> Response:
    """The response to any error. An unexpected one is logged, and its cause is not shown."""
    if isinstance(error, HttpProblem):
        return _response(error.problem_type, str(error), error.field)
    if isinstance(error, errors.SlotNotAllowed):
        allowed = {"first_index": error.allowed.start, "last_index": error.allowed.stop - 1}
        return _response(ProblemType.SLOT_NOT_ALLOWED, str(error), error.field, **allowed)
    if isinstance(error, storage.Unavailable):
        # The cause may name the database's host or user, and /readyz needs no token: only log it.
        _log_once(str(error), minute=int(time.monotonic() // 60))
        return _response(
            ProblemType.UNAVAILABLE, "try again shortly; the server's log has the cause"
        )
    for error_class in type(error).__mro__:
        if problem_type := _PROBLEM_TYPES.get(error_class):
            return _response(problem_type, str(error), getattr(error, "field", None))
    logger.error("A request failed", exc_info=error)
    return _response(ProblemType.INTERNAL, "try again; the server's log has the cause")


async def handle_problem(request: Request, error: Exception) -> Response:
    """FastAPI's exception handler. HTTPException means an unknown path or a wrong method."""
    if not isinstance(error, HTTPException):
        return problem_response(error)
    if error.status_code != 405:
        return _response(
            ProblemType.NOT_FOUND, "check the path against /docs; a name cannot hold '/'"
        )
    # Starlette's own Allow header lists only the first route on the path, so gather them all.
    routes = (
        route for route in request.app.routes if route.path_regex.match(request.scope["path"])
    )
    allowed = ", ".join(sorted({method for route in routes for method in route.methods}))
    response = _response(ProblemType.METHOD_NOT_ALLOWED, f"use one of {allowed}")
    response.headers["Allow"] = allowed
    return response


@lru_cache(maxsize=16)
def _log_once(message: str, minute: int) -> None:
    """Log a message at most once a minute: the cache skips a call with the same arguments."""
    logger.error(message)


def _response(
    problem_type: ProblemType, detail: str, field: str | None = None, **members: int
) -> Response:
    problem = Problem(
        type=f"urn:hushwave:problem:{problem_type.slug}",
        title=problem_type.title,
        status=problem_type.status,
        detail=detail,
        field=field,
        **members,
    )
    return Response(
        problem.model_dump_json(exclude_none=True),
        problem_type.status,
        PROBLEM_HEADERS.get(problem_type.status),
        PROBLEM_MEDIA_TYPE,
    )
