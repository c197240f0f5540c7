"""Each answer as a few lines for a terminal."""

import textwrap
from collections.abc import Iterator, Sequence

import numpy as np

from hushwave_client.analyst.render import formatting
from hushwave_client.analyst.render.formatting import MOST_PEAKS, table, with_unit
from hushwave_shared import results
from hushwave_shared.durations import DAY, HOUR, MINUTE, WEEK, WEEKDAYS, duration_in_prose

_LINE_WIDTH = 80
_BAR_WIDTH = 20  # the characters in the bar of a correlation of 1
_SHARE_DECIMALS = 3
_MOST_STEPS = 31  # of a series, so that a month of days fits
_MOST_BINS = 12  # of a comparison's profile, evenly spaced
_BLOCKS = " ▁▂▃▄▅▆▇█"  # by height, in eighths of a line
_SECONDS_PER_COLUMN = 30 * MINUTE
# A summary lists the first lags, and then those at which human routines repeat. A stream whose
# slots fit none of those gets round numbers.
_FIRST_LAGS = (1, 2, 3)
_ROUTINE_SECONDS = (HOUR, 6 * HOUR, 12 * HOUR, DAY, WEEK, 4 * WEEK, 52 * WEEK)
_ROUND_LAGS = (5, 10, 20, 50, 100)
_ASSUMPTIONS = {"gaussian": "Gaussian readings", "none": "no particular distribution"}


def of_estimate(estimate: results.Estimate) -> str:
    method_note = f"Method: {estimate.method}, assuming {_ASSUMPTIONS[estimate.model]}."
    if estimate.within_device:
        method_note += " Each device's own level is taken out."
    rows = [
        *_moment_rows(estimate),
        *_lag_rows(estimate),
        *_quantile_rows(estimate),
        *_clipped_rows(estimate),
    ]
    if not rows:
        return _summary(estimate)
    return _summary(
        estimate, _cycles(estimate), _interval_table(estimate, rows), _wrapped(method_note)
    )


def _moment_rows(estimate: results.Estimate) -> Iterator[tuple[str, ...]]:
    for name, interval in (
        (with_unit("Mean", estimate.unit), estimate.mean),
        (with_unit("Variance", formatting.squared(estimate.unit)), estimate.variance),
        ("  share between devices", estimate.between_devices),
    ):
        if interval is not None:
            yield name, *formatting.interval_cells(interval)


def _lag_rows(estimate: results.Estimate) -> Iterator[tuple[str, ...]]:
    band = estimate.autocorrelation
    if band is None or band.lag.size < 2:
        return
    yield ()
    yield ("Autocorrelation",)
    lags = _lags_to_list(band, estimate.interval_seconds)
    for lag, cells in zip(lags, formatting.band_cells(band, lags), strict=True):
        yield f"  {_lag_name(lag, estimate.interval_seconds)}", *cells, _bar(band.value[lag])


def _lags_to_list(band: results.LagBand, interval_seconds: int | None) -> list[int]:
    available = set(band.lag.tolist())
    routine_lags = available & {
        seconds // interval_seconds
        for seconds in _ROUTINE_SECONDS
        if interval_seconds and seconds % interval_seconds == 0
    }
    return sorted(available & {*_FIRST_LAGS, *(routine_lags or _ROUND_LAGS)})


def _quantile_rows(estimate: results.Estimate) -> Iterator[tuple[str, ...]]:
    if (band := estimate.quantiles) is not None:
        yield ()
        yield (with_unit("Quantiles", estimate.unit),)
        cells = formatting.band_cells(band, list(range(band.value.size)))
        for probability, row in zip(band.probability, cells, strict=True):
            yield f"  {formatting.percent(probability)}", *row


def _clipped_rows(estimate: results.Estimate) -> Iterator[tuple[str, ...]]:
    if (clipped := estimate.clipped) is not None:
        yield ()
        yield ("Share of readings clipped",)
        yield "  at or below low", *formatting.interval_cells(clipped.below, _SHARE_DECIMALS)
        yield "  at or above high", *formatting.interval_cells(clipped.above, _SHARE_DECIMALS)


def _cycles(estimate: results.Estimate) -> str | None:
    if estimate.spectrum is None or estimate.method == "paper":
        return None
    labels = [peak.label for peak in estimate.spectrum.peaks]
    if not labels:
        return "No cycle stands out from the noise."
    more = f", and {len(labels) - MOST_PEAKS} more" if len(labels) > MOST_PEAKS else ""
    return _wrapped(f"Spectral peaks, strongest first: {', '.join(labels[:MOST_PEAKS])}{more}")


