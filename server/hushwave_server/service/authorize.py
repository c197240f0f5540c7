"""Who is calling, and what they may do. docs/access.md has the same rules as a table."""

import hmac
from enum import Enum

from hushwave_server.service.errors import AccessDenied, InvalidToken
from hushwave_server.service.lookups import Lookup
from hushwave_server.storage import StoredStream
from hushwave_server.storage.catalog.tokens import Holder, Tokens
from hushwave_shared.queries import Query

# The field that an error names when the caller's token is at fault.
TOKEN_FIELD = "Authorization"

_ADMIN = Holder(role="admin")


class Access(Enum):
    """The token that an operation needs. Each value completes the message "this needs ..."."""

    ANY = "a token of any role"
    INGEST = "an ingest token"
    READ = "a read token"
    READ_ALL = "a read token for all streams"
    EXPORT = "a read token with the export grant"
    ADMIN = "an admin token"

    def check(self, caller: Holder, stream_name: str | None, field: str = TOKEN_FIELD) -> None:
        """Raise AccessDenied unless `caller` has this access, to the stream if one is named."""
        if caller.role == "admin":
            return
        if stream_name is not None and caller.stream not in (None, stream_name):
            raise AccessDenied("the token is for another stream", field)
        if not self._is_granted_to(caller):
            raise AccessDenied(f"this needs {self.value}", field)

    def check_query(self, caller: Holder, stream_name: str | None, query: Query) -> None:
        """Raise AccessDenied if `query` picks out one device and `caller` may not export."""
        for field in ("device", "other_device"):
            if self is Access.READ and getattr(query, field, None) is not None:
                Access.EXPORT.check(caller, stream_name, field)

    def _is_granted_to(self, caller: Holder) -> bool:
        if caller.role == "ingest":
            return self in (Access.INGEST, Access.ANY)
        return (
            self in (Access.READ, Access.ANY)
            or (self is Access.READ_ALL and caller.stream is None)
            or (self is Access.EXPORT and caller.export)
        )


class Authenticator:
    """Finds the holder of a token: the admin token of the settings, or an issued one."""

    def __init__(self, tokens: Tokens, admin_token: str) -> None:
        self._tokens = tokens
        self._admin_token = admin_token.encode()
        self._holders = Lookup(self._find_holders)

    async def holder_of(self, token: bytes) -> Holder:
        """What `token` may do. Raises InvalidToken if it is not in force."""
        if hmac.compare_digest(token, self._admin_token):
            return _ADMIN
        return await self._holders.recent(token)

    def forget(self) -> None:
        """Make revocations hold at once in this process. Others notice within seconds."""
        self._holders.forget()

    def _find_holders(self, tokens: list[bytes]) -> dict[bytes, Holder | Exception]:
        found = self._tokens.holders(tokens)
        return {token: found.get(token) or _not_in_force() for token in tokens}


def may_export(caller: Holder) -> bool:
    """Whether the caller may see single devices of the streams that its token covers."""
    return caller.role == "admin" or caller.export


def check_token_stream(caller: Holder, stream: StoredStream) -> None:
    """Raise InvalidToken if the caller's token was issued for an earlier stream of this name.

    Deleting a stream deletes its tokens, but another process may still remember one.
    """
    if caller.stream_id not in (None, stream.id):
        raise _not_in_force()


def _not_in_force() -> InvalidToken:
    return InvalidToken(
        "the token is unknown, revoked, or for a deleted stream; ask an admin for a new one",
        TOKEN_FIELD,
    )
