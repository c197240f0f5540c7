"""What a method finds in the reports, before it is cut to the shape of an answer."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hushwave_server.estimation.uncertainty.jackknife import Quantity
from hushwave_shared import InvalidInput, Stream
from hushwave_shared.arrays import Integers
from hushwave_shared.results import Histogram, Interval

_NO_REPORTS = "There are no reports: send some, or select others."
NO_PAIRS = "No device has two reports within max_lag slots of each other: send runs of slots."


@dataclass
class Statistics:
    """None stands for what the reports cannot tell, and `reasons` says why."""

    pairs: Integers  # by lag from 0, as are the quantities
    reasons: list[str] = field(default_factory=list)
    reports_needed: int | None = None
    mean: Interval | None = None
    variance: Interval | None = None
    between_devices: Interval | None = None
    histogram: Histogram | None = None
    correlation: Quantity | None = None
    covariance: Quantity | None = None


def autocovariance(correlation: Quantity, variance: Quantity) -> Quantity:
    """The product of the two, with errors to first order."""
    plain = correlation.linearized
    centre = plain.pivot.clip(-1, 1)
    return Quantity(
        value=variance.value * plain.value.clip(-1, 1),
        pivot=variance.pivot * plain.pivot,
        errors=variance.value * plain.errors + np.outer(variance.errors, centre),
        degrees_of_freedom=plain.degrees_of_freedom,
        model_error=variance.value * plain.model_error,
    )


def unknown_lags(correlation: Quantity) -> list[str]:
    """The reason for the lags that are null, if any are."""
    (lags,) = np.isnan(correlation.value).nonzero()
    if not lags.size:
        return []
    which = f"Lag {lags[0]} has" if lags.size == 1 else f"{lags.size} lags, from {lags[0]} on, have"
    return [f"{which} too few pairs of reports from one device: it takes longer runs of slots."]


def answer_fields(
    stream: Stream, reports: int, devices: int, level: float, reasons: list[str], has_estimate: bool
) -> dict[str, Any]:
    """The fields of an `Answer`. `has_estimate` is whether its main part is there."""
    status = "insufficient" if not has_estimate else "partial" if reasons else "ok"
    return {
        "status": status if reports else "empty",
        "reason": (" ".join(reasons) or None) if reports else _NO_REPORTS,
        "level": level,
        "reports": reports,
        "devices": devices,
        "unit": stream.unit,
        "interval_seconds": stream.interval_seconds,
    }


def checked_lag(stream: Stream, lag: int | None, name: str) -> int:
    """By default, the stream's longest."""
    if lag is not None and lag > stream.max_lag:
        raise InvalidInput(name, f"must be at most {stream.max_lag}, the stream's max_lag")
    return stream.max_lag if lag is None else lag
