"""Each answer as the rows of a table, unrounded, for CSV and for pandas."""

from typing import Any

from hushwave_client.analyst.render.formatting import period_slots
from hushwave_shared import results
from hushwave_shared.tables import Row, rows_of, series_columns

# The fields of an estimate that hold numbers, in the order of its table.
QUANTITIES = (
    "mean",
    "variance",
    "between_devices",
    "autocorrelation",
    "autocovariance",
    "spectrum",
    "histogram",
    "quantiles",
    "clipped",
)
DIFFERENCES = ("mean", "profile", "autocorrelation")  # likewise of a comparison


def of_estimate(estimate: results.Estimate) -> list[Row]:
    """Every known quantity in one long table, whose first column names the quantity."""
    return [
        {"quantity": quantity, **row}
        for quantity in QUANTITIES
        if getattr(estimate, quantity) is not None
        for row in of_quantity(estimate, quantity)
    ]


def of_quantity(estimate: results.Estimate, quantity: str) -> list[Row]:
    """One of `QUANTITIES`, which must be known: a row for each lag, frequency or bin."""
    match part := getattr(estimate, quantity):
        case results.Autocorrelation():
            smoothed = {} if part.smoothed is None else {"smoothed": part.smoothed}
            return _band_rows(part, smoothed, lag=part.lag, pairs=part.pairs)
        case results.Autocovariance():
            return _band_rows(part, lag=part.lag)
        case results.Spectrum():
            periods = {"period_slots": period_slots(part)}
            if estimate.interval_seconds:
                periods["period_seconds"] = periods["period_slots"] * estimate.interval_seconds
            return _band_rows(part, frequency=part.frequency, **periods)
        case results.Histogram():
            return _band_rows(part, bin_start=part.edges[:-1], bin_end=part.edges[1:])
        case results.Quantiles():
            return _band_rows(part, probability=part.probability)
        case results.Clipped():
            return [{"side": side, **share.model_dump()} for side, share in part]
    return [part.model_dump()]


def of_profile(profile: results.Profile) -> list[Row]:
    if (curve := profile.mean) is None:
        return []
    return _band_rows(curve, label=curve.label, seconds=curve.seconds, reports=curve.reports)


def of_series(series: results.Series) -> list[Row]:
    return rows_of(series_columns(series))


def of_comparison(comparison: results.Comparison) -> list[Row]:
    """Every known difference in one long table, and a last row whose value is the p-value."""
    test = (
        [] if comparison.p_value is None else [{"quantity": "p_value", "value": comparison.p_value}]
    )
    return [
        {"quantity": quantity, **row}
        for quantity in DIFFERENCES
        if getattr(comparison, quantity) is not None
        for row in of_difference(comparison, quantity)
    ] + test


def of_difference(comparison: results.Comparison, quantity: str) -> list[Row]:
    """One of `DIFFERENCES`, which must be known. A mean has both selections' own beside it."""
    part = getattr(comparison, quantity)
    if quantity == "autocorrelation":
        return _band_rows(part, lag=part.lag)
    sides = {
        name: getattr(getattr(comparison, name), quantity).value for name in ("first", "other")
    }
    if quantity == "profile":
        return _band_rows(part, sides, label=part.label, seconds=part.seconds)
    return [part.model_dump() | sides]


def of_lag_test(test: results.LagTest) -> list[Row]:
    interval = test.estimate.model_dump() if test.estimate else {}
    return [_own_fields(test, "estimate") | interval]


def of_independence_test(test: results.IndependenceTest) -> list[Row]:
    return [_own_fields(test)]


def of_plan(plan: results.Plan) -> list[Row]:
    """A row for each kernel, with a column for each of its parameters."""
    return [
        each.model_dump()
        | {"kernel": each.kernel.name, "recommended": each.kernel.name == plan.recommended}
        | each.kernel.model_dump(exclude={"name"})
        for each in plan.kernels
    ]


def _band_rows(
    band: results.Band, last_columns: dict[str, Any] | None = None, /, **first_columns: Any
) -> list[Row]:
    columns = first_columns | {"value": band.value, "low": band.low, "high": band.high}
    return rows_of(columns | (last_columns or {}))


def _own_fields(answer: results.Answer, *without: str) -> Row:
    """The fields that this kind of answer adds to those of every answer."""
    return answer.model_dump(exclude={*results.Answer.model_fields, *without})
