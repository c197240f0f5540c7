"""The table of labels. It goes by device names, so a label can come before its device's reports."""

from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection, Select, Text, func, select, text

from hushwave_server.storage.catalog.devices import mark_change
from hushwave_server.storage.db.schema import devices, labels
from hushwave_shared.arrays import Integers
from hushwave_shared.labels import Condition, check_label_count

_ROWS_PER_REMOVAL = 20_000

_ON_CONFLICT = (
    "ON CONFLICT (stream, device, label) DO UPDATE SET value = excluded.value "
    "WHERE labels.value <> excluded.value"
)
_INSERT = "INSERT INTO labels (stream, label, device, value)"
_SET_IN_SQLITE = f"{_INSERT} VALUES (?, ?, ?, ?) {_ON_CONFLICT}"
_UNSET_IN_SQLITE = "DELETE FROM labels WHERE stream = ? AND label = ? AND device = ?"
_SET_IN_POSTGRES = text(
    f"{_INSERT} SELECT :key, :label, * "
    f"FROM unnest(CAST(:names AS bytea[]), CAST(:values AS text[])) {_ON_CONFLICT}"
)
# Here and below, a subquery for each row takes the place of a join. PostgreSQL keeps no statistics
# of names or labels, and might plan a join that reads the whole table again and again.
_UNSET_IN_POSTGRES = text(
    "DELETE FROM labels WHERE ctid = ANY(ARRAY("
    "SELECT (SELECT ctid FROM labels WHERE stream = :key AND device = name AND label = :label) "
    "FROM unnest(CAST(:names AS bytea[])) name))"
)


class Values(NamedTuple):
    """The values of one label."""

    commonest: dict[str, int]  # with the number of devices that have each
    distinct: int


def set_values(
    writer: Connection, stream: int, by_label: dict[str, dict[bytes, str | None]]
) -> None:
    """Give these devices these values of each label. None removes the label from a device."""
    for label, by_name in by_label.items():
        given = {name: value for name, value in by_name.items() if value is not None}
        removed = [name for name in by_name if name not in given]
        if given:
            _set(writer, stream, label, given)
        if removed:
            _unset(writer, stream, label, removed)
    check_label_count(len(names(writer, stream)))
    mark_change(writer, stream)


def _set(writer: Connection, stream: int, label: str, by_name: dict[bytes, str]) -> None:
    if writer.dialect.name == "sqlite":
        rows = zip(repeat(stream), repeat(label), by_name, by_name.values())
        writer.exec_driver_sql(_SET_IN_SQLITE, list(rows))
    else:
        columns = {"names": list(by_name), "values": list(by_name.values())}
        writer.execute(_SET_IN_POSTGRES, {"key": stream, "label": label, **columns})


def _unset(writer: Connection, stream: int, label: str, removed: list[bytes]) -> None:
    if writer.dialect.name == "sqlite":
        writer.exec_driver_sql(_UNSET_IN_SQLITE, [(stream, label, name) for name in removed])
    else:
        writer.execute(_UNSET_IN_POSTGRES, {"key": stream, "label": label, "names": removed})


def remove_some(writer: Connection, stream: int, label: str) -> int:
    """Take the label off as many devices as suit one transaction, and count them."""
    some = select(labels.c.device).filter_by(stream=stream, label=label).limit(_ROWS_PER_REMOVAL)
    if removed := list(writer.scalars(some)):
        _unset(writer, stream, label, removed)
        mark_change(writer, stream)
    return len(removed)


def names(connection: Connection, stream: int) -> list[str]:
    """The labels in use. One look at the index for each, where DISTINCT would read all of it."""
    found = [""]
    lowest = select(func.min(labels.c.label)).where(labels.c.stream == stream)
    while label := connection.scalar(lowest.where(labels.c.label > found[-1])):
        found.append(label)
    return sorted(found[1:])


def values(connection: Connection, stream: int, label: str, most: int) -> Values:
    """The `most` commonest values of a label."""
    query = select(labels.c.value, func.count(), func.count().over())
    query = query.filter_by(stream=stream, label=label).group_by(labels.c.value)
    rows = connection.execute(query.order_by(func.count().desc(), labels.c.value).limit(most)).all()
    return Values({value: count for value, count, _ in rows}, rows[0][2] if rows else 0)


def count_devices(
    connection: Connection, stream: int, condition: Condition | None, most: int | None = None
) -> int:
    """How many devices meet the condition, or have any label at all, counting up to `most`."""
    if condition is None:
        query = select(labels.c.device).filter_by(stream=stream).distinct()
    else:
        query = _meeting(stream, condition)
    counted = select(func.count()).select_from(query.limit(most).subquery())
    return connection.execute(counted).scalar_one()


def find_segment(connection: Connection, stream: int, where: tuple[Condition, ...]) -> Integers:
    """The ascending numbers of the devices that meet all the conditions, and have reported."""
    if len(where) > 1:
        # Start from the rarest, so that the cost follows the segment and not the fleet.
        where = tuple(sorted(where, key=lambda each: count_devices(connection, stream, each)))
    number = select(devices.c.number).filter_by(stream=stream, name=labels.c.device)
    query = _meeting(stream, where[0])
    for label, value in where[1:]:
        other = labels.alias()
        its_value = select(other.c.value).filter_by(
            stream=stream, device=labels.c.device, label=label
        )
        query = query.where(its_value.scalar_subquery() == value)
    # As one text, since a row for each device would cost more than finding it.
    listing = func.aggregate_strings(number.scalar_subquery().cast(Text), ",")
    listed = connection.scalar(query.with_only_columns(listing, maintain_column_froms=True))
    return np.sort(np.fromstring(listed or "", np.int64, sep=","))


def _meeting(stream: int, condition: Condition) -> Select[Any]:
    return select(labels.c.device).filter_by(stream=stream, **condition._asdict())
