"""The OpenAPI document: what FastAPI reads off the routes, and what it cannot know."""

from collections.abc import Iterator, Sequence
from importlib import metadata
from typing import Any

from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.routing import BaseRoute

from hushwave_server.api import examples
from hushwave_server.api.dependencies import Guard, JsonBody, dependency_of
from hushwave_server.api.http.bodies import JSON_MEDIA_TYPE
from hushwave_server.api.http.problems import (
    PROBLEM_HEADERS,
    PROBLEM_MEDIA_TYPE,
    Problem,
    ProblemType,
)
from hushwave_server.api.polling import PolledRoute
from hushwave_shared.limits import MIN_SELECTED_DEVICES
from hushwave_shared.wire import BATCH_MEDIA_TYPE, STREAM_ID_HEADER, JsonBatch

Json = dict[str, Any]

_SCHEMAS = "#/components/schemas/"
_TEXT = {"type": "string"}
_DESCRIPTION = (
    "Devices send privatized reports to a stream; analysts ask for its variance, autocorrelation "
    "and spectrum.\n\nSend a token as `Authorization: Bearer TOKEN`. Unknown fields and query "
    "parameters are refused. An admin token opens every route. Any body may come with "
    "`Content-Encoding: gzip`. Every error is a `Problem`."
)
_TAGS = ("Streams", "Reports", "Labels", "Answers", "Tokens", "Operations")
# By route: the problems that `_problem_types` cannot tell from its path, guard and body.
_OWN_PROBLEMS = {
    "create_stream": [ProblemType.STREAM_EXISTS],
    "send_reports": [
        ProblemType.STREAM_CHANGED,
        ProblemType.SLOT_NOT_ALLOWED,
        ProblemType.BACKLOGGED,
    ],
    "export_reports": [ProblemType.BUSY],
    "list_labels": [ProblemType.BUSY],
    "remove_label": [ProblemType.BUSY],
    "create_token": [ProblemType.UNKNOWN_STREAM],
    "list_tokens": [ProblemType.UNKNOWN_STREAM],
    "revoke_token": [ProblemType.UNKNOWN_TOKEN],
    "get_readiness": [ProblemType.UNAVAILABLE],
}


def build_document(routes: Sequence[BaseRoute]) -> Json:
    """The OpenAPI document of `routes`."""
    document = get_openapi(
        title="Hushwave",
        version=metadata.version("hushwave"),
        description=_DESCRIPTION,
        routes=routes,
        tags=[{"name": tag} for tag in _TAGS],
    )
    components = document["components"]
    components["securitySchemes"] = {"bearer": {"type": "http", "scheme": "bearer"}}
    schemas = components["schemas"]
    del schemas["HTTPValidationError"], schemas["ValidationError"]
    _add_schema(schemas, Problem)
    for route in routes:
        if isinstance(route, APIRoute) and route.include_in_schema:
            for operation in _operations_of(route, document):
                _complete(operation, route, schemas)
    for name, example in examples.BY_SCHEMA.items():
        schemas[name]["examples"] = [example]
    return document


def operations(document: Json) -> Iterator[tuple[str, str, Json]]:
    """The path, method and description of every operation in the document."""
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            yield path, method.upper(), operation


def _operations_of(route: APIRoute, document: Json) -> list[Json]:
    return [document["paths"][route.path][method.lower()] for method in route.methods or ()]


def _complete(operation: Json, route: APIRoute, schemas: Json) -> None:
    """Add what our own dependencies and the fast path do, which FastAPI cannot see."""
    operation["operationId"] = route.name
    operation["summary"] = operation["summary"].capitalize()
    for parameter in operation.get("parameters", []):
        _drop_null_choice(parameter)
    if body := dependency_of(route, JsonBody):
        _add_json_body(operation, _add_schema(schemas, body.model))
    if route.name == "send_reports":
        _add_batch(operation, _add_schema(schemas, JsonBatch))
    if guard := dependency_of(route, Guard):
        operation["x-access"] = guard.access.name.lower()
        operation["security"] = [{"bearer": []}]
        operation["description"] += f"\n\nNeeds {guard.access.value}."
    if isinstance(route, PolledRoute):
        _add_polling(operation)
    problem_types = _problem_types(operation, route)
    for status in {each.status for each in problem_types}:
        operation["responses"][str(status)] = _problem_response(status, problem_types)
    operation["responses"] = dict(sorted(operation["responses"].items()))


