"""Each answer as a matplotlib figure."""

import textwrap
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, PercentFormatter
from numpy.typing import NDArray

from hushwave_client.analyst.render import formatting
from hushwave_shared import results
from hushwave_shared.durations import (
    DAY,
    HOUR,
    MINUTE,
    STEP_SECONDS,
    WEEK,
    WEEKDAYS,
    duration_in_prose,
)

_INK = "#1f6f8b"
_ACCENT = "#b4541a"
_MUTED = "#5b6670"
_TITLE_INCHES, _LINE_INCHES = 0.3, 0.18
_PERIOD_TICKS = (1, 10, MINUTE, 10 * MINUTE, HOUR, 3 * HOUR, 8 * HOUR, DAY, 3 * DAY, WEEK, 30 * DAY)
_LAG_UNITS = {"days": DAY, "hours": HOUR, "minutes": MINUTE, "seconds": 1}
# The period axis reaches at least this many slots, however few lags the estimate has.
_SHORTEST_PERIOD_AXIS = 100
# On the logarithmic axis, the labels of two peaks overlap if their periods are closer than this.
_OVERLAPPING_RATIO = 0.7


def of_estimate(estimate: results.Estimate, title: str | None) -> Figure:
    """The autocorrelation above, and the spectrum and histogram below. Unknown ones are omitted."""
    correlation = estimate.autocorrelation
    spectrum = estimate.spectrum
    histogram = estimate.histogram
    layout: list[Any] = [["lags", "lags"]] if correlation is not None else []
    below = [name for name in ("spectrum", "histogram") if getattr(estimate, name) is not None]
    if below:
        layout.append([below[0], below[-1]])  # a lone panel fills both columns
    figure = _figure(
        title, _caption(estimate), formatting.cautions(estimate), height=1 + 3 * len(layout)
    )
    if not layout:
        return figure
    panels = figure.subplot_mosaic(layout, width_ratios=[2, 1])
    if correlation is not None:
        _draw_lags(panels["lags"], correlation, estimate.interval_seconds, "Autocorrelation")
    if spectrum is not None:
        _draw_spectrum(panels["spectrum"], spectrum, estimate)
    if histogram is not None:
        _draw_histogram(panels["histogram"], histogram, estimate.unit)
    return figure


def _draw_lags(axes: Axes, band: results.LagBand, interval_seconds: int | None, title: str) -> None:
    unit = "slots"
    units_per_lag = 1.0
    if interval_seconds:
        span = interval_seconds * max(band.lag[-1], 1)
        # The largest unit of which the axis spans at least three.
        unit = next((unit for unit, size in _LAG_UNITS.items() if span >= 3 * size), "seconds")
        units_per_lag = interval_seconds / _LAG_UNITS[unit]
    lags = band.lag * units_per_lag
    line = _draw_band(axes, lags, band)
    if isinstance(band, results.Autocorrelation) and band.smoothed is not None:
        line.set(label="each lag alone", linewidth=0.6, alpha=0.6)
        axes.plot(lags, band.smoothed, color=_ACCENT, linewidth=1.2, label="smoothed")
        axes.legend(frameon=False, loc="upper right", ncols=2)
    axes.axhline(0, color=_MUTED, linewidth=0.6)
    axes.xaxis.set_major_locator(MaxNLocator(steps=[1, 2, 5, 10], integer=True))
    _label(axes, title, f"Lag ({unit})", "")


def _draw_spectrum(axes: Axes, spectrum: results.Spectrum, estimate: results.Estimate) -> None:
    slot_length = estimate.interval_seconds or 1
    periods = formatting.period_slots(spectrum) * slot_length
    # Hide periods beyond the longest lag. They show only that devices have different levels,
    # and that would dwarf the cycles.
    longest_lag = 0 if estimate.autocorrelation is None else estimate.autocorrelation.lag[-1]
    periods[periods > slot_length * max(longest_lag, spectrum.cutoff, _SHORTEST_PERIOD_AXIS)] = (
        np.nan
    )
    _draw_band(axes, periods, spectrum)
    axes.set_xscale("log")
    if estimate.interval_seconds:
        ticks = [tick for tick in _PERIOD_TICKS if periods[-1] <= tick <= np.nanmax(periods)]
        axes.set_xticks(ticks, [duration_in_prose(tick) for tick in ticks])
        axes.xaxis.set_minor_locator(NullLocator())
    else:
        axes.xaxis.set_major_formatter("{x:g}")
    for peak in _peaks_to_label(spectrum.peaks):
        _mark(axes, peak.label, peak.period_slots * slot_length, peak.value)
    frequency_unit = "hertz" if spectrum.units == "hertz" else "radian"
    period = "Period" if estimate.interval_seconds else "Period (slots)"
    title = f"Spectrum, smoothed over {spectrum.cutoff} lags" if spectrum.smoothed else "Spectrum"
    _label(
        axes,
        title,
        period,
        f"{formatting.squared(estimate.unit) or 'Variance'} per {frequency_unit}",
    )


