"""Taking in reports: the hot path. `Front` calls it without going through FastAPI."""

from collections.abc import Callable
from functools import partial

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field
from starlette.types import Receive, Scope

from hushwave_server.api.access import Access
from hushwave_server.api.bodies import JSON_MEDIA_TYPE, Body, affordable_json, for_media_type
from hushwave_server.api.problems import Kind, Refusal
from hushwave_server.api.routing import StreamName, needs, parse_query
from hushwave_server.api.service import Service
from hushwave_server.storage import StoredStream
from hushwave_shared.batch import Batch
from hushwave_shared.kernels import Mechanism
from hushwave_shared.queries import Query
from hushwave_shared.wire import (
    BATCH_MEDIA_TYPE,
    STREAM_ID_HEADER,
    decode_batch,
    decode_json_batch,
)

router = APIRouter(tags=["Reports"])

_DECODERS: dict[str, Callable[[Mechanism, bytes], Batch]] = {
    JSON_MEDIA_TYPE: lambda mechanism, body: decode_json_batch(mechanism, affordable_json(body)),
    BATCH_MEDIA_TYPE: decode_batch,
}
_STREAM_ID = STREAM_ID_HEADER.lower().encode()


class Accepted(BaseModel):
    accepted: int = Field(description="The reports in the batch, repeats included.")


@router.post(
    "/v1/streams/{name}/reports",
    status_code=202,
    response_model=Accepted,
    openapi_extra=needs(Access.INGEST),
)
async def send_reports(name: StreamName, request: Request) -> Response:
    """Store a batch, all of it or none. The answer comes after a durable commit.

    The first report for a device and an index stands, so sending a batch again is safe.
    """
    acknowledgement = await accept(request.state.service, name, request.scope, request.receive)
    return Response(acknowledgement, 202, media_type=JSON_MEDIA_TYPE)


async def accept(service: Service, name: str, scope: Scope, receive: Receive) -> bytes:
    """Check and store the request's batch, and return the body of its acknowledgement."""
    headers = dict(scope["headers"])
    caller = await service.gate.caller(headers)
    Access.INGEST.check(caller, name)
    if scope["query_string"]:
        parse_query(Query, scope["query_string"])
    decode = for_media_type(headers, _DECODERS)

    async def append(stream: StoredStream) -> int:
        if _STREAM_ID in headers and headers[_STREAM_ID] != stream.id.encode():
            raise Refusal(
                Kind.STREAM_CHANGED,
                "these reports were made for an earlier stream of this name; do not send them",
                STREAM_ID_HEADER,
            )
        batch = await body.decoded(partial(decode, stream.parameters.mechanism))
        if caller.device is not None and batch.reports:
            _check_device(batch, caller.device)
        await service.store.append(stream, batch)
        return batch.reports

    with Body(service.bodies, headers, receive) as body:
        accepted = await service.on_stream(name, caller, append)
    service.metrics.accepted.inc(accepted)
    return b'{"accepted":%d}' % accepted


def _check_device(batch: Batch, device: str) -> None:
    if set(batch.names.split(b"\n")) != {device.encode()}:
        raise Refusal(Kind.FORBIDDEN, "the token may write only as its own device", "device")
