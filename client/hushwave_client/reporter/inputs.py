"""From readings as people hold them to flat columns. No error here quotes what it was given."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushwave_shared import limits
from hushwave_shared.batch import INDEX_PROBLEM, is_within
from hushwave_shared.errors import InvalidInput
from hushwave_shared.readings import as_readings
from hushwave_shared.stream import Stream


class Columns(NamedTuple):
    """`codes` and `indices` broadcast to the shape of `readings`."""

    readings: NDArray[np.float64]
    names: list[str]
    codes: NDArray[np.integer[Any]]  # places in `names`
    indices: NDArray[np.int64]


def columns_of(
    stream: Stream, readings: Any, device: Any, index: Any, at: Any, default_device: str | None
) -> Columns:
    if isinstance(readings, Mapping):
        if device is not None:
            raise InvalidInput("device", "the mapping's keys name the devices; leave it out")
        readings, device = list(readings.values()), list(readings)
    elif hasattr(readings, "axes"):
        readings, device, index, at = _unlabelled(readings, device, index, at)
    values = as_readings(readings)
    names, codes = _devices_of(default_device if device is None else device)
    indices = indices_of(stream, index, at)
    if values.ndim > 2:
        raise InvalidInput("readings", "must be a column, or a table of devices by slots")
    when = "at" if index is None else "index"
    if values.ndim == 2:
        _check_fit("device", codes, values.shape[0], "row")
        _check_fit(when, indices, values.shape[1], "column")
        codes = codes.reshape(-1, 1)
    else:
        values = values.reshape(-1)
        _check_fit("device", codes, values.size, "reading")
        _check_fit(when, indices, values.size, "reading")
    return Columns(values, names, codes, indices)


def indices_of(stream: Stream, index: Any, at: Any) -> NDArray[np.int64]:
    if (index is None) == (at is None):
        raise InvalidInput("index", "give the slot as index= or as at=, and not as both")
    if at is not None:
        indices = stream.index_at(at)
    elif isinstance(index, range):
        indices = np.arange(index.start, index.stop, index.step)
    else:
        indices = np.asarray(index)
    if indices.size and not (
        indices.dtype.kind in "iu" and is_within(indices, 0, limits.MAX_INDEX)
    ):
        if at is not None:
            raise InvalidInput("at", f"must not lie before the stream's origin, {stream.origin}")
        raise InvalidInput("index", INDEX_PROBLEM)
    return indices.astype(np.int64, copy=False)


def _unlabelled(table: Any, device: Any, index: Any, at: Any) -> tuple[Any, Any, Any, Any]:
    """Take a pandas series or frame apart. Its labels stand in for what the caller left out."""
    if table.ndim == 2 and _is_slots_by_devices(table):
        table = table.T
    rows, slots = table.axes[0], table.axes[-1]
    if device is None and _are_names(rows):
        device = rows
    if index is None and at is None:
        if _are_times(slots):
            at = slots
        elif table.ndim == 2:
            index = slots
    return table.to_numpy(na_value=np.nan), device, index, at


def _is_slots_by_devices(frame: Any) -> bool:
    as_expected = _are_names(frame.index) or _are_times(frame.columns)
    return not as_expected and (_are_times(frame.index) or _are_names(frame.columns))


def _are_times(labels: Any) -> bool:
    return labels.inferred_type in ("datetime64", "datetime", "date")


def _are_names(labels: Any) -> bool:
    return labels.inferred_type in ("string", "categorical")


def _devices_of(device: Any) -> tuple[list[str], NDArray[np.integer[Any]]]:
    if device is None:
        raise InvalidInput("device", "name one here, or when making the reporter")
    categorical = getattr(getattr(device, "array", device), "categories", None)
    if categorical is not None:
        names, codes = categorical.tolist(), np.asarray(getattr(device, "array", device).codes)
    else:
        # numpy's fixed-width text would drop a trailing NUL and turn numbers into text.
        column = device if isinstance(device, np.ndarray) else np.asarray(device, dtype=object)
        names, codes = column.ravel().tolist(), np.arange(column.size).reshape(column.shape)
    if not all(issubclass(kind, str) for kind in set(map(type, names))) or (codes < 0).any():
        raise InvalidInput("device", "a name must be text, and none may be missing")
    return names, codes


def _check_fit(field: str, column: NDArray[Any], count: int, each: str) -> None:
    if column.shape not in ((), (count,)):
        raise InvalidInput(
            field, f"has shape {column.shape}; give one value for each {each} ({count} in all)"
        )
