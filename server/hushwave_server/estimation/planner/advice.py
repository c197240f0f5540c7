"""Which kernel to recommend: `sketch` where the fleet is large enough for it, or else `range`."""

from hushwave_server.estimation.planner.forecast import Forecast
from hushwave_shared.queries import PlanOptions

# How long an analyst is taken to wait for an answer, unless the plan says: one season.
_USUAL_DAYS = 91
# The margins taken to be useful, unless the plan names one. A mean's is in deviations of a reading.
_USEFUL_CORRELATION_MARGIN, _USEFUL_MEAN_MARGIN = 0.05, 0.1


def days_allowed(options: PlanOptions) -> int | None:
    return options.days or (_USUAL_DAYS if options.interval_seconds else None)


def wanted_margin(options: PlanOptions) -> float:
    if options.margin is not None:
        return options.margin
    if options.quantity == "autocorrelation":
        return _USEFUL_CORRELATION_MARGIN
    return _USEFUL_MEAN_MARGIN * options.readings.deviation


def recommendation(options: PlanOptions, sketch: Forecast, single: Forecast) -> tuple[str, str]:
    """A kernel's name, and why. `single` is the forecast for `range`."""
    margin, days = wanted_margin(options), days_allowed(options)
    if days is None:
        return "range", (
            "range assumes nothing about the readings, and suits a fleet of any size. sketch gives "
            "away far less, but needs a large fleet: give the devices and the interval to see if "
            "yours is one."
        )
    needed = sketch.devices_needed(margin, days)
    goal = f"±{margin:.3g} within {days:,} days"
    costs = (
        f"sketch spends {sketch.stream.privacy_loss}. range spends {single.stream.privacy_loss}."
    )
    if needed is None:
        return "range", f"No fleet gives {goal} with sketch's epochs. {costs}"
    size = f"For {goal}, sketch needs at least {needed:,} devices"
    if options.devices is None:
        return "range", f"{size}. Take it instead if you have that many. {costs}"
    size += f", and you have {options.devices:,}"
    if options.devices >= needed:
        return "sketch", f"{size}. It gives away far less than range. {costs}"
    if sketch.best_margin(options.devices) <= margin < single.best_margin(options.devices):
        return "sketch", f"{size}. It will take longer, but range never gets there. {costs}"
    return "range", f"{size}. range learns more from each device, and gives away more. {costs}"
