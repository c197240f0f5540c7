"""Posted reports, taken straight from ASGI. Going through FastAPI would double their CPU time."""

import re
from collections.abc import Callable
from functools import partial

from starlette.types import Receive, Scope, Send

from hushwave_server.api.http.bodies import (
    JSON_MEDIA_TYPE,
    BodyBudget,
    RequestBody,
    for_media_type,
    screen_json,
)
from hushwave_server.api.http.problems import problem_response
from hushwave_server.api.http.requests import bearer_token, parse_query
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

# Its one group is the stream's name.
REPORTS_PATH = re.compile(r"/v1/streams/([^/]+)/reports")

_DECODERS: dict[str, Callable[[Mechanism, bytes], Batch]] = {
    JSON_MEDIA_TYPE: lambda mechanism, body: decode_json_batch(
        mechanism, screen_json(body, limits.MAX_JSON_VALUES)
    ),
    BATCH_MEDIA_TYPE: decode_batch,
}
_RAW_STREAM_ID_HEADER = STREAM_ID_HEADER.lower().encode()
_JSON_CONTENT_TYPE = (b"content-type", JSON_MEDIA_TYPE.encode())


async def serve_reports(
    service: Service, budget: BodyBudget, name: str, scope: Scope, receive: Receive, send: Send
) -> int:
    """Answer a POST of reports to the stream `name`, and return the status that was sent."""
    try:
        body = await accept_reports(service, budget, name, scope, receive)
    except Exception as error:
        problem = problem_response(error)
        problem.raw_headers.extend(SECURITY_HEADERS.items())
        await problem(scope, receive, send)
        return problem.status_code
    headers = [_JSON_CONTENT_TYPE, (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": 202, "headers": headers})
    await send({"type": "http.response.body", "body": body})
    return 202


async def accept_reports(
    service: Service, budget: BodyBudget, name: str, scope: Scope, receive: Receive
) -> bytes:
    """Check the token, then read and store the batch. Returns the acknowledgement's body."""
    headers = dict(scope["headers"])
    caller = await service.authenticator.holder_of(bearer_token(headers))
    Access.INGEST.check(caller, name)
    if scope["query_string"]:
        # The base model has no fields, so this refuses any parameter.
        parse_query(Query, scope["query_string"])
    decode = for_media_type(headers, _DECODERS)
    stream_id = headers.get(_RAW_STREAM_ID_HEADER)
    with RequestBody(budget, headers, receive) as body:
        accepted = await ingest(
            service,
            caller,
            name,
            stream_id,
            read_batch=lambda mechanism: body.decoded(partial(decode, mechanism)),
        )
    return b'{"accepted":%d}' % accepted
