"""From a selection to its reports: without the export grant, never those of a few devices."""

from hushwave_server.reports.small_groups import check_many_devices
from hushwave_server.service.labels import check_conditions
from hushwave_server.storage import Snapshot, StoredReports
from hushwave_shared import InvalidInput, Stream
from hushwave_shared.limits import MIN_SELECTED_DEVICES
from hushwave_shared.part_of_week import WHOLE_WEEK
from hushwave_shared.queries import (
    EVERYTHING,
    ComparisonQuery,
    LevelOptions,
    Selection,
    SelectionQuery,
)
from hushwave_shared.results import Answer, Finding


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
            check_many_devices(reports, prefix + _narrowing_parameter(selection))
    return reports


def _narrowing_parameter(selection: Selection) -> str:
    return "where" if selection.where else "from" if selection.start else "to"


def explain_empty(snapshot: Snapshot, query: SelectionQuery, answer: Answer) -> Answer:
    """Blame an empty answer on its selection, if the stream itself has reports."""
    if answer.status != "empty" or not snapshot.devices:
        return answer
    if query.device is None or snapshot.has_device(query.device):
        reason = "The stream has reports, but none in this selection: widen it."
        return answer.model_copy(update={"reason": reason})
    reason = "No device of this name has reported to this stream: check its spelling and its case."
    findings = [Finding(code="unknown-device", message=reason)]
    return answer.model_copy(update={"reason": reason, "findings": findings})


def is_of_whole_stream(query: SelectionQuery, stream: Stream) -> bool:
    """Whether the question selects nothing, so that stored sums answer it."""
    is_whole_week = not isinstance(query, LevelOptions) or query.part_of_week == WHOLE_WEEK
    return is_whole_week and all(part.selection(stream) == EVERYTHING for part in query.parts())


def check_apart(snapshot: Snapshot, query: ComparisonQuery) -> None:
    """Refuse two selections that share a report: its noise would count twice, and not cancel."""
    first, other = (part.selection(snapshot.stream.parameters) for part in query.parts())
    devices, where = {first.device, other.device} - {None}, {*first.where, *other.where}
    start, stop = max(first.start, other.start), min(first.stop, other.stop)
    if (
        start >= stop
        or len(devices) > 1
        or len({condition.label for condition in where}) < len(where)
        or not query.part_of_week.overlaps(query.other_part_of_week)
    ):
        return
    both = Selection(start, stop, next(iter(devices), None), tuple(sorted(where)))
    if next(snapshot.reports(both).scan(), None) is not None:
        raise InvalidInput(
            "other_where" if query.other_where else "other_from",
            "the two selections overlap; set the other apart from the first by its window "
            "(other_from, other_to), its devices (other_where) or its part of the week "
            "(other_days, other_hours)",
        )