def _problem_types(operation: Json, route: APIRoute) -> list[ProblemType]:
    """Every problem that the route can answer with."""
    types = list(_OWN_PROBLEMS.get(route.name, []))
    if "security" in operation:
        types += [
            ProblemType.UNAUTHORIZED,
            ProblemType.FORBIDDEN,
            ProblemType.INVALID_INPUT,
            ProblemType.UNAVAILABLE,
            ProblemType.MALFORMED,
            ProblemType.INTERNAL,
            ProblemType.DAMAGED,
        ]
    if "{name}" in route.path:
        types.append(ProblemType.UNKNOWN_STREAM)
    if "{" in route.path:
        # A "/" in a parameter makes a path that no route has.
        types.append(ProblemType.NOT_FOUND)
    if "requestBody" in operation:
        types += [
            ProblemType.TIMEOUT,
            ProblemType.LIMIT_EXCEEDED,
            ProblemType.UNSUPPORTED_MEDIA_TYPE,
            ProblemType.BUSY,
        ]
    if isinstance(route, PolledRoute):
        types.append(ProblemType.BUSY)
    return types


def _add_schema(schemas: Json, model: type[BaseModel]) -> Json:
    """Add `model`, and the models within it, to `schemas`. Returns a reference to it."""
    schema = model.model_json_schema(ref_template=_SCHEMAS + "{model}")
    for name, each in (schema.pop("$defs", {}) | {model.__name__: schema}).items():
        schemas.setdefault(name, each)
    return {"$ref": _SCHEMAS + model.__name__}


def _drop_null_choice(parameter: Json) -> None:
    """Describe an optional parameter by its type alone, since a query cannot spell null."""
    schema = parameter["schema"]
    for choice in schema.pop("anyOf", []):
        if choice["type"] != "null":
            schema.update(choice)


def _add_json_body(operation: Json, schema: Json) -> None:
    operation["requestBody"] = {"required": True, "content": {JSON_MEDIA_TYPE: {"schema": schema}}}


def _add_batch(operation: Json, json_schema: Json) -> None:
    operation["parameters"].append(
        _header(STREAM_ID_HEADER, "The `id` of the stream that the reports were privatized for.")
    )
    binary = {"type": "string", "format": "binary", "description": "The same columns, packed."}
    _add_json_body(operation, json_schema)
    operation["requestBody"]["content"][BATCH_MEDIA_TYPE] = {"schema": binary}


def _add_polling(operation: Json) -> None:
    operation["parameters"].append(_header("If-None-Match", "The `ETag` of an earlier answer."))
    operation["description"] += (
        f" To select one `device`, or fewer than {MIN_SELECTED_DEVICES} devices of a fleet, it "
        "needs the export grant."
    )
    if "text/csv" in (content := operation["responses"]["200"]["content"]):
        records = {"type": "array", "items": {"type": "object"}, "description": "format=records"}
        content[JSON_MEDIA_TYPE]["schema"] = {
            "anyOf": [content[JSON_MEDIA_TYPE]["schema"], records]
        }
    etag = {"ETag": {"required": True, "schema": _TEXT}}
    operation["responses"]["200"]["headers"] = etag
    operation["responses"]["304"] = {"description": "That answer still stands", "headers": etag}


def _header(name: str, description: str) -> Json:
    return {"name": name, "in": "header", "description": description, "schema": _TEXT}


def _problem_response(status: int, problem_types: list[ProblemType]) -> Json:
    titles = [f"{each.title} (`{each.slug}`)" for each in problem_types if each.status == status]
    return {
        "description": "; ".join(titles),
        "headers": {
            name: {"required": True, "schema": _TEXT} for name in PROBLEM_HEADERS.get(status, {})
        },
        "content": {PROBLEM_MEDIA_TYPE: {"schema": {"$ref": _SCHEMAS + Problem.__name__}}},
    }
