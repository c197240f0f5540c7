"""Checking a batch of reports against its stream and its sender, and storing it."""

import time
from collections.abc import Awaitable, Callable

from hushwave_server.service.errors import AccessDenied, SlotNotAllowed, StreamReplaced
from hushwave_server.service.service import Service
from hushwave_server.storage import StoredStream
from hushwave_server.storage.catalog.tokens import Holder
from hushwave_shared import Stream, limits
from hushwave_shared.batch import Batch
from hushwave_shared.durations import DAY
from hushwave_shared.kernels import Mechanism
from hushwave_shared.wire import STREAM_ID_HEADER


async def ingest(
    service: Service,
    caller: Holder,
    stream_name: str,
    stream_id: bytes | None,
    read_batch: Callable[[Mechanism], Awaitable[Batch]],
) -> int:
    """Store one batch durably, all of it or none, and return the number of its reports.

    `caller` has passed `Access.INGEST.check`. `stream_id` is the id of the stream that the sender
    privatized for, if it gave one. `read_batch` is called only once the stream is found, and again
    if the stream proves to have been replaced.
    """

    async def append_to(stream: StoredStream) -> int:
        if stream_id is not None and stream_id != stream.id.encode():
            raise StreamReplaced(
                "these reports were made for an earlier stream of this name; do not send them",
                STREAM_ID_HEADER,
            )
        batch = await read_batch(stream.parameters.mechanism)
        if caller.device is not None and batch.reports:
            _check_all_from(caller.device, batch)
            _check_slots(stream.parameters, caller.issued, batch)
        await service.store.append(stream, batch)
        return batch.reports

    accepted = await service.with_stream(stream_name, caller, append_to)
    service.metrics.accepted.inc(accepted)
    return accepted


def _check_all_from(device: str, batch: Batch) -> None:
    if set(batch.names.split(b"\n")) != {device.encode()}:
        raise AccessDenied("the token may write only as its own device", "device")


def _check_slots(stream: Stream, issued: int, batch: Batch) -> None:
    """Hold a device's token, issued at this Unix time, to slots that it can have measured.

    The history counts back from the token's issue, not from now, so that no outage is too long.
    An epoch may be reported once its last slot may.
    """
    if stream.origin is None or stream.interval_seconds is None:
        return
    origin, interval = stream.origin.timestamp(), stream.interval_seconds
    most_slots = limits.MAX_DEVICE_HISTORY_SLOTS * stream.slots_per_report
    history = min(limits.MAX_DEVICE_HISTORY_DAYS * DAY, most_slots * interval)
    first = max(int((issued - history - origin) // interval), 0)
    stop = int((time.time() + limits.MAX_DEVICE_LEAD_SECONDS - origin) // interval) + 1
    allowed = range(stream.report_holding(first), stream.report_holding(stop))
    reported = batch.index_range()
    if reported.stop > allowed.stop:
        early = "a slot has not begun yet"
        if stream.slots_per_report > 1:
            early = "an epoch has not ended yet (an index here numbers epochs, not slots)"
        raise SlotNotAllowed(
            f"{early}; check the device's clock, or use a gateway's token (one made without "
            "--device) for a simulation",
            allowed,
        )
    if reported.start < allowed.start:
        raise SlotNotAllowed(
            f"a slot lies more than {history / DAY:.3g} days before the token was issued; check "
            "the device's clock, or send old history with a gateway's token (one made without "
            "--device)",
            allowed,
        )
