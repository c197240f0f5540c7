"""The plan: for each kernel, what the analyst's question takes, and which kernel to choose."""

import math

from hushwave_server.estimation.kernels import MODELS
from hushwave_server.estimation.planner import advice
from hushwave_server.estimation.planner.forecast import Forecast
from hushwave_shared import InvalidInput
from hushwave_shared.queries import PlanOptions
from hushwave_shared.results import KernelPlan, Plan

_FIRST_RELEASE_OPTIONS = {"alpha", "margin", "reports", "mean", "deviation", "low", "high", "level"}

_GAUSSIAN = "Right only for Gaussian readings, which household load is not."
_SKETCH = "A report covers an epoch. Its ρ is that within an epoch, and it gives no totals."


def plan(options: PlanOptions) -> Plan:
    """For each kernel, the days and reports that a margin takes, or the margin that they give.

    A margin is half the width of the interval of `options.quantity` at `options.level`, with no
    gaps. `mean`, `deviation`, `low` and `high` are in the readings' unit, and shape the suggested
    kernels. Without `devices`, all the reports are taken to be one device's.

        homes = {"low": 0, "high": 2, "interval_seconds": 1800, "devices": 5000}
        answer = plan(PlanOptions(alpha=2, quantity="profile", margin=0.05, **homes))
        answer.recommended, [(each.kernel.name, each.days) for each in answer.kernels]
    """
    if options.kernel is not None and options.kernel not in MODELS:
        raise InvalidInput("kernel", f"must be one of {', '.join(MODELS)}")
    names = [options.kernel] if options.kernel else list(MODELS)
    forecasts = {name: Forecast(name, options) for name in names}
    recommended = why = None
    if options.kernel is None:
        recommended, why = advice.recommendation(options, forecasts["sketch"], forecasts["range"])
        if _can_be_from_first_release(options):
            del forecasts["sketch"]
    return Plan(
        alpha=options.alpha,
        level=options.level,
        quantity=options.quantity,
        step=options.step if options.quantity == "series" else None,
        lag=forecasts[names[0]].lag if options.quantity == "autocorrelation" else None,
        devices=options.devices,
        mean=options.readings.mean,
        deviation=options.readings.deviation,
        recommended=recommended,
        why=why,
        kernels=[_plan_for(forecast, options) for forecast in forecasts.values()],
    )


def _can_be_from_first_release(options: PlanOptions) -> bool:
    """Whether release 0.1's client can have asked. It fails on a plan with a kernel new to it."""
    return options.model_dump(exclude_defaults=True).keys() <= _FIRST_RELEASE_OPTIONS


def _plan_for(forecast: Forecast, options: PlanOptions) -> KernelPlan:
    stream, is_series = forecast.stream, options.quantity == "series"
    devices_needed = None
    if (allowed := advice.days_allowed(options)) or is_series:
        devices_needed = forecast.devices_needed(advice.wanted_margin(options), allowed)
    # A step's margin depends on the fleet alone, so without one, plan for the least that would do.
    devices = options.devices or (is_series and devices_needed) or 1
    reports = _reports(forecast, options, devices)
    days = None
    if reports and stream.interval_seconds and (options.devices or is_series):
        days = forecast.days_for(devices, reports)
        reports = options.reports or forecast.reports_in(devices, days)
    margin = forecast.best_margin(devices) if reports is None else forecast.margin(devices, reports)
    return KernelPlan(
        kernel=stream.kernel,
        model=forecast.assumed_distribution,
        reports=reports,
        margin=margin if math.isfinite(margin) else None,
        days=days,
        devices_needed=devices_needed,
        privacy=str(stream.privacy_loss),
        privacy_per_year=stream.privacy_loss.per_year,
        note=" ".join(_notes(forecast, options, reports, margin)) or None,
    )


def _reports(forecast: Forecast, options: PlanOptions, devices: int) -> int | None:
    """As many as are given, or as the goal takes. None if no number reaches it."""
    if options.margin is not None:
        return forecast.reports_needed(options.margin, devices)
    if options.days is not None:
        return forecast.reports_in(devices, options.days)
    return options.reports or forecast.reports_needed(forecast.best_margin(devices), devices)


def _notes(
    forecast: Forecast, options: PlanOptions, reports: int | None, margin: float
) -> list[str]:
    notes = []
    is_sketch = forecast.stream.slots_per_report > 1
    if forecast.lacks_lag:
        notes.append("The lag is over half an epoch: choose a longer epoch.")
    elif reports is None and options.quantity == "series":
        notes.append("More days do not narrow a step: that takes more devices, or a longer step.")
    elif reports is None:
        notes.append(
            f"No number of reports gives less than about ±{margin:.2g}, since the ρ of real load "
            "changes with the weather."
        )
    elif math.isinf(margin):
        span = {"autocorrelation": f"{forecast.lag + 1:,} slots", "profile": "a day"}
        least = "a whole epoch" if is_sketch else span.get(options.quantity, "a whole step")
        notes.append(f"This tells nothing: each device must report for at least {least}.")
    if forecast.assumed_distribution == "gaussian":
        notes.append(_GAUSSIAN)
    return [*notes, _SKETCH] if is_sketch else notes
