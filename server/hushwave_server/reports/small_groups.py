"""Refusing a selection that would describe a few devices of a fleet."""

from hushwave_server.reports.source import Reports
from hushwave_shared.errors import HushwaveError


class TooFewDevices(HushwaveError):
    """`field` narrows the reports further than the caller may see."""

    def __init__(self, field: str, problem: str) -> None:
        remedy = "select more, or use a read token with the export grant"
        super().__init__(f"{field}: {problem}; {remedy}")
        self.field = field


def check_many_devices(reports: Reports, field: str) -> None:
    """Raise TooFewDevices unless these are the reports of `reports.least_devices`, or of none."""
    if (least := reports.least_devices) <= 1:
        return
    levels = reports.device_levels()
    # No reports describe nobody, and all of them narrow nothing.
    if levels.reports in (0, reports.stream_reports):
        return
    if levels.devices < least:
        raise TooFewDevices(field, f"this selects the reports of fewer than {least} devices")
    # Otherwise a window in which one home alone reported would pass when stretched by a slot.
    if 2 * reports.device_totals()[1][:, 0].max() > levels.reports:
        raise TooFewDevices(field, "most of the selected reports are one device's")
