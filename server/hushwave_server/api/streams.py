"""Making, describing and deleting streams, and erasing their reports."""

from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Path, Query
from pydantic import BaseModel, Field

from hushwave_server.api.access import Access
from hushwave_server.api.routing import (
    GuardedRoute,
    TheCaller,
    TheService,
    TheStream,
    needs,
)
from hushwave_shared import queries
from hushwave_shared.errors import InvalidInput
from hushwave_shared.names import check_device_name
from hushwave_shared.stream import Stream, StreamInfo

router = APIRouter(prefix="/v1/streams", route_class=GuardedRoute)


class StreamList(BaseModel):
    streams: list[StreamInfo]


class Erased(BaseModel):
    erased: int = Field(description="The number of reports erased.")


class EraseQuery(queries.Query):
    before: str = Field(description="An index or an ISO 8601 time, excluded.", examples=["48"])


@router.post("", status_code=201, tags=["Streams"], openapi_extra=needs(Access.ADMIN))
def create_stream(stream: Stream, service: TheService) -> StreamInfo:
    """Make a stream. Its parameters are public and never change."""
    return service.store.create_stream(stream)


@router.get("", tags=["Streams"], openapi_extra=needs(Access.READ))
def list_streams(service: TheService, caller: TheCaller) -> StreamList:
    """The streams that the token covers."""
    streams = service.store.list_streams()
    return StreamList(streams=[each for each in streams if caller.stream_id in (None, each.id)])


@router.get("/{name}", tags=["Streams"], openapi_extra=needs(Access.ANY))
def get_stream(stream: TheStream, service: TheService, caller: TheCaller) -> StreamInfo:
    """A stream's parameters and counts. An ingest token sees the parameters only."""
    if caller.role == "ingest":
        return StreamInfo(**dict(stream.parameters), id=stream.id)
    return service.store.describe(stream)


@router.delete("/{name}", status_code=204, tags=["Streams"], openapi_extra=needs(Access.ADMIN))
def delete_stream(stream: TheStream, service: TheService) -> None:
    """Delete a stream, its reports and its tokens, for good."""
    service.store.delete_stream(stream.parameters.name)
    service.streams.forget()
    service.gate.forget()


@router.delete("/{name}/reports", tags=["Reports"], openapi_extra=needs(Access.ADMIN))
def erase_reports(
    stream: TheStream, query: Annotated[EraseQuery, Query()], service: TheService
) -> Erased:
    """Erase the reports of all slots that start before a time. Late ones are then dropped.

    So the time cannot lie both past the last report and in the future.
    """
    index = max(queries.index_from(stream.parameters, query.before, "before"), 0)
    _check_in_the_past(service.store.describe(stream), index)
    return Erased(erased=service.store.erase_before(stream, index))


@router.delete("/{name}/devices/{device}", tags=["Reports"], openapi_extra=needs(Access.ADMIN))
def erase_device(
    stream: TheStream,
    device: Annotated[str, Path(description="The device's name.", examples=["meter-17"])],
    service: TheService,
) -> Erased:
    """Erase a device's reports and tokens. Reports that come later under its name are dropped."""
    erased = service.store.erase_device(stream, check_device_name(device))
    service.gate.forget()
    return Erased(erased=erased)


def _check_in_the_past(stream: StreamInfo, before: int) -> None:
    """A date typed as 20240101 reads as an index, and would silence the stream for centuries."""
    latest = 0 if stream.last_index is None else stream.last_index + 1
    if stream.interval_seconds is not None:
        latest = max(latest, queries.index_from(stream, datetime.now(UTC), "before"))
    if before > latest:
        raise InvalidInput(
            "before",
            "lies beyond the reports so far, so those still to come would be dropped too. Give an "
            f"index of at most {latest} or, on a timed stream, a past time written as 2024-01-31",
        )
