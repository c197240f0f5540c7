"""Which method estimates a stream's statistics."""

from hushwave_server.estimation.dependence import efficient, paper, within_epoch
from hushwave_server.estimation.dependence.statistics import Statistics
from hushwave_server.reports.source import Reports
from hushwave_shared.queries import Method


def statistics_of(
    reports: Reports, method: Method, level: float, within_device: bool = False
) -> Statistics:
    if method == "paper":
        return paper.statistics(reports, level)
    if reports.stream.slots_per_report > 1:
        return within_epoch.statistics(reports, level, within_device)
    return efficient.statistics(reports, level, within_device)
