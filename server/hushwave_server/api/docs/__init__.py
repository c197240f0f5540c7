"""/openapi.json, and Swagger UI at /docs. Every file comes from this server, so it works offline.

Swagger UI's script and style are those in the fastapi-swagger package. Its page, and FastAPI's,
start it with an inline script, which our content security policy forbids: hence `start.js`.
"""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files

from fastapi import APIRouter, HTTPException, Response
from starlette.responses import HTMLResponse, JSONResponse
from starlette.routing import BaseRoute

from hushwave_server.api.openapi import Json, build_document

_OWN_FILES = files(__package__)
_SWAGGER_FILES = files("fastapi_swagger.resources")
# By name: where the file is, and its media type.
_ASSETS = {
    "start.js": (_OWN_FILES, "text/javascript"),
    "swagger-ui-bundle.js": (_SWAGGER_FILES, "text/javascript"),
    "swagger-ui.css": (_SWAGGER_FILES, "text/css"),
}
# People type tokens into this page, so it may talk to no other host. Its icons are data: URLs.
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


def docs_router(routes: Sequence[BaseRoute]) -> APIRouter:
    """Routes that serve the OpenAPI document of `routes`, and Swagger UI on it."""
    router = APIRouter(include_in_schema=False)

    @cache
    def document() -> Json:
        return build_document(routes)

    @router.get("/openapi.json")
    def get_openapi_document() -> Response:
        return JSONResponse(document())

    @router.get("/docs")
    def get_reference() -> Response:
        page = (_OWN_FILES / "index.html").read_bytes()
        return HTMLResponse(page, headers={"Content-Security-Policy": _CONTENT_SECURITY_POLICY})

    @router.get("/docs/{name}")
    def get_reference_asset(name: str) -> Response:
        if name not in _ASSETS:
            raise HTTPException(404)
        return Response(_read_asset(name), media_type=_ASSETS[name][1])

    return router


@cache
def _read_asset(name: str) -> bytes:
    directory, _ = _ASSETS[name]
    return (directory / name).read_bytes()
