"""A tick is one slot from a list of devices. Joined, a gateway's ticks cost what long runs cost."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from hushwave_shared.batch import LENGTH_TYPE, START_TYPE, Batch


def join_ticks(batches: list[Batch]) -> list[Batch]:
    """The same reports, with the first for each slot still first."""
    joined: list[Batch] = []
    for fleet, neighbours in groupby(batches, _fleet_of_tick):
        alike = list(neighbours)
        joined += alike if fleet is None else _join_consecutive(alike)
    return joined


def _fleet_of_tick(batch: Batch) -> tuple[int, bytes] | None:
    is_tick = 1 < batch.runs == batch.reports and len(batch.starts) == START_TYPE.itemsize
    return (batch.runs, batch.names) if is_tick else None


def _index(tick: Batch) -> int:
    return int.from_bytes(tick.starts, "little")


def _join_consecutive(ticks: list[Batch]) -> Iterator[Batch]:
    numbered = enumerate(sorted(ticks, key=_index))
    for _, run in groupby(numbered, lambda pair: _index(pair[1]) - pair[0]):
        in_a_row = [tick for _, tick in run]
        first = in_a_row[0]
        yield first._replace(
            reports=first.reports * len(in_a_row),
            lengths=np.array(len(in_a_row), LENGTH_TYPE).tobytes(),
            z1=_device_by_device([tick.z1 for tick in in_a_row], first.runs),
            z2=_device_by_device([tick.z2 for tick in in_a_row], first.runs),
        )


def _device_by_device(columns: list[bytes], devices: int) -> bytes:
    steps = np.frombuffer(b"".join(columns), f"u{len(columns[0]) // devices}")
    return steps.reshape(-1, devices).T.tobytes()
