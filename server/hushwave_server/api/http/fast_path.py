"""Posted reports, taken straight from ASGI. Going through FastAPI would double their CPU time."""

from collections.abc import Awaitable, Callable
from functools import lru_cache, partial
from typing import NamedTuple

from starlette.routing import compile_path
from starlette.types import Receive, Scope, Send

from hushwave_server.api.http.bodies import (
    JSON_MEDIA_TYPE,
    BodyBudget,
    RequestBody,
    for_media_type,
    screen_json,
)
from hushwave_server.api.http.problems import problem_response
from hushwave_server.api.http.requests import RawHeaders, bearer_token, parse_query
from hushwave_server.api.http.security import SECURITY_HEADERS
from hushwave_server.service import Service
from hushwave_server.service.authorize import Access
from hushwave_server.service.ingest import ingest
from hushwave_shared import limits
from hushwave_shared.batch import Batch
from hushwave_shared.kernels import Mechanism
from hushwave_shared.queries import Query
from hushwave_shared.wire import (
    BATCH_MEDIA_TYPE,
    STREAM_ID_HEADER,
    decode_batch,
    decode_json_batch,
)

REPORTS_ROUTE_NAME, REPORTS_PATH = "send_reports", "/v1/streams/{name}/reports"
# FastAPI's own pattern for the path, so that no post is left over for it.
match_reports_path = compile_path(REPORTS_PATH)[0].match

_DECODERS: dict[str, Callable[[Mechanism, bytes], Batch]] = {
    JSON_MEDIA_TYPE: lambda mechanism, body: decode_json_batch(
        mechanism, screen_json(body, limits.MAX_JSON_VALUES)
    ),
    BATCH_MEDIA_TYPE: decode_batch,
}
_RAW_STREAM_ID_HEADER = STREAM_ID_HEADER.lower().encode()
# Acknowledgements differ only in their count, and a fleet's posts have few sizes.
_CACHED_ACKNOWLEDGEMENTS = 256


class Reply(NamedTuple):
    status: int
    headers: tuple[tuple[bytes, bytes], ...]
    body: bytes


async def serve_reports(
    service: Service, budget: BodyBudget, name: str, scope: Scope, receive: Receive, send: Send
) -> int:
    """Answer a POST of reports to the stream `name`, and return the status that was sent."""
    headers = dict(scope["headers"])
    with RequestBody(budget, headers, receive) as body:
        reply = await take_reports(service, name, scope["query_string"], headers, body.decoded)
    await send({"type": "http.response.start", "status": reply.status, "headers": [*reply.headers]})
    await send({"type": "http.response.body", "body": reply.body})
    return reply.status


async def take_reports(
    service: Service,
    name: str,
    query_string: bytes,
    headers: RawHeaders,
    decoded_body: Callable[[Callable[[bytes], Batch]], Awaitable[Batch]],
) -> Reply:
    """Check the token, then read and store the batch. Any error becomes the reply."""
    try:
        caller = await service.authenticator.holder_of(bearer_token(headers))
        Access.INGEST.check(caller, name)
        if query_string:
            # The base model has no fields, so this refuses any parameter.
            parse_query(Query, query_string)
        decode = for_media_type(headers, _DECODERS)
        accepted = await ingest(
            service,
            caller,
            name,
            headers.get(_RAW_STREAM_ID_HEADER),
            read_batch=lambda mechanism: decoded_body(partial(decode, mechanism)),
        )
    except Exception as error:
        return refusal(error)
    return _acknowledgement(accepted)


def refusal(error: Exception) -> Reply:
    problem = problem_response(error)
    headers = (*problem.raw_headers, *SECURITY_HEADERS.items())
    return Reply(problem.status_code, headers, bytes(problem.body))


@lru_cache(maxsize=_CACHED_ACKNOWLEDGEMENTS)
def _acknowledgement(accepted: int) -> Reply:
    body = b'{"accepted":%d}' % accepted
    headers = (b"content-type", JSON_MEDIA_TYPE.encode()), (b"content-length", b"%d" % len(body))
    return Reply(202, headers, body)
