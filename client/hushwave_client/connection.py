"""All HTTP to a server: its address, the token, the refusal of plain HTTP, and its errors."""

import ipaddress
import json
import os
import re
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Any, Self
from urllib.parse import quote

import httpx

from hushwave_client import errors
from hushwave_shared.errors import InvalidInput
from hushwave_shared.names import check_stream_name

DEFAULT_URL = "http://127.0.0.1:8000"

_SHORT_BODY_BYTES = 2**16
_LONGEST_DETAIL = 1000
_ERRORS: dict[int, type[errors.ServerError]] = {
    **dict.fromkeys((400, 413, 415, 422), errors.Rejected),
    **dict.fromkeys((429, *range(500, 600)), errors.Busy),
    401: errors.Unauthorized,
    403: errors.Forbidden,
    404: errors.NotFound,
    409: errors.Conflict,
}


class Connection:
    """Requests to one server. It follows no redirect, and nothing is sent until the first request.

    `url` and `token` default to HUSHWAVE_URL and HUSHWAVE_TOKEN. Plain HTTP to anything but
    loopback needs `allow_http`. For a private certificate authority, set SSL_CERT_FILE.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        allow_http: bool = False,
        timeout: float | None = 60.0,
    ) -> None:
        self._url = _parse_url(url or os.environ.get("HUSHWAVE_URL") or DEFAULT_URL)
        self.url = str(self._url).rstrip("/")
        self._is_local = _is_loopback(self._url.host)
        if self._url.scheme == "http" and not self._is_local and not allow_http:
            raise errors.InsecureConnection(
                f"{self.url} is plain HTTP to another machine, which shows the token and the "
                "reports to the network; use https, or opt in with allow_http=True (--allow-http)"
            )
        self.set_token(token or os.environ.get("HUSHWAVE_TOKEN", ""))
        self._timeout = timeout
        self.reconnect()

    @property
    def address(self) -> str:
        """Host, port and path, in one form for all spellings of the URL: "localhost:8000"."""
        host = "localhost" if self._is_local else self._url.host.rstrip(".")
        return f"{host}:{self._url.port or ''}{self._url.path.rstrip('/')}"

    def set_token(self, token: str) -> None:
        # httpx would quote a malformed header, and so the token, in its error.
        if not re.fullmatch(r"[ -~]*", token.strip()):
            raise InvalidInput("token", "must be one line of ASCII text")
        self.token = token.strip()

    def reconnect(self) -> None:
        """Make a new HTTP client. The old sockets stay open: after a fork the parent uses them."""
        # Loading the certificate authorities is slow, so plain HTTP gets a context without any.
        verify = self._url.scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        # Naming a transport turns off the environment's proxies: loopback must stay on the machine.
        transport = httpx.HTTPTransport(verify=verify) if self._is_local else None
        self._http = httpx.Client(
            base_url=self._url, verify=verify, transport=transport, timeout=self._timeout
        )

    @contextmanager
    def stream(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        """A successful response whose body is still to be read. `options` are those of httpx."""
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        headers |= options.pop("headers", {})
        try:
            with self._http.stream(method, path, headers=headers, **options) as response:
                if response.status_code == 401 and not self.token:
                    raise errors.Unauthorized(401, "no token was given; set HUSHWAVE_TOKEN")
                if not response.is_success:
                    raise _error_of(response)
                yield response
        except httpx.RequestError as error:
            cause = _printable(str(error)) or type(error).__name__
            raise errors.Unreachable(
                f"no answer from {self.url} ({cause}); check the URL and that the server is running"
            ) from None

    def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        """A successful response, read whole."""
        with self.stream(method, path, **options) as response:
            response.read()
        return response

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def stream_path(name: str) -> str:
    return f"/v1/streams/{quote(check_stream_name(name))}"


def read_short(response: httpx.Response) -> bytes:
    """Read a body that ought to be short, and stop soon after 64 KB whatever the server sends."""
    body = b""
    for chunk in response.iter_bytes():
        body += chunk
        if len(body) > _SHORT_BODY_BYTES:
            break
    return body


def _parse_url(text: str) -> httpx.URL:
    with suppress(httpx.InvalidURL, UnicodeError):
        url = httpx.URL(text.strip())
        is_plain = url.host and not (url.userinfo or url.query or url.fragment)
        if url.scheme in ("http", "https") and is_plain and 0 <= (url.port or 0) < 2**16:
            return url
    raise InvalidInput(
        "url", "must look like https://host or http://127.0.0.1:8000, with no password or query"
    )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _error_of(response: httpx.Response) -> errors.ServerError:
    problem: dict[str, str] = {}
    with suppress(ValueError, AttributeError, RecursionError):
        members = json.loads(read_short(response)).items()
        problem = {key: _printable(value) for key, value in members if isinstance(value, str)}
    detail = problem.get("detail") or "the answer is not a Hushwave server's; check the URL"
    if response.has_redirect_location:
        target = _printable(response.headers["Location"])
        detail = f"the server redirects to {target}; if you trust that address, use it as the URL"
    field = problem.get("field")
    if field and field not in detail:
        detail = f"{field}: {detail}"
    return _ERRORS.get(response.status_code, errors.ServerError)(
        response.status_code,
        detail,
        problem.get("type"),
        field,
        _seconds_until(response.headers.get("Retry-After", "")),
    )


def _seconds_until(retry_after: str) -> float | None:
    """The wait that a Retry-After header asks for, in seconds or as a date. None if malformed."""
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", retry_after):
        return float(retry_after)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(retry_after):
            return max(0.0, mktime_tz(date) - time.time())
    return None


def _printable(text: str) -> str:
    """Shorten a server's text and blank its control characters, for logs and terminals."""
    return "".join(each if each.isprintable() else " " for each in text[:_LONGEST_DETAIL])
