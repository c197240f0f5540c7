"""Removing streams, reports and tokens, together with what this process remembers of them."""

from datetime import UTC, datetime
from itertools import accumulate

import numpy as np

from hushwave_server.service.bounds import check_bounds
from hushwave_server.service.errors import UnknownToken
from hushwave_server.service.service import Service
from hushwave_server.storage import Store, StoredStream
from hushwave_shared.errors import InvalidInput
from hushwave_shared.limits import STRETCH_SLOTS
from hushwave_shared.names import check_device_name
from hushwave_shared.queries import Selection, index_from

# On a stream with no clock, the latest reports may be strays. Fewer than this many, or than this
# share of all, are no sign that the stream has come so far.
_MOST_STRAYS = 100
_STRAY_SHARE = 0.01


def delete_stream(service: Service, stream: StoredStream) -> None:
    """Delete a stream, with its reports, labels and tokens."""
    service.store.delete_stream(stream.parameters.name)
    service.streams.forget()
    service.authenticator.forget()


def erase_device(service: Service, stream: StoredStream, device: str) -> int:
    """Erase a device's reports, labels and tokens. Returns the number of reports erased."""
    erased = service.store.erase_device(stream, check_device_name(device))
    service.authenticator.forget()
    return erased


def erase_before(service: Service, stream: StoredStream, before: str) -> int:
    """Erase the slots before an index ("48") or a time ("2024-01-31"), and count their reports.

    An epoch that has any of those slots goes whole.
    """
    check_bounds(service.store, stream, {"before": before})
    slot = max(index_from(stream.parameters, before, "before"), 0)
    _check_in_the_past(service.store, stream, slot)
    return service.store.erase_before(stream, stream.parameters.first_report_from(slot))


def revoke_token(service: Service, token_id: str) -> None:
    """Revoke a token, with effect at once in this process."""
    if not service.tokens.revoke(token_id):
        raise UnknownToken("no token has this id; list the tokens to find it", "id")
    service.authenticator.forget()


def _check_in_the_past(store: Store, stream: StoredStream, before: int) -> None:
    """Refuse to erase slots yet to come, since their reports would be dropped on arrival.

    A mistyped year would erase everything and silence the stream, as would a date typed as
    20240101, which reads as an index. Only the clock is trusted to say what is past, since any
    device can misdate a report.
    """
    if stream.parameters.interval_seconds is not None:
        if before > index_from(stream.parameters, datetime.now(UTC), "before"):
            raise InvalidInput(
                "before",
                "lies in the future, so reports still to come would be dropped too. Give a past "
                "time, written as 2024-01-31; to be rid of everything, delete the stream",
            )
    elif before and not _reports_reach(store, stream, before):
        raise InvalidInput(
            "before",
            "lies beyond the run of reports so far, so those still to come would be dropped too. "
            "Give one more than the index of the last report to erase",
        )


def _reports_reach(store: Store, stream: StoredStream, slot: int) -> bool:
    """Whether reports run right up to `slot`, or more than a few strays lie beyond it."""
    info = store.describe(stream)
    if info.first_index is None or info.last_index is None or slot > info.last_index + 1:
        return False
    if slot <= info.first_index:
        return True
    index = info.first_report_from(slot)
    just_before = Selection(max(index - STRETCH_SLOTS, 0), index)
    strays = max(_MOST_STRAYS, _STRAY_SHARE * (info.reports or 0))
    return _holds_over(0, store, stream, just_before) or _holds_over(
        strays, store, stream, Selection(index)
    )


def _holds_over(count: float, store: Store, stream: StoredStream, selection: Selection) -> bool:
    with store.reports(stream, selection) as reports:
        counted = accumulate(int(np.count_nonzero(rows.codes)) for rows in reports.scan())
        return any(so_far > count for so_far in counted)
