"""Who is calling, and what they may do. docs/access.md has the same rules as a table."""

import hmac
from enum import Enum

from hushwave_server.api.bodies import Headers
from hushwave_server.api.lookups import Lookup
from hushwave_server.api.problems import Kind, Refusal
from hushwave_server.storage.catalog.tokens import Holder, Tokens

_ADMIN = Holder(role="admin")


class Access(Enum):
    """What a route asks of its caller, in the words that a refusal uses."""

    ANY = "a token of any role"
    INGEST = "an ingest token"
    READ = "a read token"
    READ_ALL = "a read token for all streams"
    EXPORT = "a read token with the export grant"
    ADMIN = "an admin token"

    def check(self, caller: Holder, stream: str | None, field: str = "Authorization") -> None:
        """Refuse unless `caller` has this access to the stream so named, if the route names one."""
        if caller.role == "admin":
            return
        if stream is not None and caller.stream not in (None, stream):
            raise Refusal(Kind.FORBIDDEN, "the token is for another stream", field)
        if not self._is_granted_to(caller):
            raise Refusal(Kind.FORBIDDEN, f"this needs {self.value}", field)

    def _is_granted_to(self, caller: Holder) -> bool:
        if caller.role == "ingest":
            return self in (Access.INGEST, Access.ANY)
        return (
            self in (Access.READ, Access.ANY)
            or (self is Access.READ_ALL and caller.stream is None)
            or (self is Access.EXPORT and caller.export)
        )


class Gate:
    """Recognizes bearer tokens."""

    def __init__(self, tokens: Tokens, admin_token: str) -> None:
        self._tokens = tokens
        self._admin_token = admin_token.encode()
        self._holders = Lookup(self._find)

    async def caller(self, headers: Headers) -> Holder:
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        token = token.strip()
        if scheme.lower() != b"bearer" or not token:
            raise Refusal(Kind.UNAUTHORIZED, "send a token, as 'Bearer TOKEN'", "Authorization")
        if hmac.compare_digest(token, self._admin_token):
            return _ADMIN
        return await self._holders.recent(token)

    def forget(self) -> None:
        """Make revocations hold at once in this process. Others notice within seconds."""
        self._holders.forget()

    def _find(self, tokens: list[bytes]) -> dict[bytes, Holder | Exception]:
        found = self._tokens.holders(tokens)
        return {token: found.get(token) or unknown_token() for token in tokens}


def unknown_token() -> Refusal:
    return Refusal(
        Kind.UNAUTHORIZED,
        "the token is unknown, revoked, or for a deleted stream; ask an admin for a new one",
        "Authorization",
    )
