"""Each answer as a few lines for a terminal."""

import textwrap
from collections.abc import Iterator, Sequence

import numpy as np

from hushwave_client.analyst.render import formatting
from hushwave_client.analyst.render.formatting import table, with_unit
from hushwave_shared import results
from hushwave_shared.durations import (
    DAY,
    WEEKDAYS,
    duration_in_prose,
)

_WIDTH = 80
_BAR_WIDTH = 20
_EIGHTHS = " ▁▂▃▄▅▆▇█"
_DAY = DAY
_TELLING_SECONDS = (3600, 6 * 3600, 12 * 3600, _DAY, 7 * _DAY, 28 * _DAY, 364 * _DAY)
_TELLING_LAGS = (5, 10, 20, 50, 100)
_MOST_PEAKS = 5
_ASSUMPTIONS = {"gaussian": "Gaussian readings", "none": "no particular distribution"}


def of_estimate(estimate: results.Estimate) -> str:
    how = f"Method: {estimate.method}, assuming {_ASSUMPTIONS[estimate.model]}."
    if estimate.within_device:
        how += " Each device's own level is taken out."
    rows = [*_moment_rows(estimate), *_lag_rows(estimate), *_histogram_rows(estimate)]
    if not rows:
        return _report(estimate)
    return _report(estimate, _cycles(estimate), _interval_table(estimate, rows), _wrapped(how))


def _moment_rows(estimate: results.Estimate) -> Iterator[tuple[str, ...]]:
    for name, interval in (
        (with_unit("Mean", estimate.unit), estimate.mean),
        (with_unit("Variance", formatting.squared(estimate.unit)), estimate.variance),
        ("  share between devices", estimate.between_devices),
    ):
        if interval is not None:
            yield name, *formatting.cells(interval)


