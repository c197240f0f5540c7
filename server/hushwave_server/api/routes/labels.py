"""Setting, listing and removing labels."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from hushwave_server.api.dependencies import CallerDep, ServiceDep, StreamDep, json_body, needs
from hushwave_server.api.http.label_bodies import LabelChanges, parse_label_changes
from hushwave_server.service import labels
from hushwave_server.service.authorize import Access, may_export
from hushwave_shared import queries
from hushwave_shared.labels import Labelled, Labels

router = APIRouter(prefix="/v1/streams/{name}/labels", tags=["Labels"])


class RemoveLabelQuery(queries.Query):
    label: str = Field(description="The label's name.", examples=["feeder"])


class Removed(BaseModel):
    removed: int = Field(description="The number of devices that had the label.")


@router.put("", dependencies=[needs(Access.ADMIN)])
def set_labels(
    changes: Annotated[LabelChanges, json_body(LabelChanges, parse_label_changes)],
    stream: StreamDep,
    service: ServiceDep,
) -> Labelled:
    """Set labels on devices, all of them or none. Other devices and other labels stay as they are.

    A device need not have reported yet. A label holds for all of a device's reports, past ones too.
    """
    return service.store.set_labels(stream, changes.root)


@router.get("", dependencies=[needs(Access.READ)])
def list_labels(stream: StreamDep, service: ServiceDep, caller: CallerDep) -> Labels:
    """Each label's values, and how many devices have each."""
    return labels.list_labels(service.store, stream, may_export(caller))


@router.delete("", dependencies=[needs(Access.ADMIN)])
def remove_label(
    stream: StreamDep, query: Annotated[RemoveLabelQuery, Query()], service: ServiceDep
) -> Removed:
    """Take one label off every device."""
    return Removed(removed=labels.remove_label(service.store, stream, query.label))
