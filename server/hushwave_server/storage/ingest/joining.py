"""Join neighbouring batches into fewer, which are much cheaper to store and to fold.

A gateway sends a *fleet batch* for each slot: one report from each of a list of devices. Joined,
these have one run for each device in place of one for each report. A device that reports for
itself sends a batch of one short run, and those join into one batch of many runs.
"""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from hushwave_shared.batch import LENGTH_TYPE, START_TYPE, Batch

# A longer run gains nothing from joining, and many of them would make too large a batch.
_LONGEST_SHORT_RUN = 1024
_SHORT_RUN, _OTHER = "short run", "other"


def join_batches(batches: list[Batch]) -> list[Batch]:
    """Of two reports for one device and slot, the earlier one still comes first."""
    joined: list[Batch] = []
    for kind, neighbours in groupby(batches, _kind_of):
        alike = list(neighbours)
        if kind is _OTHER:
            joined += alike
        elif kind is _SHORT_RUN:
            reports, _, names, *columns = zip(*alike, strict=True)
            joined.append(
                Batch(sum(reports), len(alike), b"\n".join(names), *map(b"".join, columns))
            )
        else:
            joined += _join_consecutive(alike)
    return joined


def has_one_start(batch: Batch) -> bool:
    return len(batch.starts) == START_TYPE.itemsize


def _kind_of(batch: Batch) -> tuple[int, bytes] | str:
    """For a fleet batch, the number and the names of its devices."""
    if batch.runs == 1:
        return _SHORT_RUN if batch.reports <= _LONGEST_SHORT_RUN else _OTHER
    is_fleet_batch = batch.runs == batch.reports and has_one_start(batch)
    return (batch.runs, batch.names) if is_fleet_batch else _OTHER


def _index(batch: Batch) -> int:
    return int.from_bytes(batch.starts, "little")


def _join_consecutive(batches: list[Batch]) -> Iterator[Batch]:
    """Join the batches of one fleet that have consecutive slots."""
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
