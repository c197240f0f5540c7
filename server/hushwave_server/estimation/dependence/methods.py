"""Which method estimates a stream's statistics."""

from hushwave_server.estimation.dependence import efficient, paper, within_epoch
from hushwave_server.estimation.dependence.few_devices import without_lags_of_few_devices
from hushwave_server.estimation.dependence.statistics import Statistics
from hushwave_server.reports.source import Reports
from hushwave_shared.queries import Method


def statistics_of(
    reports: Reports, method: Method, level: float, within_device: bool = False
) -> Statistics:
    if method == "paper":
        return without_lags_of_few_devices(reports, paper.statistics(reports, level))
    if reports.stream.slots_per_report > 1:
        # Every lag comes from the same reports here.
        return within_epoch.statistics(reports, level, within_device)
    return without_lags_of_few_devices(reports, efficient.statistics(reports, level, within_device))
