"""All HTTP to a server: its address, the token, the refusal of plain HTTP, and its errors.

A proxy, a firewall or a login page may answer in the server's place, with any status. So a success
counts only if its body is the one expected, and a failure only if it is Hushwave's own problem.
"""

import ipaddress
import os
import re
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Any, Self, TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel, Field, ValidationError

from hushwave_client import errors
from hushwave_shared.errors import InvalidInput
from hushwave_shared.names import check_stream_name

DEFAULT_URL = "http://127.0.0.1:8000"
# Within the default limit of common proxies (nginx takes 1 MiB), and a short upload on a slow link.
USUAL_BODY_BYTES = 10**6
PROBLEM_PREFIX = "urn:hushwave:problem:"

Body = TypeVar("Body", bound=BaseModel)

_SHORT_BODY_BYTES = 2**16
_LONGEST_DETAIL = 1000
_ERRORS: dict[int, type[errors.ServerError]] = {
    **dict.fromkeys((400, 413, 415, 422), errors.Rejected),
    401: errors.Unauthorized,
    403: errors.Forbidden,
    404: errors.NotFound,
    409: errors.Conflict,
}


class _Problem(BaseModel):
    type: str = Field(pattern=f"^{PROBLEM_PREFIX}")
    detail: str
    field: str | None = None
    first_index: int | None = None
    last_index: int | None = None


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
            base_url=self._url,
            verify=verify,
            transport=transport,
            timeout=self._timeout,
        )

    @contextmanager
    def stream(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        """A successful response whose body is still to be read. `options` are those of httpx."""
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        headers |= options.pop("headers", {})
        try:
            with self._http.stream(method, path, headers=headers, **options) as response:
                if not response.is_success:
                    raise _error_of(response, has_token=bool(self.token))
                yield response
        except httpx.RequestError as error:
            cause = _printable(str(error)) or type(error).__name__
            never_connected = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            raise (errors.Unreachable if never_connected else errors.Interrupted)(
                f"no answer from {self.url} ({cause}); check the URL and that the server is running"
            ) from None

    def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        """A successful response, read whole."""
        with self.stream(method, path, **options) as response:
            response.read()
        return response

    def fetch(self, model: type[Body], method: str, path: str, **options: Any) -> Body:
        """The body of a successful response, which must be a `model`."""
        response = self.request(method, path, **options)
        try:
            return model.model_validate_json(response.content)
        except ValidationError:
            raise errors.ServerError(
                response.status_code,
                "the answer is not one that this client knows; check the URL and any proxy, or "
                "upgrade hushwave",
            ) from None

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def stream_path(name: str) -> str:
    return f"/v1/streams/{quote(check_stream_name(name))}"


def foreign_answer(response: httpx.Response) -> errors.ServerError:
    """The error for an answer that did not come from Hushwave."""
    detail = "the answer is not a Hushwave server's; check the URL and any proxy"
    if response.has_redirect_location:
        target = _printable(response.headers["Location"])
        detail = f"the server redirects to {target}; if you trust that address, use it as the URL"
    kind = errors.Busy if _is_busy(response) else errors.ServerError
    return kind(response.status_code, detail, retry_after=_retry_after(response))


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


def _error_of(response: httpx.Response, has_token: bool) -> errors.ServerError:
    try:
        problem = _Problem.model_validate_json(read_short(response))
    except ValidationError:
        return foreign_answer(response)
    status, detail = response.status_code, _printable(problem.detail)
    field = problem.field and _printable(problem.field)
    if status == 401 and not has_token:
        detail = "no token was given; set HUSHWAVE_TOKEN"
    elif field and field not in detail:
        detail = f"{field}: {detail}"
    first, last = problem.first_index, problem.last_index
    allowed = None if first is None or last is None else range(first, last + 1)
    kind = errors.Busy if _is_busy(response) else _ERRORS.get(status, errors.ServerError)
    return kind(status, detail, _printable(problem.type), field, _retry_after(response), allowed)


def _is_busy(response: httpx.Response) -> bool:
    return response.status_code == 429 or response.is_server_error


def _retry_after(response: httpx.Response) -> float | None:
    """The wait that a Retry-After header asks for, in seconds or as a date. None if malformed."""
    retry_after = response.headers.get("Retry-After", "")
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", retry_after):
        return float(retry_after)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(retry_after):
            return max(0.0, mktime_tz(date) - time.time())
    return None


def _printable(text: str) -> str:
    """Shorten a server's text and blank its control characters, for logs and terminals."""
    return "".join(each if each.isprintable() else " " for each in text[:_LONGEST_DETAIL])
