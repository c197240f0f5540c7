"""Serves the page, its modules and Plotly's script, each compressed once."""

import gzip
from functools import cache
from importlib.resources import files
from pathlib import PurePosixPath
from typing import NamedTuple

from fastapi import APIRouter, HTTPException, Request, Response
from xxhash import xxh3_64_hexdigest

_FILES = {file.name: file for file in (files(__package__) / "static").iterdir()} | {
    "plotly.min.js": files("plotly") / "package_data" / "plotly.min.js"
}
# Not `mimetypes`: some systems call JavaScript plain text, and browsers then refuse the modules.
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    # Plotly styles its charts inline.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; connect-src 'self'; "
        "style-src 'self' 'unsafe-inline'; img-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    # Browsers must check their copy each time, so an upgrade never mixes old and new modules.
    "Cache-Control": "no-cache",
    "Referrer-Policy": "no-referrer",
    "Vary": "Accept-Encoding",
    "X-Content-Type-Options": "nosniff",
}

router = APIRouter(include_in_schema=False)


class _Asset(NamedTuple):
    plain: bytes
    compressed: bytes
    etag: str


@cache
def _load(name: str) -> _Asset:
    plain = _FILES[name].read_bytes()
    return _Asset(plain, gzip.compress(plain, compresslevel=6), f'W/"{xxh3_64_hexdigest(plain)}"')


@router.api_route("/", methods=["GET", "HEAD"])
def page(request: Request) -> Response:
    return static_file(request, "index.html")


@router.api_route("/static/{name}", methods=["GET", "HEAD"])
def static_file(request: Request, name: str) -> Response:
    if name not in _FILES:
        raise HTTPException(404)
    asset = _load(name)
    headers = _HEADERS | {"ETag": asset.etag}
    if asset.etag in request.headers.get("If-None-Match", ""):
        return Response(status_code=304, headers=headers)
    media_type = _MEDIA_TYPES[PurePosixPath(name).suffix]
    if "gzip" in request.headers.get("Accept-Encoding", ""):
        headers["Content-Encoding"] = "gzip"
        return Response(asset.compressed, headers=headers, media_type=media_type)
    return Response(asset.plain, headers=headers, media_type=media_type)
