"""Removing streams, reports and tokens, together with what this process remembers of them."""

from datetime import UTC, datetime

from hushwave_server.service.errors import UnknownToken
from hushwave_server.service.service import Service
from hushwave_server.storage import StoredStream
from hushwave_shared.errors import InvalidInput
from hushwave_shared.names import check_device_name
from hushwave_shared.queries import index_from
from hushwave_shared.stream import StreamInfo


def delete_stream(service: Service, stream: StoredStream) -> None:
    """Delete a stream, its reports and its tokens."""
    service.store.delete_stream(stream.parameters.name)
    service.streams.forget()
    service.authenticator.forget()


def erase_device(service: Service, stream: StoredStream, device: str) -> int:
    """Erase a device's reports and tokens. Returns the number of reports erased."""
    erased = service.store.erase_device(stream, check_device_name(device))
    service.authenticator.forget()
    return erased


def erase_before(service: Service, stream: StoredStream, before: str) -> int:
    """Erase the slots before an index ("48") or a time ("2024-01-31"), and count their reports."""
    index = max(index_from(stream.parameters, before, "before"), 0)
    _check_in_the_past(service.store.describe(stream), index)
    return service.store.erase_before(stream, index)


def revoke_token(service: Service, token_id: str) -> None:
    """Revoke a token, with effect at once in this process."""
    if not service.tokens.revoke(token_id):
        raise UnknownToken("no token has this id; list the tokens to find it", "id")
    service.authenticator.forget()


def _check_in_the_past(stream: StreamInfo, before: int) -> None:
    """Refuse to erase slots yet to come, since their reports would be dropped on arrival.

    A date typed as 20240101 reads as an index, and would silence the stream for centuries.
    """
    latest = 0 if stream.last_index is None else stream.last_index + 1
    if stream.interval_seconds is not None:
        latest = max(latest, index_from(stream, datetime.now(UTC), "before"))
    if before > latest:
        raise InvalidInput(
            "before",
            "lies beyond the reports so far, so those still to come would be dropped too. Give an "
            f"index of at most {latest} or, on a timed stream, a past time written as 2024-01-31",
        )
