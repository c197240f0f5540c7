"""The OpenAPI document: what FastAPI reads off the routes, and what it cannot know."""

from collections.abc import Iterator, Sequence
from importlib import metadata
from typing import Any

from fastapi.openapi.utils import get_openapi
from starlette.routing import BaseRoute

from hushwave_server.api import examples
from hushwave_server.api.access import Access
from hushwave_server.api.bodies import JSON_MEDIA_TYPE
from hushwave_server.api.problems import PROBLEM_HEADERS, PROBLEM_MEDIA_TYPE, Kind, Problem
from hushwave_server.api.routing import ACCESS_KEY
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
_TAGS = ("Streams", "Reports", "Answers", "Tokens", "Operations")
_OWN_PROBLEMS = {
    "create_stream": [Kind.STREAM_EXISTS],
    "send_reports": [Kind.STREAM_CHANGED, Kind.BACKLOGGED],
    "create_token": [Kind.UNKNOWN_STREAM],
    "list_tokens": [Kind.UNKNOWN_STREAM],
    "revoke_token": [Kind.UNKNOWN_TOKEN],
    "get_readiness": [Kind.UNAVAILABLE],
}


def describe(routes: Sequence[BaseRoute]) -> Json:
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
    for model in (Problem, JsonBatch):
        schemas[model.__name__] = model.model_json_schema()
    for name, example in examples.BY_SCHEMA.items():
        schemas[name]["examples"] = [example]
    for path, _, operation in operations(document):
        _complete(path, operation)
    return document


def operations(document: Json) -> Iterator[tuple[str, str, Json]]:
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            yield path, method.upper(), operation


def _complete(path: str, operation: Json) -> None:
    name = operation["operationId"] = operation["summary"].lower().replace(" ", "_")
    operation["summary"] = operation["summary"].capitalize()
    for parameter in operation.get("parameters", []):
        _tidy(parameter)
    kinds = list(_OWN_PROBLEMS.get(name, []))
    if name == "send_reports":
        _add_batch(operation)
    if name == "export_reports":
        operation["responses"]["200"]["content"]["text/csv"]["schema"]["examples"] = [examples.CSV]
    if ACCESS_KEY in operation:
        access = Access[operation[ACCESS_KEY].upper()]
        operation["security"] = [{"bearer": []}]
        operation["description"] += f"\n\nNeeds {access.value}."
        kinds += Kind.UNAUTHORIZED, Kind.FORBIDDEN, Kind.INVALID_INPUT, Kind.UNAVAILABLE
        kinds += Kind.MALFORMED, Kind.INTERNAL, Kind.DAMAGED
    if "{name}" in path:
        kinds.append(Kind.UNKNOWN_STREAM)
    if "{" in path:
        kinds.append(Kind.NOT_FOUND)
    if "requestBody" in operation:
        kinds += Kind.TIMEOUT, Kind.LIMIT_EXCEEDED, Kind.UNSUPPORTED_MEDIA_TYPE, Kind.BUSY
    if "{name}" in path and "Answers" in operation["tags"]:
        _add_polling(operation)
        kinds.append(Kind.BUSY)
    for status in {kind.status for kind in kinds}:
        operation["responses"][str(status)] = _problem_response(status, kinds)
    operation["responses"] = dict(sorted(operation["responses"].items()))


def _tidy(parameter: Json) -> None:
    """A query has no null: an optional parameter is left out."""
    schema = parameter["schema"]
    for choice in schema.pop("anyOf", []):
        if choice["type"] != "null":
            schema.update(choice)


def _add_batch(operation: Json) -> None:
    operation["parameters"].append(
        _header(STREAM_ID_HEADER, "The `id` of the stream that the reports were privatized for.")
    )
    binary = {"type": "string", "format": "binary", "description": "The same columns, packed."}
    operation["requestBody"] = {
        "required": True,
        "content": {
            JSON_MEDIA_TYPE: {"schema": {"$ref": _SCHEMAS + JsonBatch.__name__}},
            BATCH_MEDIA_TYPE: {"schema": binary},
        },
    }


def _add_polling(operation: Json) -> None:
    operation["parameters"].append(_header("If-None-Match", "The `ETag` of an earlier answer."))
    operation["description"] += " With `device`, it needs the export grant."
    etag = {"ETag": {"required": True, "schema": _TEXT}}
    operation["responses"]["200"]["headers"] = etag
    operation["responses"]["304"] = {"description": "That answer still stands", "headers": etag}


def _header(name: str, description: str) -> Json:
    return {"name": name, "in": "header", "description": description, "schema": _TEXT}


def _problem_response(status: int, kinds: list[Kind]) -> Json:
    return {
        "description": "; ".join(f"{k.title} (`{k.slug}`)" for k in kinds if k.status == status),
        "headers": {
            name: {"required": True, "schema": _TEXT} for name in PROBLEM_HEADERS.get(status, {})
        },
        "content": {PROBLEM_MEDIA_TYPE: {"schema": {"$ref": _SCHEMAS + Problem.__name__}}},
    }
