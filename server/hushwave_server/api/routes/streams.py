"""Making, describing and deleting streams, and erasing their reports."""

from typing import Annotated

from fastapi import APIRouter, Path, Query
from pydantic import BaseModel, Field

from hushwave_server.api.dependencies import CallerDep, ServiceDep, StreamDep, json_body, needs
from hushwave_server.service import erase
from hushwave_server.service.authorize import Access
from hushwave_shared import queries
from hushwave_shared.stream import Stream, StreamInfo

router = APIRouter(prefix="/v1/streams")


class StreamList(BaseModel):
    streams: list[StreamInfo] = Field(description="In order of their names.")


class Erased(BaseModel):
    erased: int = Field(description="The number of reports erased.")


class EraseQuery(queries.Query):
    before: str = Field(description="An index or an ISO 8601 time, excluded.", examples=["48"])


@router.post("", status_code=201, tags=["Streams"], dependencies=[needs(Access.ADMIN)])
def create_stream(stream: Annotated[Stream, json_body(Stream)], service: ServiceDep) -> StreamInfo:
    """Make a stream. Its parameters are public and never change."""
    stream.check_new()
    return service.store.create_stream(stream)


@router.get("", tags=["Streams"], dependencies=[needs(Access.READ)])
def list_streams(service: ServiceDep, caller: CallerDep) -> StreamList:
    """The streams that the token covers."""
    streams = service.store.list_streams()
    return StreamList(streams=[each for each in streams if caller.stream_id in (None, each.id)])


@router.get("/{name}", tags=["Streams"], dependencies=[needs(Access.ANY)])
def get_stream(stream: StreamDep, service: ServiceDep, caller: CallerDep) -> StreamInfo:
    """A stream's parameters and counts. An ingest token sees the parameters only."""
    if caller.role == "ingest":
        return StreamInfo(**dict(stream.parameters), id=stream.id)
    return service.store.describe(stream)


@router.delete("/{name}", status_code=204, tags=["Streams"], dependencies=[needs(Access.ADMIN)])
def delete_stream(stream: StreamDep, service: ServiceDep) -> None:
    """Delete a stream with its reports, labels and tokens, for good."""
    erase.delete_stream(service, stream)


@router.delete("/{name}/reports", tags=["Reports"], dependencies=[needs(Access.ADMIN)])
def erase_reports(
    stream: StreamDep, query: Annotated[EraseQuery, Query()], service: ServiceDep
) -> Erased:
    """Erase the reports of all slots, or whole epochs, that start before a time.

    Reports that come later for those slots are dropped. A time in the future is therefore
    refused, as is an index beyond the reports of a stream with no clock.
    """
    return Erased(erased=erase.erase_before(service, stream, query.before))


@router.delete("/{name}/devices/{device}", tags=["Reports"], dependencies=[needs(Access.ADMIN)])
def erase_device(
    stream: StreamDep,
    device: Annotated[str, Path(description="The device's name.", examples=["meter-17"])],
    service: ServiceDep,
) -> Erased:
    """Erase a device's reports, labels and tokens. What comes later under its name is dropped."""
    return Erased(erased=erase.erase_device(service, stream, device))