def _peaks_to_label(peaks: list[results.Peak]) -> list[results.Peak]:
    """The strongest peaks, without those whose label would run into a stronger one's."""
    kept: list[results.Peak] = []
    for peak in peaks[: formatting.MOST_PEAKS]:
        ratios = (peak.period_slots / other.period_slots for other in kept)
        if not any(_OVERLAPPING_RATIO < ratio < 1 / _OVERLAPPING_RATIO for ratio in ratios):
            kept.append(peak)
    return kept


def _draw_histogram(axes: Axes, histogram: results.Histogram, unit: str | None) -> None:
    starts, widths = histogram.edges[:-1], np.diff(histogram.edges)
    middles = starts + widths / 2
    axes.bar(middles, histogram.value, 0.9 * widths, color=_INK, alpha=0.45)
    axes.vlines(middles, histogram.low, histogram.high, color=_INK, linewidth=1)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _label(axes, "Share of readings", formatting.with_unit("Reading", unit), "")


def of_profile(profile: results.Profile, title: str | None) -> Figure:
    curve = profile.mean
    height = 1 if curve is None else 4.5
    figure = _figure(title, _caption(profile), formatting.cautions(profile), height)
    if curve is None:
        return figure
    axes = figure.subplots()
    _draw_band(axes, curve.seconds, curve)
    _tick_times(axes, profile.period)
    if (peak := profile.peak) is not None:
        times = formatting.times_of(peak, curve.label)
        _mark(axes, times, curve.seconds[peak.likeliest], peak.value)
    heading = f"Mean reading by time of {profile.period}"
    _label(axes, heading, f"Time in {profile.timezone}", profile.unit or "")
    return figure


def _tick_times(axes: Axes, period: str | None) -> None:
    if period == "week":
        axes.set_xticks(range(0, WEEK, DAY), WEEKDAYS, ha="left")
    else:
        axes.set_xticks(range(0, DAY, 3 * HOUR), [f"{hour:02}:00" for hour in range(0, 24, 3)])


def of_comparison(comparison: results.Comparison, title: str | None) -> Figure:
    """Both profiles (or else both means) above, their difference, and that of ρ below."""
    curve, lags, unit = comparison.profile, comparison.autocorrelation, comparison.unit or ""
    count = (2 if curve else comparison.mean is not None) + (lags is not None)
    caption = _caption(comparison)
    if comparison.p_value is not None:
        caption += f"; {formatting.p_value(comparison.p_value)} for equal {comparison.tested}s"
    figure = _figure(title, caption, formatting.cautions(comparison), height=1 + 2.4 * count)
    panels = (figure.add_subplot(count, 1, row + 1) for row in range(count))
    sides = [("first", comparison.first, _INK), ("other", comparison.other, _ACCENT)]
    if curve is not None:
        both, difference = next(panels), next(panels)
        for name, side, color in sides:
            if side.profile is not None:
                _draw_band(both, curve.seconds, side.profile, color).set(label=name)
        both.legend(frameon=False, ncols=2)
        _draw_band(difference, curve.seconds, curve)
        difference.axhline(0, color=_MUTED, linewidth=0.6)
        for axes, heading in ((both, "Mean reading"), (difference, "First less other")):
            _tick_times(axes, comparison.period)
            _label(axes, heading, f"Time in {comparison.timezone}", unit)
    elif comparison.mean is not None:
        axes = next(panels)
        for name, side, color in sides:
            if (mean := side.mean) is not None and mean.high is not None:
                axes.errorbar(mean.value, name, xerr=mean.high - mean.value, fmt="o", color=color)
        axes.margins(y=0.5)
        _label(axes, "Mean reading", unit, "")
    if lags is not None:
        axes = next(panels)
        _draw_lags(axes, lags, comparison.interval_seconds, "Autocorrelation, first less other")
    return figure


