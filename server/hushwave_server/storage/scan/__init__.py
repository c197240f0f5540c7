"""Reading reports back: as rows, as an export's columns, and as the sums that estimators ask for.

May import `catalog`, `formats` and `db`.
"""

from hushwave_server.storage.scan.exported import ReportColumns, export
from hushwave_server.storage.scan.snapshot import Snapshot
from hushwave_server.storage.scan.stored_reports import StoredReports
from hushwave_server.storage.scan.tile_reader import scan

__all__ = ["ReportColumns", "Snapshot", "StoredReports", "export", "scan"]
