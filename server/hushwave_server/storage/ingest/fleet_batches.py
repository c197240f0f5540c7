"""Join fleet batches, each of which has one slot's reports from a list of devices.

A gateway sends one such batch for each slot. Joined, they have one run for each device in place of
one for each report, which is much cheaper to store and to fold.
"""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from hushwave_shared.batch import LENGTH_TYPE, START_TYPE, Batch


def join_fleet_batches(batches: list[Batch]) -> list[Batch]:
    """Join neighbouring fleet batches that have the same devices and consecutive slots.

    Of two reports for one device and slot, the earlier one still comes first.
    """
    joined: list[Batch] = []
    for fleet, neighbours in groupby(batches, _fleet_of):
        same_fleet = list(neighbours)
        joined += same_fleet if fleet is None else _join_consecutive(same_fleet)
    return joined


def _fleet_of(batch: Batch) -> tuple[int, bytes] | None:
    """The number and the names of a fleet batch's devices, or None for any other batch."""
    is_fleet_batch = 1 < batch.runs == batch.reports and len(batch.starts) == START_TYPE.itemsize
    return (batch.runs, batch.names) if is_fleet_batch else None


def _index(batch: Batch) -> int:
    return int.from_bytes(batch.starts, "little")


def _join_consecutive(batches: list[Batch]) -> Iterator[Batch]:
    # Along consecutive slots, the index less the position in sorted order is constant.
    numbered = enumerate(sorted(batches, key=_index))
    for _, run in groupby(numbered, lambda pair: _index(pair[1]) - pair[0]):
        consecutive = [batch for _, batch in run]
        first = consecutive[0]
        yield first._replace(
            reports=first.reports * len(consecutive),
            lengths=np.array(len(consecutive), LENGTH_TYPE).tobytes(),
            z1=_device_by_device([batch.z1 for batch in consecutive], first.runs),
            z2=_device_by_device([batch.z2 for batch in consecutive], first.runs),
        )


def _device_by_device(columns: list[bytes], devices: int) -> bytes:
    """Reorder values from slot by slot to device by device."""
    steps = np.frombuffer(b"".join(columns), f"u{len(columns[0]) // devices}")
    return steps.reshape(-1, devices).T.tobytes()
