"""Tokens. Only a hash of each is stored: enough to recognize it, but not to use it."""

import hashlib
import hmac
import re
import secrets
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from sqlalchemy import bindparam, delete, insert, select

from hushwave_server.storage.catalog.streams import StoredStream, read_progress
from hushwave_server.storage.db.database import Database
from hushwave_server.storage.db.schema import streams, tokens
from hushwave_server.storage.db.statements import in_chunks
from hushwave_shared.access import DeviceTokens, Grant, IssuedToken, TokenInfo, TokenPage

TOKEN_ID = "[0-9a-f]{24}"

_TOKEN = re.compile(f"hw_({TOKEN_ID})_[0-9a-f]{{32}}".encode())
_GRANTS = (
    select(tokens.c.id, tokens.c.role, streams.c.name.label("stream"))
    .add_columns(tokens.c.device, tokens.c.export)
    .outerjoin_from(tokens, streams, tokens.c.stream == streams.c.key)
    # A token issued just as its stream was deleted must not pass for one that covers all streams.
    .where(tokens.c.stream.is_(None) | streams.c.key.is_not(None))
)
_HOLDERS = _GRANTS.add_columns(streams.c.id, tokens.c.created, tokens.c.digest).where(
    tokens.c.id.in_(bindparam("ids", expanding=True))
)


class Holder(NamedTuple):
    """What a token allows: a `Grant`, with the id of its stream, since a name can be reused."""

    role: Literal["admin", "read", "ingest"]
    stream: str | None = None
    device: str | None = None
    export: bool = False
    stream_id: str | None = None
    issued: int = 0  # Unix time


class Tokens:
    def __init__(self, database: Database) -> None:
        self._database = database

    def issue(self, grant: Grant, stream: StoredStream | None) -> IssuedToken:
        created = int(time.time())
        issued = self._insert(grant, stream, [grant.device], created)
        ((id, token),) = issued.items()
        return IssuedToken(
            **dict(grant), id=id, token=token, created=datetime.fromtimestamp(created, UTC)
        )

    def issue_to_devices(self, stream: StoredStream, devices: list[str]) -> DeviceTokens:
        grant = Grant(role="ingest", stream=stream.parameters.name)
        issued = self._insert(grant, stream, devices, int(time.time())) if devices else {}
        return DeviceTokens(device=devices, id=list(issued), token=list(issued.values()))

    def holders(self, presented: list[bytes]) -> dict[bytes, Holder]:
        """What each presented token allows. Malformed, unknown and revoked ones are left out."""
        id_of = {each: match[1].decode() for each in presented if (match := _TOKEN.fullmatch(each))}
        known: dict[str, tuple[bytes, Holder]] = {}
        for ids in in_chunks(list(id_of.values())):
            with self._database.read() as connection:
                rows = connection.execute(_HOLDERS, {"ids": ids})
                known |= {id: (digest, Holder(*grant)) for id, *grant, digest in rows.all()}
        return {
            token: known[id][1]
            for token, id in id_of.items()
            if id in known and hmac.compare_digest(known[id][0], _digest(token))
        }

    def page(
        self, stream: StoredStream | None, device: str | None, after: str | None, limit: int
    ) -> TokenPage:
        """Up to `limit` tokens, oldest first, from the one that follows the id `after`."""
        query = _GRANTS.add_columns(tokens.c.label, tokens.c.created)
        query = query.where(tokens.c.id > (after or ""))
        if stream is not None:
            query = query.where(tokens.c.stream == stream.key, streams.c.id == stream.id)
        if device is not None:
            query = query.where(tokens.c.device == device)
        with self._database.read() as connection:
            rows = connection.execute(query.order_by(tokens.c.id).limit(limit + 1)).mappings().all()
        listed = [TokenInfo.model_validate(dict(row)) for row in rows[:limit]]
        return TokenPage(tokens=listed, next=listed[-1].id if len(rows) > limit else None)

    def revoke(self, id: str) -> bool:
        """Delete the token with this id. Return whether there was one."""
        if not re.fullmatch(TOKEN_ID, id):
            return False
        with self._database.write() as connection:
            return connection.execute(delete(tokens).where(tokens.c.id == id)).rowcount > 0

    def _insert(
        self, grant: Grant, stream: StoredStream | None, devices: Sequence[str | None], created: int
    ) -> dict[str, str]:
        """Make a token for each device, and return them by id."""
        # Ids rise with time, so a listing is oldest first and new rows go to the index's end.
        first = (time.time_ns() // 1000 << 40) + secrets.randbits(39)
        ids = (f"{first + offset:024x}" for offset in range(len(devices)))
        issued = {id: f"hw_{id}_{secrets.token_hex(16)}" for id in ids}
        shared = dict(grant, stream=stream and stream.key, created=created)
        rows = [
            shared | {"id": id, "digest": _digest(token.encode()), "device": device}
            for (id, token), device in zip(issued.items(), devices, strict=True)
        ]
        with self._database.write() as connection:
            if stream is not None:
                read_progress(connection, stream)  # raises unless its key still means this stream
            connection.execute(insert(tokens), rows)
        return issued


def _digest(token: bytes) -> bytes:
    """A token is 128 random bits, not a password: a slow hash would add nothing."""
    return hashlib.sha256(token).digest()
