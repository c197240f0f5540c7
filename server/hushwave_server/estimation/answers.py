"""What all answers have in common, whichever question they answer."""

from typing import Any

from hushwave_shared import Stream

# Nothing is estimated from fewer reports: their standard error is unreliable at any α.
LEAST_REPORTS = 32
_NO_REPORTS = "There are no reports: send some, or select others."


def answer_fields(
    stream: Stream, reports: int, devices: int, level: float, reasons: list[str], has_estimate: bool
) -> dict[str, Any]:
    """The fields of an `Answer`, with its status.

    `reasons` are sentences that explain its nulls. `has_estimate` is whether its main part, such as
    the autocorrelation or the curve of a profile, is there.
    """
    if not reports:
        status, reasons = "empty", [_NO_REPORTS]
    elif not has_estimate:
        status = "insufficient"
    else:
        status = "partial" if reasons else "ok"
    return {
        "status": status,
        "reason": " ".join(reasons) or None,
        "level": level,
        "reports": reports,
        "devices": devices,
        "unit": stream.unit,
        "interval_seconds": stream.interval_seconds,
    }
