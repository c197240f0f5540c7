"""What a route can ask FastAPI for: a guard, a JSON body, the service, the caller, the stream.

    @router.post("/v1/tokens", dependencies=[needs(Access.ADMIN)])
    def create_token(grant: Annotated[Grant, json_body(Grant)], service: ServiceDep): ...

FastAPI runs a route's `dependencies` before those of its parameters, so the token and the query are
checked before any of the body is read. That holds only for a body declared with `json_body`:
FastAPI would read a plain model parameter first, and without a limit. `check_guarded` sees to both.
"""

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Path, Request
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError

from hushwave_server.api.http.bodies import (
    JSON_MEDIA_TYPE,
    RequestBody,
    for_media_type,
    screen_json,
)
from hushwave_server.api.http.requests import bearer_token, parse_query
from hushwave_server.service import Service
from hushwave_server.service.authorize import Access
from hushwave_server.storage import StoredStream
from hushwave_server.storage.catalog.tokens import Holder
from hushwave_shared import limits
from hushwave_shared.errors import invalid_input
from hushwave_shared.queries import Query

Dependency = TypeVar("Dependency")

_PUBLIC_PATHS = ("/healthz", "/readyz")


@dataclass(frozen=True)
class Guard:
    """Checks a request's token, and then its query, which it returns."""

    access: Access

    async def __call__(self, request: Request) -> Query:
        scope, state = request.scope, request.state
        stream_name = request.path_params.get("name")
        token = bearer_token(dict(scope["headers"]))
        state.caller = caller = await state.service.authenticator.holder_of(token)
        self.access.check(caller, stream_name)
        # FastAPI's own parsing lets repeated parameters pass, and any on a route that takes none.
        query = parse_query(_query_model(scope["route"]), scope["query_string"])
        self.access.check_query(caller, stream_name, query)
        return query


@dataclass(frozen=True)
class JsonBody:
    """Reads a body within the limits, as a `model`. Its memory is counted until the route ends."""

    model: type[BaseModel]
    parse: Callable[[bytes], BaseModel] | None = None  # for a body that is not flat

    async def __call__(self, request: Request) -> AsyncIterator[BaseModel]:
        headers = dict(request.scope["headers"])
        parse = for_media_type(headers, {JSON_MEDIA_TYPE: self.parse or self._parse_flat})
        with RequestBody(request.state.body_budget, headers, request.receive) as body:
            yield await body.decoded(parse)

    def _parse_flat(self, content: bytes) -> BaseModel:
        try:
            return self.model.model_validate_json(
                screen_json(content, limits.MAX_OTHER_JSON_VALUES)
            )
        except ValidationError as error:
            raise invalid_input(error) from None


def needs(access: Access) -> Any:
    """The guard to put in a route's `dependencies`. The OpenAPI document states it too."""
    return Depends(Guard(access))


def json_body(model: type[BaseModel], parse: Callable[[bytes], BaseModel] | None = None) -> Any:
    """Marks the parameter that takes the body: `grant: Annotated[Grant, json_body(Grant)]`."""
    return Depends(JsonBody(model, parse), scope="function")


def dependency_of(route: APIRoute, wanted: type[Dependency]) -> Dependency | None:
    """The route's Guard or JsonBody, if it has one."""
    calls = (dependency.call for dependency in route.dependant.dependencies)
    return next((call for call in calls if isinstance(call, wanted)), None)


def check_guarded(route: APIRoute) -> None:
    """Fail at start-up on a route that would skip the token, or read a body before checking it."""
    if route.path not in _PUBLIC_PATHS and dependency_of(route, Guard) is None:
        raise TypeError(f"the route {route.path} lacks `dependencies=[needs(...)]`")
    if route.body_field is not None:
        raise TypeError(f"the route {route.path} must declare its body with `json_body`")


def _query_model(route: APIRoute) -> Any:
    """The model of the route's `query` parameter, or else one that takes no parameters."""
    parameters = route.dependant.query_params
    return parameters[0].field_info.annotation if parameters else Query


# These are `async` only because FastAPI would run a plain function in a thread.
async def _service(request: Request) -> Any:
    return request.state.service


async def _caller(request: Request) -> Any:
    return request.state.caller


StreamNameInPath = Annotated[str, Path(description="The stream's name.", examples=["homes"])]
ServiceDep = Annotated[Service, Depends(_service)]
CallerDep = Annotated[Holder, Depends(_caller)]


async def _stream(name: StreamNameInPath, service: ServiceDep, caller: CallerDep) -> StoredStream:
    return await service.current_stream(name, caller)


StreamDep = Annotated[StoredStream, Depends(_stream)]
