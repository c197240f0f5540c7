"""Tokens, as the API describes them."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from hushwave_shared import limits
from hushwave_shared.errors import InvalidInput
from hushwave_shared.names import check_device_name, check_stream_name

StreamName = Annotated[str, AfterValidator(check_stream_name)]
DeviceName = Annotated[str, AfterValidator(check_device_name)]


class Grant(BaseModel):
    """What a token may do."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    role: Literal["admin", "read", "ingest"] = Field(
        description="admin may do everything, read gets answers, and ingest sends reports."
    )
    stream: StreamName | None = Field(
        default=None, description="Required for ingest. For read, leave it out to grant all."
    )
    device: DeviceName | None = Field(
        default=None, description="For ingest: the only device that the token may write as."
    )
    export: bool = Field(
        default=False, strict=True, description="For read: also export, and pick out one device."
    )
    label: str | None = Field(
        default=None,
        max_length=limits.MAX_LABEL_LENGTH,
        pattern=r"^[^\x00-\x1f\x7f-\x9f]*$",
        description="A note on who holds it.",
    )

    @model_validator(mode="after")
    def _check_role(self) -> Self:
        if self.role == "ingest" and self.stream is None:
            raise InvalidInput("stream", "is required for an ingest token")
        if self.role == "admin" and self.stream is not None:
            raise InvalidInput("stream", "an admin token covers every stream; leave it out")
        if self.role != "ingest" and self.device is not None:
            raise InvalidInput("device", "applies to ingest tokens only")
        if self.role != "read" and self.export:
            raise InvalidInput("export", "applies to read tokens only")
        return self


class GrantInfo(Grant):
    """A grant as a server describes it."""

    # Ignore unknown fields, since a newer server may send more.
    model_config = ConfigDict(extra="ignore", frozen=True)


class TokenInfo(GrantInfo):
    """A token in force, without its secret."""

    id: str = Field(description="Names the token when it is listed or revoked. It is no secret.")
    created: datetime = Field(description="When it was issued.")


class IssuedToken(TokenInfo):
    """A new token, with its secret."""

    token: str = Field(repr=False, description="Shown this once; the server keeps only its hash.")


class TokenPage(BaseModel):
    """One page of the list of tokens."""

    tokens: list[TokenInfo] = Field(description="The oldest first.")
    next: str | None = Field(description="Pass it as `after` for the next page; null on the last.")


class DeviceTokenRequest(BaseModel):
    """The devices to issue a token each for."""

    model_config = ConfigDict(extra="forbid")

    devices: list[DeviceName] = Field(
        max_length=limits.MAX_BULK_TOKENS, fail_fast=True, description="The devices' names."
    )


class DeviceTokens(BaseModel):
    """The tokens issued, as three lists in the order of the devices asked for."""

    device: list[str] = Field(description="Each device's name.")
    id: list[str] = Field(description="Each token's id, by which it is revoked.")
    token: list[str] = Field(repr=False, description="Each secret, shown this once.")
