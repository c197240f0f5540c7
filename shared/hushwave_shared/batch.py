"""A batch of reports as runs of consecutive slots, and how columns become one."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushwave_shared import limits
from hushwave_shared.arrays import distinct, expand_runs, run_edges
from hushwave_shared.errors import InvalidInput, LimitExceeded
from hushwave_shared.kernels import Axis, Mechanism
from hushwave_shared.kernels.base import Steps
from hushwave_shared.names import check_device_names

START_TYPE = np.dtype("<i8")
LENGTH_TYPE = np.dtype("<u4")
INDEX_PROBLEM = f"must be a whole number from 0 to {limits.MAX_INDEX}"
_SHORT_COLUMN = 128


class Batch(NamedTuple):
    """The columns of the binary form, kept as bytes so that small batches join cheaply.

    `names`, `starts` and `lengths` each hold one value for all runs, or one for each.
    """

    reports: int
    runs: int
    names: bytes  # UTF-8, joined by line feeds
    starts: bytes  # START_TYPE: each run's first index
    lengths: bytes  # LENGTH_TYPE
    z1: bytes  # the mechanism's step_type, one for each report
    z2: bytes

    def run_starts(self) -> NDArray[np.int64]:
        return np.broadcast_to(np.frombuffer(self.starts, START_TYPE), self.runs)

    def run_lengths(self) -> NDArray[np.int64]:
        return np.broadcast_to(np.frombuffer(self.lengths, LENGTH_TYPE).astype(np.int64), self.runs)

    def index_range(self) -> range:
        """From the least index to the greatest. The batch must be valid, and not empty."""
        if self.runs == 1:  # as in most posts of a device; numpy would take ten times as long
            start = int.from_bytes(self.starts, "little")
            return range(start, start + self.reports)
        starts = self.run_starts()
        return range(starts.min(), (starts + self.run_lengths()).max())

    def run_names(self) -> list[str]:
        names = self.names.decode().split("\n")
        return names if len(names) == self.runs else names * self.runs


EMPTY_BATCH = Batch(0, 0, b"", b"", b"", b"", b"")


def batch_of_runs(
    names: Sequence[str], starts: NDArray[np.int64], lengths: NDArray[Any], z1: Steps, z2: Steps
) -> Batch:
    """Pack runs. `names` holds one name or one for each run; z1 and z2 are in steps."""
    if not z1.size:
        return EMPTY_BATCH
    lines = "\n".join(names)
    check_device_names(lines, len(names))
    return Batch(
        z1.size,
        starts.size,
        lines.encode(),
        _collapsed(starts).astype(START_TYPE, copy=False).tobytes(),
        _collapsed(lengths).astype(LENGTH_TYPE).tobytes(),
        z1.tobytes(),
        z2.tobytes(),
    )


def batch_of_columns(
    mechanism: Mechanism, device: object, index: object, z1: object, z2: object
) -> Batch:
    """Check and pack columns in the units of the JSON form. Each may be one value for all rows."""
    columns = {
        "device": _as_names(device),
        "index": _as_indices(index),
        "z1": _as_steps(z1, mechanism.z1, "z1").astype(mechanism.step_type),
        "z2": _as_steps(z2, mechanism.z2, "z2").astype(mechanism.step_type),
    }
    rows = _common_length(columns)
    if not rows:
        return EMPTY_BATCH
    names = columns.pop("device")
    indices, z1_steps, z2_steps = (
        column if column.ndim else column.repeat(rows) for column in columns.values()
    )
    edges = run_edges(indices, *([names] if names.ndim else []), step=1)
    firsts = edges[:-1]
    run_names = _collapsed(names[firsts]).tolist() if names.ndim else [names.item()]
    if not all(isinstance(name, str) for name in run_names):
        raise InvalidInput("device", "a name must be text")
    batch = batch_of_runs(run_names, indices[firsts], edges[1:] - firsts, z1_steps, z2_steps)
    check_epoch_reports(mechanism, batch)
    return batch


def check_epoch_reports(mechanism: Mechanism, batch: Batch) -> None:
    """Refuse what is within the ranges of index, z1 and z2, and yet is no report of an epoch."""
    if mechanism.slots_per_report == 1:
        return
    epochs = (limits.MAX_INDEX + 1) // mechanism.slots_per_report
    if batch.index_range().stop > epochs:
        raise InvalidInput("index", f"must be an epoch's number, from 0 to {epochs - 1}")
    mechanism.check_reports(*(np.frombuffer(z, mechanism.step_type) for z in (batch.z1, batch.z2)))


def check_batch_limits(batch: Batch) -> None:
    """Refuse a batch that one request may not carry."""
    if batch.reports > limits.MAX_BATCH_REPORTS:
        raise LimitExceeded(
            "index", f"a batch holds at most {limits.MAX_BATCH_REPORTS} reports; split it"
        )
    most_stretches = 2 * batch.runs + batch.reports // limits.STRETCH_SLOTS
    # Counting is slow, so count only if the quick upper bound passes the limit.
    limit = limits.MAX_BATCH_STRETCHES
    if most_stretches > limit and _count_stretches(batch) > limit:
        raise LimitExceeded(
            "index",
            f"a batch touches at most {limits.MAX_BATCH_STRETCHES} stretches (one device's "
            f"{limits.STRETCH_SLOTS} slots from a multiple of {limits.STRETCH_SLOTS}); split it",
        )


def _count_stretches(batch: Batch) -> int:
    numbers: dict[str, int] = {}
    devices = np.array([numbers.setdefault(name, len(numbers)) for name in batch.run_names()])
    starts = batch.run_starts()
    first = starts // limits.STRETCH_SLOTS
    last = (starts + batch.run_lengths() - 1) // limits.STRETCH_SLOTS
    keys = expand_runs(devices * (last.max() + 1) + first, last - first + 1)
    return distinct(keys).size


def _collapsed(column: NDArray[Any]) -> NDArray[Any]:
    """Just the first value if all are equal, else the whole column."""
    return column[:1] if column.size > 1 and (column == column[0]).all() else column


def _as_names(device: object) -> NDArray[Any]:
    # numpy's fixed-width text would drop a trailing NUL and turn numbers into text.
    return device if isinstance(device, np.ndarray) else np.asarray(device, dtype=object)


def _as_indices(index: object) -> NDArray[np.int64]:
    array = np.asarray(index)
    if array.size and not (array.dtype.kind in "iu" and is_within(array, 0, limits.MAX_INDEX)):
        raise InvalidInput("index", INDEX_PROBLEM)
    return array.astype(np.int64, copy=False)


def _as_steps(values: object, axis: Axis, field: str) -> NDArray[Any]:
    array = np.asarray(values)
    if not array.size:
        return array
    if array.dtype.kind not in "fiu":
        raise InvalidInput(field, "must be a number")
    check_on_axis(array, axis, field, axis.steps_per_unit)
    if axis.tolerated is not None:
        steps = np.rint(array * float(axis.steps_per_unit))
        return np.asarray(np.minimum(np.maximum(steps, axis.lowest), axis.highest))
    if array.dtype.kind == "f" and (array != np.rint(array)).any():
        raise InvalidInput(field, f"must be a whole number from 0 to {axis.highest}")
    return array


def check_on_axis(values: NDArray[Any], axis: Axis, field: str, steps_per_value: int = 1) -> None:
    """Refuse values that the kernel cannot produce, NaN included."""
    tolerated = axis.tolerated
    lowest, highest = (axis.lowest, axis.highest) if tolerated is None else (-tolerated, tolerated)
    if not is_within(values, lowest / steps_per_value, highest / steps_per_value):
        raise InvalidInput(
            field,
            f"must lie from {lowest / axis.steps_per_unit:.10g} to "
            f"{highest / axis.steps_per_unit:.10g} for this stream's kernel; privatize with the "
            "stream's own parameters",
        )


def is_within(values: NDArray[Any], lowest: float, highest: float) -> bool:
    # Short columns are checked in plain Python. numpy would release the GIL, and on a busy server
    # getting it back costs more than the check.
    if values.size <= _SHORT_COLUMN and values.dtype.kind != "f":
        numbers = values.ravel().tolist()
        return bool(lowest <= min(numbers) and max(numbers) <= highest)
    return bool(lowest <= values.min().item() and values.max().item() <= highest)


def _common_length(columns: dict[str, NDArray[Any]]) -> int:
    first, rows = "", 1
    for field, column in columns.items():
        if column.ndim > 1:
            raise InvalidInput(field, "must be one value or a flat column")
        if column.ndim and not first:
            first, rows = field, column.size
        elif column.ndim and column.size != rows:
            raise InvalidInput(
                field, f"has {column.size} values but {first} has {rows}; make them equal"
            )
    return rows