def of_profile(profile: results.Profile) -> str:
    curve = profile.mean
    if curve is None or np.isnan(curve.value).all():
        return _summary(profile)
    title = f"{with_unit('Mean', profile.unit)} by time of {profile.period}, {profile.timezone}"
    extremes = {"highest": profile.peak, "lowest": profile.trough}
    chart = _profile_chart(curve, profile.period)
    return _summary(
        profile, title, chart, *_extremes(profile, extremes, curve.label), _overall(profile)
    )


def of_series(series: results.Series) -> str:
    if series.mean is None:
        return _summary(series)
    labels = formatting.step_labels(series)
    steps = list(range(len(labels)))[-_MOST_STEPS:]
    means, totals = (formatting.band_cells(band, steps) for band in (series.mean, series.total))
    interval = f"{formatting.percent(series.level)} interval"
    rows = [
        (labels[step], f"{series.reports[step]:,}", *mean, *total)
        for step, mean, total in zip(steps, means, totals, strict=True)
    ]
    title = f"{with_unit('Readings', series.unit)} by {series.step}"
    if series.timezone:
        title += f", {series.timezone}"
    if len(steps) < len(labels):
        title += f": the last {len(steps)} of {len(labels):,}"
    # The count shows when a total is low only because its step is cut short, or has gaps.
    heading = ("", "reports", "mean", interval, *(("total", interval) if series.total else ()))
    listing = table([heading, *(row[: len(heading)] for row in rows)], "<>>>>>")
    peak = _extremes(series, {"highest": series.peak}, labels, " to ")
    return _summary(series, title, listing, *peak, _overall(series))


def _overall(answer: results.Profile | results.Series) -> str | None:
    if answer.overall is None:
        return None
    value, bounds = formatting.interval_cells(answer.overall)
    return f"The mean of all these readings is {value} ({bounds})."


def _extremes(
    answer: results.Answer,
    extremes: dict[str, results.Extreme | None],
    labels: Sequence[str],
    through: str = "-",
) -> Iterator[str]:
    """A table of those that the server names, and a sentence for the others."""
    rows = [
        (
            f"{word.capitalize()} at {formatting.times_of(extreme, labels, through)}",
            *formatting.interval_cells(extreme),
        )
        for word, extreme in extremes.items()
        if extreme is not None
    ]
    if rows:
        yield _interval_table(answer, rows)
    if unnamed := [word for word, extreme in extremes.items() if extreme is None]:
        yield f"These reports do not show which time is {' or '.join(unnamed)}."


def _profile_chart(curve: results.ProfileCurve, period: str) -> str:
    """A bar chart with a column for each half hour. A week has one line for each day.

    Bars run from an eighth of a line, for the lowest mean, to the full height, for the highest.
    """
    days = WEEKDAYS if period == "week" else ("",)
    lines_per_day = 1 if period == "week" else 6
    column_starts = np.arange(0, len(days) * DAY, _SECONDS_PER_COLUMN)
    means = curve.value[np.searchsorted(curve.seconds, column_starts, "right") - 1]
    extremes = np.nanmin(curve.value), np.nanmax(curve.value)
    eighths = np.nan_to_num(np.interp(means, extremes, (1, 8 * lines_per_day))).round().astype(int)
    lines = [
        f"{day:4}" + "".join(_BLOCKS[height] for height in np.clip(heights - 8 * line, 0, 8))
        for day, heights in zip(days, eighths.reshape(len(days), -1), strict=True)
        for line in reversed(range(lines_per_day))
    ]
    axis = " " * 4 + "".join(f"{f'{hour:02}:00':12}" for hour in range(0, 25, 6))
    return "\n".join(line.rstrip() for line in [*lines, axis])


