"""One stream at one moment: its labels, and any selections of its reports."""

from collections.abc import Callable

from sqlalchemy import Connection

from hushwave_server.storage.catalog import devices, labels, streams
from hushwave_server.storage.catalog.streams import StoredStream
from hushwave_server.storage.scan.segment_reports import SegmentReports
from hushwave_server.storage.scan.stored_reports import StoredReports
from hushwave_shared.labels import Condition
from hushwave_shared.queries import Selection


class Snapshot:
    """All that is read through it is of the same moment, so two selections can be compared."""

    def __init__(
        self, connection: Connection, stream: StoredStream, before_long_scan: Callable[[], None]
    ) -> None:
        self.stream = stream
        self.devices: int = streams.read_row(connection, stream).devices  # those with reports
        self._connection, self._before_long_scan = connection, before_long_scan

    def reports(self, selection: Selection) -> StoredReports:
        kind = SegmentReports if selection.where or selection.device is not None else StoredReports
        return kind(self._connection, self.stream, selection, self._before_long_scan)

    def has_device(self, name: str) -> bool:
        return bool(devices.find_numbers(self._connection, self.stream.key, [name.encode()]))

    def label_names(self) -> list[str]:
        return labels.names(self._connection, self.stream.key)

    def label_values(self, label: str, most: int) -> labels.Values:
        """The `most` commonest values of a label."""
        return labels.values(self._connection, self.stream.key, label, most)

    def count_labelled(self, condition: Condition | None, most: int) -> int:
        """How many devices meet the condition, or have any label at all, counting up to `most`."""
        return labels.count_devices(self._connection, self.stream.key, condition, most)