def of_series(series: results.Series, title: str | None) -> Figure:
    band = series.mean
    height = 1 if band is None else 4.5
    figure = _figure(title, _caption(series), formatting.cautions(series), height)
    if band is None:
        return figure
    axes = figure.subplots()
    starts = formatting.local_starts(series)
    # A line across the steps that have no reports would make up their load.
    after_gaps = _steps_after_gaps(series)
    broken = results.Band(**{name: np.insert(each, after_gaps, np.nan) for name, each in band})
    line = _draw_band(axes, np.insert(starts, after_gaps, starts[after_gaps]), broken)
    if after_gaps.size or starts.size == 1:
        line.set(marker=".", markersize=3)
    if series.start is not None:
        axes.tick_params("x", labelrotation=30)
    if (peak := series.peak) is not None:
        times = formatting.times_of(peak, formatting.step_labels(series), " to ")
        _mark(axes, times, starts[peak.likeliest], peak.value)
    x_label = f"Time in {series.timezone}" if series.timezone else "Slot"
    _label(axes, f"Mean reading by {series.step}", x_label, series.unit or "")
    return figure


def _steps_after_gaps(series: results.Series) -> NDArray[np.intp]:
    slots = 1.0
    if series.step != "slot" and series.interval_seconds:
        slots = STEP_SECONDS[series.step] / series.interval_seconds
    # Months, and the days of a clock change, are a little longer than usual.
    return np.flatnonzero(np.diff(series.index) > max(1.5 * slots, np.ceil(slots))) + 1


def of_plan(plan: results.Plan, title: str | None) -> Figure:
    advice = [f"Choose {plan.recommended}. {plan.why}"] if plan.recommended else []
    figure = _figure(title, f"At α = {plan.alpha:g}", advice, height=4.5)
    known = [
        (each, each.reports, each.margin) for each in plan.kernels if each.reports and each.margin
    ]
    if not known:
        return figure
    axes = figure.subplots()
    for each, reports, margin in known:
        # A margin falls as the square root of the reports, unless a clock or a fleet bounds it.
        is_bounded = plan.devices or each.devices_needed
        factors = np.array([1, 1, 1] if is_bounded else [0.1, 1, 10], dtype=float)
        label = formatting.kernel_text(each.kernel)
        axes.loglog(reports * factors, margin / np.sqrt(factors), "o-", markevery=[1], label=label)
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter("±{x:g}")
    axes.yaxis.set_minor_locator(NullLocator())
    axes.legend(frameon=False)
    _label(axes, formatting.margin_name(plan), "Reports", "")
    return figure


def _caption(answer: results.Answer) -> str:
    bands = f"; {formatting.percent(answer.level)} intervals" if np.any(answer.reports) else ""
    return f"{formatting.report_counts(answer)}{bands}"


def _figure(title: str | None, caption: str, cautions: list[str], height: float) -> Figure:
    """With the title and the cautions above, and the caption below. `height` is in inches."""
    lines = [line for caution in cautions for line in textwrap.wrap(caution, 125)]
    title_height = _TITLE_INCHES if title else 0
    heading_height = title_height + (len(lines) + 0.5) * _LINE_INCHES
    height += heading_height
    layout = ConstrainedLayoutEngine(h_pad=0.09, rect=(0, 0, 1, 1 - heading_height / height))
    figure = pyplot.figure(figsize=(10, height), layout=layout)
    if title:
        top = 1 - _LINE_INCHES / 2 / height
        heading = figure.suptitle(title, x=0.01, y=top, ha="left", size=14, weight="bold")
        heading.set(parse_math=False, in_layout=False)
    if lines:
        top = 1 - (title_height + _LINE_INCHES / 2) / height
        figure.text(0.01, top, "\n".join(lines), va="top", color=_ACCENT, parse_math=False)
    figure.supxlabel(caption, x=0.01, ha="left", size=9, color=_MUTED, parse_math=False)
    return figure


def _draw_band(axes: Axes, x: NDArray[Any], band: results.Band, color: str = _INK) -> Line2D:
    axes.fill_between(x, band.low, band.high, color=color, alpha=0.22, linewidth=0)
    axes.margins(x=0, y=0.1)
    return axes.plot(x, band.value, color=color, linewidth=1.2)[0]


def _mark(axes: Axes, text: str, x: float, y: float) -> None:
    axes.plot(x, y, "o", color=_INK, markersize=3.5)
    axes.annotate(text, (x, y), (0, 7), textcoords="offset points", ha="center")


def _label(axes: Axes, title: str, x_label: str, y_label: str) -> None:
    axes.set_title(title, loc="left", size=11)
    # Without parse_math=False, a user's unit such as "$/h$" would be read as TeX.
    axes.set_xlabel(x_label, color=_MUTED, parse_math=False)
    axes.set_ylabel(y_label, color=_MUTED, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.set_axisbelow(True)
