"""Makes a route of a question about a stream, with its selection, access, ETag and cache."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any, cast, get_type_hints

from fastapi import APIRouter, Query, Request, Response
from fastapi.routing import APIRoute
from pydantic import create_model

from hushwave_server.api.dependencies import Guard, StreamNameInPath, needs
from hushwave_server.api.http.formats import FORMATS
from hushwave_server.service.answer import AskedQuestion, ComputeAnswer, NotModified, answer
from hushwave_server.service.authorize import Access
from hushwave_shared.queries import SelectionQuery

_QUESTION_ACCESS = Access.READ
_TABLES: dict[str, Any] = {"content": {"text/csv": {"schema": {"type": "string"}}}}


class PolledRoute(APIRoute):
    """Calls the guard and the endpoint directly. FastAPI only describes the route.

    Most polls find that nothing has changed, and FastAPI's solving of dependencies and parameters
    would more than double the CPU time of such a request.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        guard = Guard(_QUESTION_ACCESS)

        async def handle(request: Request) -> Response:
            query = await guard(request)
            response: Response = await self.endpoint(request.path_params["name"], query, request)
            return response

        return handle


def question(router: APIRouter, path: str) -> Callable[[ComputeAnswer], ComputeAnswer]:
    """Serve the decorated function at `GET path`. See `routes/questions.py` for examples.

    The fields of its `options` parameter become query parameters, beside those of SelectionQuery.
    Its return type, name and docstring describe the route. It runs in a thread.
    """

    def add_route(compute: ComputeAnswer) -> ComputeAnswer:
        annotations = get_type_hints(compute)
        options = annotations["options"]
        bases = options if issubclass(options, SelectionQuery) else (SelectionQuery, options)
        query_model = create_model(f"{options.__name__}Query", __base__=bases)
        key_prefix = f"{compute.__name__}?".encode()

        async def poll(
            name: StreamNameInPath,
            query: Annotated[query_model, Query()],
            request: Request,
        ) -> Response:
            key = key_prefix + request.scope["query_string"]
            media_type, encode = FORMATS[getattr(query, "format", "json")]
            asked = AskedQuestion(compute, cast(SelectionQuery, query), key, encode)
            known_etags = request.headers.get("if-none-match", "")
            state = request.state
            result = await answer(state.service, state.caller, name, asked, known_etags)
            if isinstance(result, NotModified):
                return Response(status_code=304, headers={"etag": result.etag})
            return Response(result.body, headers={"etag": result.etag}, media_type=media_type)

        poll.__doc__ = compute.__doc__
        router.add_api_route(
            path,
            poll,
            name=compute.__name__,
            response_model=annotations["return"],
            responses={200: _TABLES} if "format" in options.model_fields else None,
            dependencies=[needs(_QUESTION_ACCESS)],
            route_class_override=PolledRoute,
        )
        return compute

    return add_route
