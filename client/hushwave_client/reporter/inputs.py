"""From readings as people hold them to flat columns. No error here quotes what it was given."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushwave_shared import limits
from hushwave_shared.batch import INDEX_PROBLEM, is_within
from hushwave_shared.errors import InvalidInput
from hushwave_shared.readings import as_readings
from hushwave_shared.stream import Stream

# With its hyphens, since a serial number can pass for a date without them.
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]|$)")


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
        readings, device, index, at = _unlabelled(readings, device, index, at, default_device)
    _check_rows_line_up(readings)
    values = as_readings(readings)
    if values.ndim > 2:
        raise InvalidInput("readings", "must be a column, or a table of devices by slots")
    names, codes = _devices_of(default_device if device is None else device)
    indices = indices_of(stream, index, at, most=max(values.shape, default=1))
    when = "at" if index is None else "index"
    if values.ndim == 2:
        _check_fit("device", codes, values.shape[0], "row")
        _check_fit(when, indices, values.shape[1], "column")
        return Columns(values, names, codes.reshape(-1, 1), indices)
    if codes.ndim:
        _check_fit("device", codes, values.size, "reading")
    if indices.ndim or not codes.ndim:
        _check_fit(when, indices, values.size, "reading")
    return Columns(values.reshape(-1), names, codes, indices)


def indices_of(stream: Stream, index: Any, at: Any, most: int) -> NDArray[np.int64]:
    if (index is None) == (at is None):
        raise InvalidInput("index", "give the slot as index= or as at=, and not as both")
    if np.ma.is_masked(index) or np.ma.is_masked(at):
        raise InvalidInput("at" if index is None else "index", "a slot is missing (masked)")
    if at is not None:
        indices = stream.index_at(at)
        if indices.size and not is_within(indices, 0, limits.MAX_INDEX):
            raise InvalidInput("at", f"must not lie before the stream's origin, {stream.origin}")
        return indices
    with suppress(ValueError, OverflowError):
        if isinstance(index, range):
            # One too many is enough to refuse a range that would not fit in memory.
            index = np.arange((cut := index[: most + 1]).start, cut.stop, cut.step)
        indices = np.asarray(index)
        if not indices.size or (
            indices.dtype.kind in "iu" and is_within(indices, 0, limits.MAX_INDEX)
        ):
            return indices.astype(np.int64, copy=False)
    raise InvalidInput("index", INDEX_PROBLEM)


def _unlabelled(
    table: Any, device: Any, index: Any, at: Any, default_device: str | None
) -> tuple[Any, Any, Any, Any]:
    """Take a pandas series or frame apart. Its labels stand in for what the caller left out."""
    if table.ndim == 2 and _has_devices_across(table, device):
        table = table.T
    rows, slots = table.axes[0], table.axes[-1]
    if index is None and at is None:
        if _are_times(slots) or (table.ndim == 2 and _are_names(slots)):
            at = slots
        elif table.ndim == 2:
            index = slots
    is_one_step = not np.ndim(at if index is None else index)
    if device is None and _are_names(rows) and (table.ndim == 2 or is_one_step):
        # A lone label such as "kWh" is likelier the reporter's own device than a new one.
        if len(rows) == 1 and default_device not in (None, rows[0]):
            raise InvalidInput("device", "the only label is not the reporter's device; say which")
        device = rows
    elif _are_names(rows):
        _check_same_order(rows, device)
    return table.to_numpy(na_value=np.nan), device, index, at


def _has_devices_across(frame: Any, device: Any) -> bool:
    if _are_times(frame.index):
        return True
    if not _are_names(frame.columns):
        return False
    if device is None:
        return not _are_names(frame.index)
    return bool(frame.columns.isin(np.asarray(device, dtype=object).ravel()).any())


def _check_same_order(labels: Any, device: Any) -> None:
    """pandas would match names to labels, and here they go by place."""
    names = np.asarray(device, dtype=object)
    if names.shape == labels.shape and labels[labels.to_numpy() != names].isin(names).any():
        raise InvalidInput(
            "device", "the labels hold these names in another order; leave it out to go by them"
        )


def _check_rows_line_up(rows: Any) -> None:
    has_series = isinstance(rows, list | tuple) and rows and hasattr(rows[0], "axes")
    if has_series and not all(rows[0].index.equals(getattr(row, "index", None)) for row in rows):
        raise InvalidInput("readings", "the series have different labels; join them in a frame")


def _are_times(labels: Any) -> bool:
    if len(labels) and isinstance(labels[0], str):
        return bool(_ISO_DATE.match(labels[0]))
    return labels.inferred_type in ("datetime64", "datetime", "date")


def _are_names(labels: Any) -> bool:
    return labels.inferred_type in ("string", "categorical") and not _are_times(labels)


def _devices_of(device: Any) -> tuple[list[str], NDArray[np.integer[Any]]]:
    if device is None:
        raise InvalidInput("device", "name one here, or when making the reporter")
    column = getattr(device, "array", device)
    if hasattr(column, "categories"):
        names, codes = column.categories.tolist(), np.asarray(column.codes)
    elif isinstance(column, str) or not np.iterable(column):
        names, codes = [column], np.array(0)
    elif isinstance(column, set | frozenset | Mapping):
        raise InvalidInput("device", "give a list, in the order of the readings")
    else:
        names = column.tolist() if hasattr(column, "tolist") else list(column)
        codes = np.arange(len(names))
    if not all(issubclass(kind, str) for kind in set(map(type, names))) or (codes < 0).any():
        raise InvalidInput("device", "a name must be text, and none may be missing")
    return names, codes


def _check_fit(field: str, column: NDArray[Any], count: int, each: str) -> None:
    if column.ndim > 1 or column.size != count:
        raise InvalidInput(field, f"give one value for each {each}, {count} in all")