def of_comparison(comparison: results.Comparison) -> str:
    if comparison.p_value is None:
        return _summary(comparison)
    rows: list[tuple[str, ...]] = [
        (with_unit("Mean", comparison.unit),),
        ("  first", *formatting.interval_cells(comparison.first.mean)),
        ("  other", *formatting.interval_cells(comparison.other.mean)),
        ("  first less other", *formatting.interval_cells(comparison.mean)),
    ]
    if (curve := comparison.profile) is not None:
        bins = np.flatnonzero(~np.isnan(curve.value))
        listed = bins[:: -(-bins.size // _MOST_BINS)].tolist()
        rows += [(), (f"Profile in {comparison.timezone}, first less other",)]
        for position, cells in zip(listed, formatting.band_cells(curve, listed), strict=True):
            rows.append((f"  {curve.label[position]}", *cells))
    if (band := comparison.autocorrelation) is not None:
        lags = _lags_to_list(band, comparison.interval_seconds)
        rows += [(), ("Autocorrelation, first less other",)]
        for lag, cells in zip(lags, formatting.band_cells(band, lags), strict=True):
            rows.append((f"  {_lag_name(lag, comparison.interval_seconds)}", *cells))
    verdict = _verdict(comparison, f"the {comparison.tested}s differ")
    return _summary(comparison, verdict, _interval_table(comparison, rows))


def of_lag_test(test: results.LagTest) -> str:
    if test.estimate is None:
        return _summary(test)
    subject = f"{test.quantity} at {_lag_name(test.lag, test.interval_seconds)}"
    rows = [
        (subject.capitalize(), *formatting.interval_cells(test.estimate)),
        ("Stated value", f"{test.stated:g}"),
    ]
    if test.detectable is not None:
        rows.append(("Smallest difference detectable", f"{test.detectable:.2g}"))
    side = "at least" if test.decision else "below"
    return _summary(
        test,
        _verdict(test, f"the {subject} differs from {test.stated:g}"),
        _interval_table(test, rows),
        f"The paper's decision: {test.decision} (the estimate is {side} the stated value).",
    )


def of_independence_test(test: results.IndependenceTest) -> str:
    claim = (
        f"readings depend on earlier ones, up to {_lag_name(test.max_lag, test.interval_seconds)}"
    )
    return _summary(test, _verdict(test, claim))


def _verdict(
    test: results.LagTest | results.IndependenceTest | results.Comparison, claim: str
) -> str | None:
    if test.p_value is None:
        return None
    p_value = formatting.p_value(test.p_value)
    evidence = "Evidence" if test.rejected else "No evidence"
    level = formatting.percent(1 - test.level)
    return _wrapped(f"{evidence} at the {level} level ({p_value}) that {claim}.")


def of_plan(plan: results.Plan) -> str:
    # The recommended kernel comes first, and those that assume a distribution last.
    kernels = sorted(
        plan.kernels, key=lambda each: (each.kernel.name != plan.recommended, each.model != "none")
    )
    columns = {
        "kernel": [formatting.kernel_text(each.kernel) for each in kernels],
        "days": [_count_cell(each.days) for each in kernels],
        "reports": [_count_cell(each.reports) for each in kernels],
        "margin": ["" if each.margin is None else f"±{each.margin:.2g}" for each in kernels],
        "devices needed": [_count_cell(each.devices_needed) for each in kernels],
        "privacy loss": [each.privacy.partition("; ")[2] for each in kernels],
    }
    columns = {name: cells for name, cells in columns.items() if any(cells)}
    listing = table(
        [list(columns), *zip(*columns.values(), strict=True)], "<".ljust(len(columns), ">")
    )
    names_by_note: dict[str, list[str]] = {}
    for each in kernels:
        if each.note:
            names_by_note.setdefault(each.note, []).append(each.kernel.name)
    notes = (_wrapped(f"{', '.join(names)}: {note}") for note, names in names_by_note.items())
    advice = plan.recommended and _wrapped(f"Choose {plan.recommended}. {plan.why}")
    title = (
        f"The {formatting.margin_name(plan)}, at α = {plan.alpha:g}, for readings with a mean of "
        f"{plan.mean:.3g} and a deviation of {plan.deviation:.3g}"
    )
    return "\n\n".join(filter(None, [advice, _wrapped(title), listing, "\n".join(notes)]))


def _count_cell(count: int | None) -> str:
    return "" if count is None else f"{count:,}"


def _summary(answer: results.Answer, *sections: str | None) -> str:
    """The counts, the server's findings and reason, and each section that is not empty."""
    cautions = map(_wrapped, formatting.cautions(answer))
    parts = [formatting.report_counts(answer), *cautions, *sections]
    return "\n\n".join(filter(None, parts))


def _interval_table(answer: results.Answer, rows: Sequence[tuple[str, ...]]) -> str:
    """A row holds a name, a value, an interval and a bar, and may stop after any of them."""
    has_intervals = any(len(row) > 2 and row[2] for row in rows)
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
    return textwrap.fill(text, _LINE_WIDTH, break_on_hyphens=False, break_long_words=False)
