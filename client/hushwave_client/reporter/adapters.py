"""Which device and slot each reading is for, from arguments, mapping keys and pandas labels.

By design this module is given the labels and shape of the readings, not their values. No error here
quotes what it was given, in case a caller has put a reading where a label belongs.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushwave_client.reporter.state.bitmaps import INDEX_BITS, Slots
from hushwave_client.reporter.state.devices import KnownDevices
from hushwave_shared import limits
from hushwave_shared.arrays import Integers, distinct
from hushwave_shared.batch import INDEX_PROBLEM, is_within
from hushwave_shared.errors import InvalidInput
from hushwave_shared.stream import Stream

# The hyphens are required, since a serial number such as 20240131 would otherwise be a date.
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]|$)")


class Labels(NamedTuple):
    """The `device`, `index` and `at` of a call: each None, one value or a column, unchecked."""

    device: Any
    index_: Any
    at: Any


class Placement(NamedTuple):
    """Each reading's device and index. Both arrays broadcast to the readings' shape."""

    names: list[str]
    positions: NDArray[np.integer[Any]]  # in `names`
    indices: NDArray[np.int64]

    @staticmethod
    def of_one(device: str, index: int) -> "Placement":
        return Placement([device], np.array(0), np.array(index))

    def slots(self, devices: KnownDevices) -> Slots:
        """The slots as the state stores them. New devices are numbered on the way."""
        numbers: Slots = devices.numbers(self.names)[self.positions]
        return numbers << INDEX_BITS | self.indices


class Parts:
    """A call's readings in parts of about `size`, with all of a device's in one part.

    A part is the rows of the readings that it takes, and their slots as a flat array.
    """

    def __init__(self, placement: Placement, devices: KnownDevices, size: int) -> None:
        numbers, self._indices = np.atleast_1d(
            devices.numbers(placement.names)[placement.positions], placement.indices
        )
        if numbers.ndim == 1:  # A column is a table with one reading in each row.
            numbers, self._indices = np.broadcast_arrays(numbers[:, None], self._indices[:, None])
        self._numbers = numbers = numbers[:, 0]
        self._order: Integers | None = None
        if (numbers[1:] < numbers[:-1]).any():
            self._order = numbers.argsort(kind="stable")
            numbers = numbers[self._order]
        width = self._indices.shape[-1]
        firsts = numbers[:: max(size // width, 1)] if width else numbers[:0]
        edges = [*numbers.searchsorted(distinct(firsts)).tolist(), numbers.size]
        self._spans = [slice(*ends) for ends in pairwise(edges)]

    def __len__(self) -> int:
        return len(self._spans)

    def __getitem__(self, part: int) -> tuple[slice | Integers, Slots]:
        rows = self._spans[part] if self._order is None else self._order[self._spans[part]]
        indices = self._indices[rows] if self._indices.ndim == 2 else self._indices
        return rows, (self._numbers[rows, None] << INDEX_BITS | indices).ravel()


def device_name(device: object, default_device: str | None) -> str:
    """The one device that a call names, or else the reporter's own."""
    name = default_device if device is None else device
    if not isinstance(name, str):
        raise InvalidInput("device", "give a name as text, here or when making the reporter")
    return name


def one_index(stream: Stream, index: Any, at: Any) -> int:
    """The index of a single reading, from whichever of `index` and `at` is given."""
    # The usual case skips numpy, which would be much of the cost of recording one reading.
    if type(index) is int and 0 <= index <= limits.MAX_INDEX and at is None:
        return index
    indices = _indices_of(stream, index, at, most=1)
    if indices.ndim:
        raise InvalidInput("index", "one reading takes one slot; see record_many")
    return indices.item()


def with_keys(labels: Labels, keys: list[Any]) -> Labels:
    """Take the devices from the keys of a mapping."""
    if labels.device is not None:
        raise InvalidInput("device", "the mapping's keys name the devices; leave it out")
    return Labels(keys, labels.index_, labels.at)


def with_axes(labels: Labels, axes: list[Any], default_device: str | None) -> tuple[Labels, bool]:
    """Fill in what the caller left out from the `axes` of a pandas series or frame.

    Also says whether the frame must be transposed to have a row for each device.
    """
    device, index, at = labels
    is_frame = len(axes) == 2
    must_transpose = is_frame and _columns_are_devices(axes[0], axes[1], device)
    if must_transpose:
        axes = axes[::-1]
    # A series has one axis, which may hold either devices or times.
    device_axis, slot_axis = axes[0], axes[-1]
    if index is None and at is None:
        if _are_times(slot_axis) or (is_frame and _are_names(slot_axis)):
            at = slot_axis
        elif is_frame:
            index = slot_axis
    is_one_slot = not np.ndim(at if index is None else index)
    if device is None and _are_names(device_axis) and (is_frame or is_one_slot):
        # A lone label such as "kWh" more likely describes the reporter's own device than names
        # a new one, and a wrong guess would spend the readings under the wrong name.
        if len(device_axis) == 1 and default_device not in (None, device_axis[0]):
            raise InvalidInput("device", "the only label is not the reporter's device; say which")
        device = device_axis
    elif _are_names(device_axis):
        _check_same_order(device_axis, device)
    return Labels(device, index, at), must_transpose


