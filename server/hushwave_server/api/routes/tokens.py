"""Issuing, listing and revoking tokens."""

from typing import Annotated

from fastapi import APIRouter, Path, Query
from pydantic import Field

from hushwave_server.api.dependencies import CallerDep, ServiceDep, StreamDep, json_body, needs
from hushwave_server.service import erase
from hushwave_server.service.authorize import Access
from hushwave_server.storage.catalog.tokens import TOKEN_ID
from hushwave_shared import limits, queries
from hushwave_shared.access import (
    DeviceName,
    DeviceTokenRequest,
    DeviceTokens,
    Grant,
    IssuedToken,
    StreamName,
    TokenPage,
)

router = APIRouter(prefix="/v1", tags=["Tokens"])


class TokenQuery(queries.Query):
    stream: StreamName | None = Field(default=None, description="Only this stream's tokens.")
    device: DeviceName | None = Field(default=None, description="Only this device's tokens.")
    after: str | None = Field(
        default=None, pattern=f"^{TOKEN_ID}$", description="The `next` of the page before."
    )
    limit: int = Field(
        default=1000, ge=1, le=limits.MAX_BULK_TOKENS, description="The most on a page."
    )


@router.post("/tokens", status_code=201, dependencies=[needs(Access.ADMIN)])
def create_token(grant: Annotated[Grant, json_body(Grant)], service: ServiceDep) -> IssuedToken:
    """Issue a token. It is shown this once."""
    stream = None if grant.stream is None else service.store.stream(grant.stream)
    return service.tokens.issue(grant, stream)


@router.post("/streams/{name}/device-tokens", status_code=201, dependencies=[needs(Access.ADMIN)])
def create_device_tokens(
    body: Annotated[DeviceTokenRequest, json_body(DeviceTokenRequest)],
    stream: StreamDep,
    service: ServiceDep,
) -> DeviceTokens:
    """Issue each device a token that can write only as that device. They are shown this once."""
    return service.tokens.issue_to_devices(stream, body.devices)


@router.get("/tokens", dependencies=[needs(Access.ADMIN)])
def list_tokens(query: Annotated[TokenQuery, Query()], service: ServiceDep) -> TokenPage:
    """The tokens in force, oldest first, without their secrets."""
    stream = None if query.stream is None else service.store.stream(query.stream)
    return service.tokens.page(stream, query.device, query.after, query.limit)


@router.delete("/tokens/{id}", status_code=204, dependencies=[needs(Access.ADMIN)])
def revoke_token(
    id: Annotated[str, Path(description="The token's `id`.")], service: ServiceDep
) -> None:
    """Revoke a token. Every replica refuses it within two seconds."""
    erase.revoke_token(service, id)


@router.get("/access", dependencies=[needs(Access.ANY)])
async def get_access(caller: CallerDep) -> Grant:
    """What the calling token may do."""
    return Grant(role=caller.role, stream=caller.stream, device=caller.device, export=caller.export)
