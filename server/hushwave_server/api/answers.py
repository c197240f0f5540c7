"""Estimates, profiles, tests and plans."""

from collections.abc import Callable
from importlib import metadata
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from xxhash import xxh3_128_hexdigest

from hushwave_server import estimation
from hushwave_server.api.access import Access
from hushwave_server.api.bodies import JSON_MEDIA_TYPE
from hushwave_server.api.cache import Answer
from hushwave_server.api.routing import GuardedRoute, Handler, StreamName, needs
from hushwave_server.reports.source import Reports
from hushwave_server.storage import StoredStream
from hushwave_shared import queries, results

# Another release may answer differently from the same reports.
_RELEASE = metadata.version("hushwave")


class PolledRoute(GuardedRoute):
    """While the stream's version stands, answers 304 or from the cache, and runs no route."""

    async def respond(self, handle: Handler, request: Request) -> Response:
        service, caller = request.state.service, request.state.caller

        async def compute() -> Answer:
            response = await handle(request)
            return Answer(response.headers["etag"], bytes(response.body))

        async def poll(stream: StoredStream) -> Response:
            request.state.stream = stream
            request.state.question = question = b"%b %b?%b" % (
                stream.id.encode(),
                self.name.encode(),
                request.scope["query_string"],
            )
            known = request.headers.get("if-none-match", "")
            etag = _etag(question, await service.versions.fresh(stream))
            if etag in known:
                return Response(status_code=304, headers={"etag": etag})
            etag, body = await service.answers.get(question, etag, compute)
            return Response(body, headers={"etag": etag}, media_type=JSON_MEDIA_TYPE)

        response: Response = await service.on_stream(request.path_params["name"], caller, poll)
        return response


router = APIRouter(prefix="/v1/streams/{name}", route_class=PolledRoute, tags=["Answers"])
planner = APIRouter(prefix="/v1", route_class=GuardedRoute, tags=["Answers"])


class EstimateQuery(queries.SelectionQuery, queries.EstimateOptions): ...


class ProfileQuery(queries.SelectionQuery, queries.ProfileOptions): ...


class LagTestQuery(queries.SelectionQuery, queries.LagTestOptions): ...


class IndependenceTestQuery(queries.SelectionQuery, queries.IndependenceTestOptions): ...


@router.get("/estimate", response_model=results.Estimate, openapi_extra=needs(Access.READ))
def get_estimate(
    name: StreamName, query: Annotated[EstimateQuery, Query()], request: Request
) -> Response:
    """The mean, variance, autocorrelation and spectrum, each with its interval.

    It holds every report acknowledged before it was asked for, less those counted in `pending`.
    With too few reports the answer is still 200, with nulls and a `reason`.
    """
    return _answer(request, query, estimation.estimate)


@router.get("/profile", response_model=results.Profile, openapi_extra=needs(Access.READ))
def get_profile(
    name: StreamName, query: Annotated[ProfileQuery, Query()], request: Request
) -> Response:
    """The mean by local time of day or of week, on a timed stream."""
    return _answer(request, query, estimation.profile)


@router.get("/tests/lag", response_model=results.LagTest, openapi_extra=needs(Access.READ))
def get_lag_test(
    name: StreamName, query: Annotated[LagTestQuery, Query()], request: Request
) -> Response:
    """Test a stated autocorrelation or autocovariance at one lag."""
    return _answer(request, query, estimation.lag_test)


@router.get(
    "/tests/independence",
    response_model=results.IndependenceTest,
    openapi_extra=needs(Access.READ),
)
def get_independence_test(
    name: StreamName, query: Annotated[IndependenceTestQuery, Query()], request: Request
) -> Response:
    """Test whether readings depend on earlier ones at all."""
    return _answer(request, query, estimation.independence_test)


@planner.get("/plan", openapi_extra=needs(Access.READ))
def get_plan(query: Annotated[queries.PlanOptions, Query()]) -> results.Plan:
    """The reports that each kernel needs for a margin of ρ(h), or the margin that reports give."""
    return estimation.plan(query)


def _answer(
    request: Request,
    query: queries.SelectionQuery,
    compute: Callable[[Reports, Any], results.Answer],
) -> Response:
    stream = request.state.stream
    with request.state.service.store.reports(stream, query.selection(stream.parameters)) as reports:
        answer = compute(reports, query).model_copy(update={"pending": reports.pending})
    # Catching up moves the version on, so the tag is the snapshot's own. An answer that lacks
    # some of its version's reports must not stand for it: a later poll is owed them.
    version = f"{reports.version} behind" if reports.pending else reports.version
    etag = _etag(request.state.question, version)
    return Response(answer.model_dump_json(), headers={"etag": etag})


def _etag(question: bytes, version: str) -> str:
    digest = xxh3_128_hexdigest(f"{_RELEASE} {version} ".encode() + question)
    return f'"{digest}"'
