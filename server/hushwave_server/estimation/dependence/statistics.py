"""What a method estimates, at every lag of the stream, before it becomes an answer."""

from dataclasses import dataclass, field

import numpy as np

from hushwave_server.estimation.uncertainty.grouping import Grouping
from hushwave_server.estimation.uncertainty.jackknife import Quantity
from hushwave_shared import InvalidInput, Stream
from hushwave_shared.arrays import Integers
from hushwave_shared.results import Clipped, Finding, Histogram, Interval, Quantiles

NO_PAIRS = "No device has two reports within max_lag slots of each other: send runs of slots."
# The jackknife's own error is uncertain by about this factor, so less widening is not reported.
_NOTABLE_WIDENING = 1.5


@dataclass
class Statistics:
    """In the readings' units. None marks what cannot be estimated, and `reasons` says why."""

    pairs: Integers  # by lag from 0, as are `correlation` and `covariance`
    devices: int
    reasons: list[str] = field(default_factory=list)
    reports_needed: int | None = None
    mean: Interval | None = None
    variance: Interval | None = None
    between_devices: Interval | None = None
    histogram: Histogram | None = None
    clipped: Clipped | None = None
    quantiles: Quantiles | None = None
    correlation: Quantity | None = None
    covariance: Quantity | None = None
    findings: list[Finding] = field(default_factory=list)
    noise_ratio: float = np.inf  # as in `Fit`
    grouped_by_time: bool = True  # or else by device, which hides what the devices share
    # The rest need be given only where a report covers an epoch.
    reports: int = 0
    history_slots: float = 0  # for how long a device reports, on average
    scale: Interval | None = None  # `covariance` at lag 0, if that is not `variance`
    independent_correlation: float = 0  # what independent readings give at every lag

    def __post_init__(self) -> None:
        self.reports = self.reports or int(self.pairs[0])
        self.history_slots = self.history_slots or self.reports / max(self.devices, 1)


def grouping_findings(grouping: Grouping) -> list[Finding]:
    """What the reader must know about the intervals that these groups give."""
    if not grouping.is_by_time:
        message = (
            "The history is too short to show how the readings vary from day to day, so the "
            "intervals speak of these days alone. They treat the devices as a sample, and leave "
            "out whatever all of them share, such as the weather."
        )
        return [Finding(code="short-history", message=message)]
    if grouping.widening < _NOTABLE_WIDENING:
        return []
    message = (
        "The readings drift slowly for the length of their history, as seasons or a trend would "
        f"make them. So intervals are widened, the mean's about {grouping.widening:.1f} times. "
        "They say where the level may lie in the long run. For the mean of just these days, which "
        "is known far more closely, ask for the series or the profile."
    )
    return [Finding(code="slow-dependence", message=message)]


def autocovariance(correlation: Quantity, variance: Quantity) -> Quantity:
    """γ(h) = ρ(h)·γ(0), with errors to first order (the delta method)."""
    linearized = correlation.linearized
    midpoint = linearized.pivot.clip(-1, 1)
    return Quantity(
        value=variance.value * linearized.value.clip(-1, 1),
        pivot=variance.pivot * linearized.pivot,
        errors=variance.value * linearized.errors + np.outer(variance.errors, midpoint),
        degrees_of_freedom=linearized.degrees_of_freedom,
        model_error=variance.value * linearized.model_error,
        drift=np.hypot(variance.value * linearized.drift, variance.drift * midpoint),
    )


def null_lag_reasons(correlation: Quantity) -> list[str]:
    """The reason for the lags that are null, if any are."""
    (lags,) = np.isnan(correlation.value).nonzero()
    if not lags.size:
        return []
    which = f"Lag {lags[0]} has" if lags.size == 1 else f"{lags.size} lags, from {lags[0]} on, have"
    return [f"{which} too few pairs of reports from one device: it takes longer runs of slots."]


def checked_lag(stream: Stream, lag: int | None, name: str) -> int:
    """The lag given as the option `name`, or the stream's longest if none was given."""
    if lag is not None and lag > stream.max_lag:
        raise InvalidInput(name, f"must be at most {stream.max_lag}, the stream's max_lag")
    return stream.max_lag if lag is None else lag
