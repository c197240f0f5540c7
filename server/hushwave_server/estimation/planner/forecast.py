"""The margin that one kernel would give, and the least data that a wanted margin takes."""

import math
from collections.abc import Callable

from hushwave_server.estimation.answers import LEAST_REPORTS
from hushwave_server.estimation.binned.local_bins import LocalBins
from hushwave_server.estimation.kernels import MODELS
from hushwave_server.estimation.uncertainty.jackknife import critical_value
from hushwave_shared import InvalidInput, Stream
from hushwave_shared.durations import DAY, STEP_SECONDS
from hushwave_shared.queries import PlanOptions

# The intervals of ρ come from a jackknife of 16 groups.
_DEGREES_OF_FREEDOM = 15
# Unless told otherwise, the planner counts pairs a day apart, if that is no more lags than this.
_LONGEST_DAILY_LAG = 2048
# Real load's own ρ changes with the weather, and an interval from single readings covers that. So
# its standard error is this many times that of white noise, with a floor that more reports do not
# lower. Both were tuned on the Swiss and the Australian homes at α = 2, over 2 to 182 days.
_LOAD_INFLATION, _LOAD_FLOOR = 1.13, 0.009
_COUNTLESS = 10**30


class Forecast:
    """For a stream with the parameters that a kernel suggests, and no gaps."""

    def __init__(self, kernel_name: str, options: PlanOptions) -> None:
        self._options, model = options, MODELS[kernel_name]
        self._suggestion = suggestion = model.suggest(options)
        self.assumed_distribution = model.assumed_distribution
        self.stream = stream = Stream(
            name="planned",
            alpha=options.alpha,
            kernel=suggestion.kernel,
            interval_seconds=options.interval_seconds,
        )
        self._is_sketch = stream.slots_per_report > 1
        daily = DAY // (options.interval_seconds or DAY)
        self.lag = options.lag or (daily if 1 <= daily <= _LONGEST_DAILY_LAG else 1)
        is_dependence = options.quantity == "autocorrelation"
        self.lacks_lag = (
            is_dependence and self._is_sketch and 2 * (options.lag or 1) > stream.slots_per_report
        )
        self._quantile = float(
            critical_value(_DEGREES_OF_FREEDOM if is_dependence else math.inf, options.level)
        )
        self._bins = _profile_bins(stream) if options.quantity == "profile" else 1
        self.step_slots = _step_slots(options) if options.quantity == "series" else None

    def reports_in(self, devices: int, days: int) -> int:
        assert self.stream.seconds_per_report is not None
        return devices * (days * DAY // self.stream.seconds_per_report)

    def days_for(self, devices: int, reports: int) -> int:
        assert self.stream.seconds_per_report is not None
        reports_each = -(-reports // devices)
        return -(-reports_each * self.stream.seconds_per_report // DAY)

    def margin(self, devices: int, reports: int) -> float:
        """Half the width of the interval. Infinite if the reports tell nothing."""
        samples, suggestion = self._samples(devices, reports), self._suggestion
        if samples <= 0:
            return math.inf
        if self._options.quantity != "autocorrelation":
            return self._quantile * suggestion.reading_noise / math.sqrt(samples)
        error = suggestion.noise_ratio / math.sqrt(samples)
        if suggestion.is_like_load and self.stream.interval_seconds and not self._is_sketch:
            error = math.hypot(_LOAD_INFLATION * error, _LOAD_FLOOR)
        return self._quantile * error

    def reaches(self, margin: float, devices: int, reports: int) -> bool:
        return reports >= LEAST_REPORTS and self.margin(devices, reports) <= margin

    def best_margin(self, devices: int) -> float:
        """However long they report."""
        return self.margin(devices, _COUNTLESS)

    def reports_needed(self, margin: float, devices: int) -> int | None:
        return _least(lambda reports: self.reaches(margin, devices, reports))

    def devices_needed(self, margin: float, days: int | None) -> int | None:
        """To reach the margin in so many days, or else in any time."""

        def are_enough(devices: int) -> bool:
            reports = _COUNTLESS if days is None else self.reports_in(devices, days)
            return self.reaches(margin, devices, reports)

        return _least(are_enough)

    def _samples(self, devices: int, reports: int) -> float:
        """How many reports, or pairs of them, the quantity is a mean of."""
        per_report = self.stream.slots_per_report
        slots_each = reports // devices * per_report
        if self._options.quantity == "autocorrelation":
            if self._is_sketch:
                return 0 if self.lacks_lag else reports
            # A pair is two reports of one device, so a device's first `lag` reports end none.
            return reports - devices * self.lag
        if self.step_slots is not None:
            # Later steps tell nothing about this one.
            return devices * self.step_slots / per_report if slots_each >= self.step_slots else 0
        return reports / self._bins if slots_each >= self._bins or self._bins == 1 else 0


def _profile_bins(stream: Stream) -> int:
    try:
        return LocalBins(stream, "day").count
    except InvalidInput as error:
        raise InvalidInput("interval_seconds", f"the profile of {error.problem}") from None


def _step_slots(options: PlanOptions) -> float:
    if options.step == "slot":
        return 1
    assert options.interval_seconds is not None
    if options.interval_seconds > STEP_SECONDS[options.step]:
        raise InvalidInput("step", "is shorter than a slot; use slot")
    return STEP_SECONDS[options.step] / options.interval_seconds


def _least(is_enough: Callable[[int], bool]) -> int | None:
    """The least count that is enough, by bisection. `bisect` itself stops at 2⁶³."""
    too_few, enough = 0, _COUNTLESS
    if not is_enough(enough):
        return None
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        too_few, enough = (too_few, middle) if is_enough(middle) else (middle, enough)
    return enough