def _lag_rows(estimate: results.Estimate) -> Iterator[tuple[str, ...]]:
    band, slot = estimate.autocorrelation, estimate.interval_seconds
    if band is None or band.lag.size < 2:
        return
    on_clock = [span // slot for span in _TELLING_SECONDS if slot and span % slot == 0]
    lags = {1, 2, 3, *([lag for lag in on_clock if lag < band.lag.size] or _TELLING_LAGS)}
    yield from ((), ("Autocorrelation",))
    shown = sorted(lags.intersection(band.lag.tolist()))
    for lag, cells in zip(shown, formatting.cells_at(band, shown), strict=True):
        yield f"  {_lag_name(lag, slot)}", *cells, _bar(band.value[lag])


def _histogram_rows(estimate: results.Estimate) -> Iterator[tuple[str, ...]]:
    if (band := estimate.histogram) is not None:
        yield from ((), ("Share of readings at the ends",))
        lowest, highest = formatting.cells_at(band, [0, -1])
        yield f"  below {band.edges[1]:.4g}", *lowest
        yield f"  above {band.edges[-2]:.4g}", *highest


def _cycles(estimate: results.Estimate) -> str | None:
    if estimate.spectrum is None or estimate.method == "paper":
        return None
    labels = [peak.label for peak in estimate.spectrum.peaks]
    if not labels:
        return "No cycle stands out from the noise."
    more = f", and {len(labels) - _MOST_PEAKS} more" if len(labels) > _MOST_PEAKS else ""
    return _wrapped(f"Spectral peaks, strongest first: {', '.join(labels[:_MOST_PEAKS])}{more}")


def of_profile(profile: results.Profile) -> str:
    curve = profile.mean
    if curve is None or np.isnan(curve.value).all():
        return _report(profile)
    top, bottom = int(np.nanargmax(curve.value)), int(np.nanargmin(curve.value))
    highest, lowest = formatting.cells_at(curve, [top, bottom])
    rows = [
        (f"Highest at {curve.label[top]}", *highest),
        (f"Lowest at {curve.label[bottom]}", *lowest),
    ]
    title = f"{with_unit('Mean', profile.unit)} by time of {profile.period}, {profile.timezone}"
    return _report(profile, title, _chart(curve, profile.period), _interval_table(profile, rows))


def _chart(curve: results.ProfileCurve, period: str) -> str:
    """A column for each half hour, from the lowest mean to the highest; a week has a row a day."""
    days = WEEKDAYS if period == "week" else ("",)
    height = 1 if period == "week" else 6
    bins = np.searchsorted(curve.seconds, np.arange(0, len(days) * _DAY, 1800), "right") - 1
    ends = np.nanmin(curve.value), np.nanmax(curve.value)
    eighths = np.nan_to_num(np.interp(curve.value[bins], ends, (1, 8 * height))).round().astype(int)
    lines = [
        f"{day:4}" + "".join(_EIGHTHS[each] for each in np.clip(columns - 8 * row, 0, 8))
        for day, columns in zip(days, eighths.reshape(len(days), -1), strict=True)
        for row in reversed(range(height))
    ]
    axis = " " * 4 + "".join(f"{f'{hour:02}:00':12}" for hour in range(0, 25, 6))
    return "\n".join(line.rstrip() for line in [*lines, axis])


def of_lag_test(test: results.LagTest) -> str:
    if test.estimate is None:
        return _report(test)
    subject = f"{test.quantity} at {_lag_name(test.lag, test.interval_seconds)}"
    rows = [
        (subject.capitalize(), *formatting.cells(test.estimate)),
        ("Stated value", f"{test.stated:g}"),
    ]
    if test.detectable is not None:
        rows.append(("Smallest difference detectable", f"{test.detectable:.2g}"))
    side = "at least" if test.decision else "below"
    return _report(
        test,
        _verdict(test, f"the {subject} differs from {test.stated:g}"),
        _interval_table(test, rows),
        f"The paper's decision: {test.decision} (the estimate is {side} the stated value).",
    )


def of_independence_test(test: results.IndependenceTest) -> str:
    claim = (
        f"readings depend on earlier ones, up to {_lag_name(test.max_lag, test.interval_seconds)}"
    )
    return _report(test, _verdict(test, claim))


def _verdict(test: results.LagTest | results.IndependenceTest, claim: str) -> str | None:
    if test.p_value is None:
        return None
    chance = "p < 0.0001" if test.p_value < 0.0001 else f"p = {test.p_value:.2g}"
    finding = "Evidence" if test.rejected else "No evidence"
    level = formatting.percent(1 - test.level)
    return _wrapped(f"{finding} at the {level} level ({chance}) that {claim}.")


def of_plan(plan: results.Plan) -> str:
    rows = [
        (
            formatting.kernel_text(each.kernel),
            f"{each.reports:,}",
            f"±{each.margin:.2g}",
            _ASSUMPTIONS[each.model],
        )
        for each in plan.kernels
    ]
    title = (
        f"The {formatting.percent(plan.level)} margin of an autocorrelation, at α = {plan.alpha:g}"
    )
    return f"{title}\n\n{table([('kernel', 'reports', 'margin', 'assumes'), *rows], '<>><')}"


def _report(answer: results.Answer, *sections: str | None) -> str:
    parts = [formatting.basis(answer), _wrapped(answer.reason or ""), *sections]
    return "\n\n".join(filter(None, parts))


def _interval_table(answer: results.Answer, rows: Sequence[tuple[str, ...]]) -> str:
    has_intervals = any(row[2:3] not in ((), ("",)) for row in rows)
    interval = f"{formatting.percent(answer.level)} interval" if has_intervals else ""
    return table([("", "estimate", interval), *rows], "<>><")


def _lag_name(lag: int, interval_seconds: int | None) -> str:
    return f"lag {lag}" + (
        f" ({duration_in_prose(lag * interval_seconds)})" if interval_seconds else ""
    )


def _bar(correlation: float) -> str:
    length = round(_BAR_WIDTH * min(abs(np.nan_to_num(correlation)), 1))
    return ("+" if correlation > 0 else "-") * length


def _wrapped(text: str) -> str:
    return textwrap.fill(text, _WIDTH, break_on_hyphens=False, break_long_words=False)
