"""The OpenAPI document as one page of plain HTML: no script, and nothing from another host."""

import json
import re
from collections.abc import Iterable, Sequence
from functools import cache
from html import escape
from importlib.resources import files

from fastapi import APIRouter, Response
from starlette.responses import HTMLResponse, JSONResponse
from starlette.routing import BaseRoute

from hushwave_server.api.openapi import Json, describe, operations

_POLICY = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; img-src 'self'; frame-ancestors 'none'"
    )
}
_BOUNDS = {
    "minimum": "at least",
    "exclusiveMinimum": "above",
    "maximum": "at most",
    "exclusiveMaximum": "below",
    "maxLength": "length at most",
    "maxItems": "length at most",
    "default": "by default",
}


def router_for(routes: Sequence[BaseRoute]) -> APIRouter:
    """Routes that serve the document for `routes`, and its page."""
    router = APIRouter(include_in_schema=False)

    @cache
    def document() -> Json:
        return describe(routes)

    @router.get("/openapi.json")
    def get_openapi_document() -> Response:
        return JSONResponse(document())

    @router.get("/docs")
    def get_reference() -> Response:
        return HTMLResponse(_page(document()), headers=_POLICY)

    @router.get("/docs.css")
    def get_reference_style() -> Response:
        return Response((files(__package__) / "reference.css").read_bytes(), media_type="text/css")

    return router


def _page(document: Json) -> str:
    schemas = document["components"]["schemas"]
    links, sections = [], []
    for tag in (each["name"] for each in document["tags"]):
        links.append(f"<h2>{tag}</h2>")
        sections.append(f"<h2>{tag}</h2>")
        for path, method, operation in operations(document):
            if tag in operation["tags"]:
                links.append(f'<a href="#{operation["operationId"]}">{operation["summary"]}</a>')
                sections.append(_operation(path, method, operation, schemas))
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><title>Hushwave API</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="static/icon.svg"><link rel="stylesheet" href="docs.css">
<nav aria-label="Routes">{"".join(links)}</nav>
<main><h1>Hushwave API <small>{document["info"]["version"]}</small></h1>
{_prose(document["info"]["description"])}
<p><a href="openapi.json">OpenAPI document</a> · <a href="./">Dashboard</a></p>
{"".join(sections)}
<h2>Schemas</h2>{"".join(_schema(name, schemas[name]) for name in sorted(schemas))}
</main></html>"""


def _operation(path: str, method: str, operation: Json, schemas: Json) -> str:
    parameters = [
        _field(each["name"], each["schema"] | each, each.get("required", False), each["in"])
        for each in operation.get("parameters", [])
    ]
    body = _content(operation.get("requestBody", {}), schemas)
    responses = operation["responses"]
    success, *others = responses
    outcomes = [(status, _inline(responses[status]["description"])) for status in others]
    return f"""<section id="{operation["operationId"]}">
<h3><span class="{method.lower()}">{method}</span> <code>{path}</code></h3>
{_prose(operation["description"])}{_table(parameters)}
{body and f"<h4>Body</h4>{body}"}
<h4>Answer: {success}</h4>{_content(responses[success], schemas)}
{_folded("Other answers", _table(outcomes))}</section>"""


def _content(message: Json, schemas: Json) -> str:
    parts = []
    for media_type, content in message.get("content", {}).items():
        schema = content["schema"]
        parts.append(f"<p><code>{media_type}</code>: {_type(schema)}</p>")
        parts.append(_example(schemas.get(_referred(schema), schema)))
    return "".join(parts)


def _schema(name: str, schema: Json) -> str:
    required = schema.get("required", [])
    fields = [_field(key, each, key in required) for key, each in schema["properties"].items()]
    description = _prose(schema.get("description", ""))
    return f'<section id="{name}"><h3>{name}</h3>{description}{_table(fields)}</section>'


def _field(name: str, schema: Json, is_required: bool, place: str = "") -> tuple[str, ...]:
    remarks = ", ".join(filter(None, (place, "required" if is_required else "")))
    return (
        f"<code>{name}</code> <small>{remarks}</small>",
        _type(schema),
        _inline(schema.get("description", "")),
    )


def _type(schema: Json) -> str:
    if name := _referred(schema):
        return f'<a href="#{name}">{name}</a>'
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        words = " or ".join(map(_type, choices))
    elif values := schema.get("enum") or ("const" in schema and [schema["const"]]):
        words = " or ".join(f"<code>{value}</code>" for value in values)
    elif "items" in schema:
        words = f"list of {_type(schema['items'])}"
    else:
        kind = schema.get("format") or schema["type"]
        words = kind if isinstance(kind, str) else " or ".join(kind)
    bounds = ", ".join(
        f"{phrase} {escape(json.dumps(schema[key]).removesuffix('.0'))}"
        for key, phrase in _BOUNDS.items()
        if schema.get(key) is not None
    )
    return f"{words} <small>({bounds})</small>" if bounds else words


def _referred(schema: Json) -> str:
    return str(schema.get("$ref", "")).rpartition("/")[2]


def _example(schema: Json) -> str:
    examples = (
        each if isinstance(each, str) else json.dumps(each, indent=2)
        for each in schema.get("examples", [])
    )
    return _folded("Example", "".join(f"<pre>{escape(each)}</pre>" for each in examples))


def _folded(summary: str, content: str) -> str:
    return content and f"<details><summary>{summary}</summary>{content}</details>"


def _table(rows: Iterable[Sequence[str]]) -> str:
    lines = "".join("<tr><td>" + "<td>".join(row) for row in rows)
    return lines and f"<table>{lines}</table>"


def _prose(text: str) -> str:
    return "".join(f"<p>{_inline(paragraph)}</p>" for paragraph in text.split("\n\n") if paragraph)


def _inline(text: str) -> str:
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text))
