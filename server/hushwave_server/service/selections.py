"""From a selection to its reports: without the export grant, never those of a few devices."""

from hushwave_server.service.errors import AccessDenied
from hushwave_server.service.labels import check_conditions
from hushwave_server.storage import Snapshot, StoredReports
from hushwave_shared.limits import MIN_SELECTED_DEVICES
from hushwave_shared.queries import EVERYTHING, Selection

_REMEDY = "select more, or use a read token with the export grant"


def select_reports(
    snapshot: Snapshot, selection: Selection, may_export: bool, prefix: str = ""
) -> StoredReports:
    """The selected reports, if the caller may ask about them.

    `prefix` starts the name of the parameter that an error blames, as "other_" does in other_where.
    """
    check_conditions(snapshot, selection.where, may_export, f"{prefix}where")
    reports = snapshot.reports(selection)
    if not may_export and snapshot.devices >= MIN_SELECTED_DEVICES:
        reports.least_devices = MIN_SELECTED_DEVICES
        if selection != EVERYTHING:
            _check_many_devices(reports, prefix + _narrowing_parameter(selection))
    return reports


def _check_many_devices(reports: StoredReports, field: str) -> None:
    levels = reports.device_levels()
    # No reports describe nobody, and all of them narrow nothing.
    if levels.reports in (0, reports.stream_reports):
        return
    if levels.devices < MIN_SELECTED_DEVICES:
        raise AccessDenied(
            f"this selects the reports of fewer than {MIN_SELECTED_DEVICES} devices; {_REMEDY}",
            field,
        )
    # Otherwise a window in which one home alone reported would pass when stretched by a slot.
    if 2 * reports.device_totals()[1][:, 0].max() > levels.reports:
        raise AccessDenied(f"most of the selected reports are one device's; {_REMEDY}", field)


def _narrowing_parameter(selection: Selection) -> str:
    return "where" if selection.where else "from" if selection.start else "to"
