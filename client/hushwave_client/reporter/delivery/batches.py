"""Making, joining and splitting batches, so that each request is neither tiny nor too large."""

import struct
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hushwave_client.connection import USUAL_BODY_BYTES
from hushwave_client.reporter.state.bitmaps import INDEX_BITS, INDEX_MASK, Slots
from hushwave_shared import limits
from hushwave_shared.arrays import expand_runs, run_edges
from hushwave_shared.batch import EMPTY_BATCH, LENGTH_TYPE, Batch, batch_of_runs
from hushwave_shared.kernels.base import Steps

# A batch of this many reports is within the server's limits, however scattered they are.
MAX_REPORTS = min(limits.MAX_BATCH_REPORTS, limits.MAX_BATCH_STRETCHES)
MAX_BYTES = min(limits.MAX_BODY_BYTES, USUAL_BODY_BYTES)
# With names of a usual length, this many runs are within `MAX_BYTES`.
_USUAL_RUNS = 2**15
# Smaller steps are left to `joined`, which takes any mix of batches.
_LARGE_FLEET = 2**12
# The start and the length, where one of each serves all runs.
_ONE_RUN = struct.Struct("<qI")


def batches_of(
    slots: Slots, z1: Steps, z2: Steps, names_of: Callable[[Slots], list[str]]
) -> Iterator[Batch]:
    """Batches that each fit a request, from reports in the order of their slots."""
    if not slots.size:
        return
    runs = run_edges(slots, step=1).size - 1
    pieces = 1 + max((slots.size - 1) // MAX_REPORTS, (runs - 1) // _USUAL_RUNS)
    if pieces == 1:
        batch = _batch_of(slots, z1, z2, names_of)
        pieces = 1 + _size_of(batch) // MAX_BYTES
        if pieces == 1:
            yield batch
            return
    for piece in zip(*(np.array_split(each, pieces) for each in (slots, z1, z2)), strict=True):
        yield from batches_of(piece[0], piece[1], piece[2], names_of)


def joined(batches: Sequence[Batch]) -> Batch:
    """One batch for many, in which each device's consecutive slots make one run."""
    if len(batches) == 1:
        return batches[0]
    names, slots, z1, z2 = _unpacked(batches)
    return _batch_of_chosen(names, slots, z1, z2, np.argsort(slots, kind="stable"))


def fleet_of(batch: Batch) -> int | None:
    """A digest of the names, if the batch is a large step: many devices, all for the same slots."""
    is_step = len(batch.starts) + len(batch.lengths) == _ONE_RUN.size
    return zlib.crc32(batch.names) if is_step and batch.runs >= _LARGE_FLEET else None


def extended(step: Batch, later: Iterable[Batch]) -> tuple[Batch, int]:
    """A fleet's step with as many of its next steps as fit a request, and how many those are.

    The names are most of a step's bytes, and of the server's work. This sends them once, and unlike
    `joined` it does not read them.
    """
    start, length = _ONE_RUN.unpack(step.starts + step.lengths)
    steps, size = [step], _size_of(step)
    for batch in later:
        size += 2 * len(batch.z1)
        next_start, next_length = _ONE_RUN.unpack(batch.starts + batch.lengths)
        is_next = (batch.names, batch.runs, next_start) == (step.names, step.runs, start + length)
        if not is_next or size > MAX_BYTES or step.runs * (length + next_length) > MAX_REPORTS:
            break
        steps.append(batch)
        length += next_length
    z1, z2 = (
        np.hstack([np.frombuffer(z, np.uint8).reshape(step.runs, -1) for z in column]).tobytes()
        for column in zip(*((each.z1, each.z2) for each in steps), strict=True)
    )
    lengths = np.array(length, LENGTH_TYPE).tobytes()
    return step._replace(reports=step.runs * length, lengths=lengths, z1=z1, z2=z2), len(steps) - 1


def halves(batch: Batch) -> list[Batch]:
    unpacked = _unpacked([batch])
    return [
        _batch_of_chosen(*unpacked, half) for half in np.array_split(np.arange(batch.reports), 2)
    ]


def by_device(batch: Batch) -> list[Batch]:
    names, slots, z1, z2 = _unpacked([batch])
    numbers = slots >> INDEX_BITS
    return [
        _batch_of_chosen(names, slots, z1, z2, numbers == number) for number in range(len(names))
    ]


def by_range(batch: Batch, allowed: range) -> list[Batch]:
    """The reports whose indices lie before, within and after a range. Any of them may be empty."""
    names, slots, z1, z2 = _unpacked([batch])
    indices = slots & INDEX_MASK
    is_before = indices < min(max(allowed.start, 0), INDEX_MASK)
    is_after = ~is_before & (indices >= min(max(allowed.stop, 0), INDEX_MASK))
    return [
        _batch_of_chosen(names, slots, z1, z2, chosen) if chosen.any() else EMPTY_BATCH
        for chosen in (is_before, ~is_before & ~is_after, is_after)
    ]


def _size_of(batch: Batch) -> int:
    return sum(map(len, (batch.names, batch.starts, batch.lengths, batch.z1, batch.z2)))


def _batch_of(slots: Slots, z1: Steps, z2: Steps, names_of: Callable[[Slots], list[str]]) -> Batch:
    edges = run_edges(slots, step=1)
    firsts = slots[edges[:-1]]
    numbers = firsts >> INDEX_BITS
    names = names_of(numbers[:1] if (numbers == numbers[0]).all() else numbers)
    # Pass one name and put the rest in afterwards: all were checked when they were numbered, and
    # checking a whole fleet's again is slow.
    batch = batch_of_runs(names[:1], firsts & INDEX_MASK, np.diff(edges), z1, z2)
    return batch._replace(names="\n".join(names).encode())


def _unpacked(batches: Sequence[Batch]) -> tuple[list[str], Slots, Steps, Steps]:
    """The device names, and the reports' slots, z1 and z2.

    In these slots a device's number is its position among the names, not its number in the state.
    """
    numbers: dict[str, int] = {}
    devices = [
        numbers.setdefault(name, len(numbers)) for batch in batches for name in batch.run_names()
    ]
    starts = np.concatenate([batch.run_starts() for batch in batches])
    lengths = np.concatenate([batch.run_lengths() for batch in batches])
    # The values are only moved about, so nothing but their width matters.
    width = f"<u{len(batches[0].z1) // batches[0].reports}"
    return (
        list(numbers),
        expand_runs(np.array(devices, dtype=np.int64) << INDEX_BITS | starts, lengths),
        np.frombuffer(b"".join(batch.z1 for batch in batches), width),
        np.frombuffer(b"".join(batch.z2 for batch in batches), width),
    )


def _batch_of_chosen(
    names: list[str], slots: Slots, z1: Steps, z2: Steps, chosen: NDArray[Any]
) -> Batch:
    return _batch_of(
        slots[chosen], z1[chosen], z2[chosen], lambda numbers: [names[n] for n in numbers.tolist()]
    )