def check_aligned(row_axes: list[Any]) -> None:
    """Refuse a list of series whose labels differ. A row that has no labels is given as None."""
    if not all(row_axes[0].equals(axis) for axis in row_axes):
        raise InvalidInput("readings", "the series have different labels; join them in a frame")


def place(
    stream: Stream, shape: tuple[int, ...], labels: Labels, default_device: str | None
) -> Placement:
    """Check the labels against readings of this shape: a column, or devices by slots."""
    if len(shape) > 2:
        raise InvalidInput("readings", "must be a column, or a table of devices by slots")
    device, index, at = labels
    names, positions = _devices_of(default_device if device is None else device)
    indices = _indices_of(stream, index, at, most=max(shape))
    slot_field = "at" if index is None else "index"
    if len(shape) == 2:
        _check_fit("device", positions, shape[0], "row")
        _check_fit(slot_field, indices, shape[1], "column")
        return Placement(names, positions.reshape(-1, 1), indices)
    if positions.ndim:
        _check_fit("device", positions, shape[0], "reading")
    # One slot can serve many readings only if each has a device of its own.
    if indices.ndim or not positions.ndim:
        _check_fit(slot_field, indices, shape[0], "reading")
    return Placement(names, positions, indices)


def _indices_of(stream: Stream, index: Any, at: Any, most: int) -> NDArray[np.int64]:
    """Checked indices from `index` or `at`. The caller can use no more than `most` of them."""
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
            # A huge range would not fit in memory. Keep one value more than can be used, so that
            # the caller still refuses its length.
            kept = index[: most + 1]
            index = np.arange(kept.start, kept.stop, kept.step)
        indices = np.asarray(index)
        if not indices.size or (
            indices.dtype.kind in "iu" and is_within(indices, 0, limits.MAX_INDEX)
        ):
            return indices.astype(np.int64, copy=False)
    raise InvalidInput("index", INDEX_PROBLEM)


def _columns_are_devices(rows: Any, columns: Any, device: Any) -> bool:
    if _are_times(rows):
        return True
    if not _are_names(columns):
        return False
    if device is None:
        return not _are_names(rows)
    return bool(columns.isin(np.asarray(device, dtype=object).ravel()).any())


def _check_same_order(labels: Any, device: Any) -> None:
    """Refuse names that are the labels in another order.

    A pandas user expects them to be matched by label, but here they are matched by position.
    """
    names = np.asarray(device, dtype=object)
    if names.shape == labels.shape and labels[labels.to_numpy() != names].isin(names).any():
        raise InvalidInput(
            "device", "the labels hold these names in another order; leave it out to go by them"
        )


def _are_times(labels: Any) -> bool:
    if len(labels) and isinstance(labels[0], str):
        return bool(_ISO_DATE.match(labels[0]))
    return labels.inferred_type in ("datetime64", "datetime", "date")


def _are_names(labels: Any) -> bool:
    return labels.inferred_type in ("string", "categorical") and not _are_times(labels)


def _devices_of(device: Any) -> tuple[list[str], NDArray[np.integer[Any]]]:
    """The names, and for each value of `device` its position among them."""
    if device is None:
        raise InvalidInput("device", "name one here, or when making the reporter")
    column = getattr(device, "array", device)
    if hasattr(column, "categories"):
        names, positions = column.categories.tolist(), np.asarray(column.codes)
    elif isinstance(column, str) or not np.iterable(column):
        names, positions = [column], np.array(0)
    elif isinstance(column, set | frozenset | Mapping):
        raise InvalidInput("device", "give a list, in the order of the readings")
    else:
        names = column.tolist() if hasattr(column, "tolist") else list(column)
        positions = np.arange(len(names))
    if not all(issubclass(kind, str) for kind in set(map(type, names))) or (positions < 0).any():
        raise InvalidInput("device", "a name must be text, and none may be missing")
    return names, positions


def _check_fit(field: str, column: NDArray[Any], count: int, each: str) -> None:
    if column.ndim > 1 or column.size != count:
        raise InvalidInput(field, f"give one value for each {each}, {count} in all")
