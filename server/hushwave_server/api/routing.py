"""The checks that come before any route's own work, and what a route can ask for."""

from collections.abc import Callable, Coroutine
from functools import cached_property, lru_cache, partial
from typing import Annotated, Any, TypeVar
from urllib.parse import parse_qsl

from fastapi import Depends, Path, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError

from hushwave_server.api.access import Access
from hushwave_server.api.bodies import JSON_MEDIA_TYPE, Body, affordable_json, for_media_type
from hushwave_server.api.service import Service, covered
from hushwave_server.storage import StoredStream
from hushwave_server.storage.catalog.tokens import Holder
from hushwave_shared.errors import InvalidInput, invalid_input
from hushwave_shared.queries import Query

Handler = Callable[[Request], Coroutine[Any, Any, Response]]
Model = TypeVar("Model", bound=BaseModel)

ACCESS_KEY = "x-access"


def needs(access: Access) -> dict[str, Any]:
    """A route's `openapi_extra`. The document states the access from where it is enforced."""
    return {ACCESS_KEY: access.name.lower()}


class GuardedRoute(APIRoute):
    """Checks the token, then the query, and only then reads the body.

    Left alone, FastAPI reads the body first and whole, and ignores unknown parameters.
    """

    def get_route_handler(self) -> Handler:
        return partial(self._guard, super().get_route_handler())

    async def respond(self, handle: Handler, request: Request) -> Response:
        """Answer a request whose token and query have passed."""
        if self.body_field is None:
            return await handle(request)
        headers = dict(request.scope["headers"])
        model: Any = for_media_type(
            headers, {JSON_MEDIA_TYPE: self.body_field.field_info.annotation}
        )
        with Body(request.state.service.bodies, headers, request.receive) as body:
            return await handle(_Parsed(request, await body.decoded(partial(_parse_json, model))))

    async def _guard(self, handle: Handler, request: Request) -> Response:
        state, name = request.state, request.path_params.get("name")
        state.caller = await state.service.gate.caller(dict(request.scope["headers"]))
        self._access.check(state.caller, name)
        query = parse_query(self._query_model, request.scope["query_string"])
        if getattr(query, "device", None) is not None and self._access is Access.READ:
            Access.EXPORT.check(state.caller, name, "device")
        return await self.respond(handle, request)

    @cached_property
    def _access(self) -> Access:
        return Access[(self.openapi_extra or {})[ACCESS_KEY].upper()]

    @cached_property
    def _query_model(self) -> Any:
        models = (field.field_info.annotation for field in self.dependant.query_params)
        return next(models, Query)


@lru_cache(maxsize=256)
def parse_query(model: type[Query], query_string: bytes) -> Query:
    values: dict[str, str] = {}
    for key, value in parse_qsl(query_string.decode(errors="replace"), keep_blank_values=True):
        if key in values:
            raise InvalidInput(key[:64], "is given twice; give it once")
        values[key] = value
    try:
        return model.model_validate(values, by_alias=True, by_name=False)
    except ValidationError as error:
        raise invalid_input(error, "query") from None


def _parse_json(model: type[Model], content: bytes) -> Model:
    try:
        return model.model_validate_json(affordable_json(content))
    except ValidationError as error:
        raise invalid_input(error) from None


class _Parsed(Request):
    """Hands FastAPI a body that is already read and checked."""

    def __init__(self, request: Request, parsed: BaseModel) -> None:
        super().__init__(request.scope, request.receive)
        self._parsed = parsed

    async def body(self) -> bytes:
        return b"{}"

    async def json(self) -> BaseModel:
        return self._parsed


async def _service(request: Request) -> Any:
    return request.state.service


async def _caller(request: Request) -> Any:
    return request.state.caller


StreamName = Annotated[str, Path(description="The stream's name.", examples=["homes"])]
TheService = Annotated[Service, Depends(_service)]
TheCaller = Annotated[Holder, Depends(_caller)]


async def _stream(name: StreamName, service: TheService, caller: TheCaller) -> StoredStream:
    return covered(await service.streams.fresh(name), caller)


TheStream = Annotated[StoredStream, Depends(_stream)]
