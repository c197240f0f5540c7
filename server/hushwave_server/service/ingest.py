"""Checking a batch of reports against its stream and its sender, and storing it."""

from collections.abc import Awaitable, Callable

from hushwave_server.service.errors import AccessDenied, StreamReplaced
from hushwave_server.service.service import Service
from hushwave_server.storage import StoredStream
from hushwave_server.storage.catalog.tokens import Holder
from hushwave_shared.batch import Batch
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
        await service.store.append(stream, batch)
        return batch.reports

    accepted = await service.with_stream(stream_name, caller, append_to)
    service.metrics.accepted.inc(accepted)
    return accepted


def _check_all_from(device: str, batch: Batch) -> None:
    if set(batch.names.split(b"\n")) != {device.encode()}:
        raise AccessDenied("the token may write only as its own device", "device")
