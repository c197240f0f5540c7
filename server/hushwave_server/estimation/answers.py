"""What all answers have in common, whichever question they answer."""

from collections.abc import Sequence
from typing import Any

from hushwave_shared import Stream
from hushwave_shared.results import Finding

# Nothing is estimated from fewer reports: their standard error is unreliable at any α.
LEAST_REPORTS = 32
_NO_REPORTS = "There are no reports: send some, or select others."
# Findings that leave the status as it is. Any other changes what the numbers mean.
_REMARKS = frozenset({"assumed-gaussian", "short-history", "slow-dependence"})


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
        "reason": " ".join(reasons) or None,
        "findings": list(findings),
        "level": level,
        "reports": reports,
        "devices": devices,
        "unit": stream.unit,
        "interval_seconds": stream.interval_seconds,
    }
