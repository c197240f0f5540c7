"""Changing labels. The stream is locked meanwhile, so that no erasure can miss one."""

from collections import defaultdict

from hushwave_server.storage.catalog import devices, labels, streams
from hushwave_server.storage.catalog.streams import StoredStream
from hushwave_server.storage.db.database import Database
from hushwave_shared.labels import Labelled, LabelsByDevice


def set_labels(database: Database, stream: StoredStream, by_device: LabelsByDevice) -> Labelled:
    """Make all these changes, or none. An erased device gets no labels."""
    # In order, so that neighbouring rows are written together.
    by_name = {name.encode(): by_device[name] for name in sorted(by_device)}
    with database.lock(stream.key) as connection:
        streams.read_progress(connection, stream)
        known = devices.find_numbers(connection, stream.key, list(by_name))
        erased = devices.find_erased(connection, stream, list(by_name))
        for name in erased:
            del by_name[name]
        by_label: dict[str, dict[bytes, str | None]] = defaultdict(dict)
        for name, of_device in by_name.items():
            for label, value in of_device.items():
                by_label[label][name] = value
        with database.write() as writer:
            labels.set_values(writer, stream.key, by_label)
    return Labelled(
        devices=len(by_name), without_reports=len(by_name.keys() - known), erased=len(erased)
    )


def remove_label(database: Database, stream: StoredStream, label: str) -> int:
    """Take a label off every device, and count them. It goes in steps, to let ingest go on."""
    total = 0
    while True:
        with database.lock(stream.key), database.write() as writer:
            streams.read_progress(writer, stream)
            removed = labels.remove_some(writer, stream.key, label)
        if not removed:
            return total
        total += removed
