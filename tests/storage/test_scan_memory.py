"""The limit on concurrent scans counts on how much memory each one holds."""

import tracemalloc

from hushwave_server import estimation
from hushwave_server.storage import Store
from tests.support.reports import append, create, fleet_reports


def test_a_scan_that_places_each_report_holds_about_100_mb(sqlite_url):
    with Store(sqlite_url) as store:
        stored = create(store, max_lag=2, interval_seconds=60, origin="2024-01-01T00:00:00Z")
        home = fleet_reports(stored.parameters, 1, 400_000)
        append(store, stored, *(home._replace(device=name) for name in "abcdefgh"))
        with store.reports(stored) as reports:
            # Too few to show, which a profile finds out by counting each home's reports.
            reports.least_devices = 10
            tracemalloc.start()
            try:
                assert estimation.profile(reports).mean is None
                assert tracemalloc.get_traced_memory()[1] < 120 * 2**20
            finally:
                tracemalloc.stop()
