"""What all answers have in common, whichever question they answer."""

from collections.abc import Sequence
from typing import Any

from hushwave_server.reports.source import Reports
from hushwave_shared import Stream
from hushwave_shared.results import Finding

# Nothing is estimated from fewer reports: their standard error is unreliable at any α.
LEAST_REPORTS = 32
_NO_REPORTS = "There are no reports yet: send some."
# Findings that leave the status as it is. Any other changes what the numbers mean.
_REMARKS = frozenset(
    {"assumed-gaussian", "these-readings", "short-history", "slow-dependence", "within-epoch"}
)
# A few conflicts are ordinary, as when a meter loses its state. A rerun gives far more.
_MATERIAL_CONFLICT_SHARE, _LEAST_CONFLICTS = 0.02, 10


def conflict_findings(reports: Reports) -> list[Finding]:
    """The finding that many of the stream's reports were ignored, if they were."""
    if reports.conflicts < max(_MATERIAL_CONFLICT_SHARE * reports.stream_reports, _LEAST_CONFLICTS):
        return []
    message = (
        f"{reports.conflicts:,} reports came for slots of this stream that already had a different "
        "one. The first ones stand, and this answer is of those. Send a rerun to a new stream, and "
        "give each device a name of its own."
    )
    return [Finding(code="conflicts", message=message)]


def answer_fields(
    stream: Stream,
    reports: int,
    devices: int,
    level: float,
    reasons: list[str],
    has_estimate: bool,
    findings: Sequence[Finding] = (),
) -> dict[str, Any]:
    """The fields of an `Answer`, with its status.

    `reasons` are sentences that explain its nulls. `has_estimate` is whether its main part, such as
    the autocorrelation or the curve of a profile, is there. The messages of `findings` lead the
    reason, so that a program that reads only `status` and `reason` is warned too.
    """
    reasons = [each.message for each in findings if each.code not in _REMARKS] + reasons
    if not reports:
        status, reasons, findings = "empty", [_NO_REPORTS], []
    elif not has_estimate:
        status = "insufficient"
    else:
        status = "partial" if reasons else "ok"
    return {
        "status": status,
        "reason": " ".join(dict.fromkeys(reasons)) or None,
        "findings": list(findings),
        "level": level,
        "reports": reports,
        "devices": devices,
        "unit": stream.unit,
        "interval_seconds": stream.interval_seconds,
    }
