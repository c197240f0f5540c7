"""Each answer as a matplotlib figure."""

import textwrap
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, PercentFormatter
from numpy.typing import NDArray

from hushwave_client.analyst.render import formatting
from hushwave_shared import results
from hushwave_shared.durations import (
    DAY,
    WEEKDAYS,
    duration_in_prose,
)

_INK, _MUTED = "#1f6f8b", "#5b6670"
_DAY = DAY
_PERIOD_TICKS = (1, 10, 60, 600, 3600, 3 * 3600, 8 * 3600, _DAY, 3 * _DAY, 7 * _DAY, 30 * _DAY)
_LAG_UNITS = {"days": _DAY, "hours": 3600, "minutes": 60, "seconds": 1}
_MOST_PEAKS = 5


def of_estimate(estimate: results.Estimate, title: str | None) -> Figure:
    correlation, spectrum, histogram = (
        estimate.autocorrelation,
        estimate.spectrum,
        estimate.histogram,
    )
    layout: list[Any] = [["lags", "lags"]] if correlation is not None else []
    if below := ["spectrum"] * (spectrum is not None) + ["histogram"] * (histogram is not None):
        layout.append([below[0], below[-1]])
    figure = _figure(title, _caption(estimate), height=1 + 3 * len(layout))
    if not layout:
        return figure
    panels = figure.subplot_mosaic(layout, width_ratios=[2, 1])
    if correlation is not None:
        _draw_lags(panels["lags"], correlation, estimate.interval_seconds)
    if spectrum is not None:
        _draw_spectrum(panels["spectrum"], spectrum, estimate)
    if histogram is not None:
        _draw_histogram(panels["histogram"], histogram, estimate.unit)
    return figure


def _draw_lags(axes: Axes, band: results.Autocorrelation, interval_seconds: int | None) -> None:
    unit, per_lag = "slots", 1.0
    if interval_seconds:
        span = interval_seconds * max(band.lag[-1], 1)
        unit = next((unit for unit, size in _LAG_UNITS.items() if span >= 3 * size), "seconds")
        per_lag = interval_seconds / _LAG_UNITS[unit]
    _draw_band(axes, band.lag * per_lag, band)
    axes.axhline(0, color=_MUTED, linewidth=0.6)
    axes.xaxis.set_major_locator(MaxNLocator(steps=[1, 2, 5, 10], integer=True))
    _label(axes, "Autocorrelation", f"Lag ({unit})", "")


def _draw_spectrum(axes: Axes, spectrum: results.Spectrum, estimate: results.Estimate) -> None:
    slot = estimate.interval_seconds or 1
    periods = formatting.period_slots(spectrum) * slot
    # Beyond the longest lag there are only the devices' levels, which would dwarf the cycles.
    lags = 0 if estimate.autocorrelation is None else estimate.autocorrelation.lag[-1]
    periods[periods > slot * max(lags, spectrum.cutoff, 100)] = np.nan
    _draw_band(axes, periods, spectrum)
    axes.set_xscale("log")
    if estimate.interval_seconds:
        ticks = [tick for tick in _PERIOD_TICKS if periods[-1] <= tick <= np.nanmax(periods)]
        axes.set_xticks(ticks, [duration_in_prose(tick) for tick in ticks])
        axes.xaxis.set_minor_locator(NullLocator())
    else:
        axes.xaxis.set_major_formatter("{x:g}")
    for peak in _legible(spectrum.peaks):
        _mark(axes, peak.label, peak.period_slots * slot, peak.value)
    per = "hertz" if spectrum.units == "hertz" else "radian"
    period = "Period" if estimate.interval_seconds else "Period (slots)"
    title = f"Spectrum, smoothed over {spectrum.cutoff} lags" if spectrum.smoothed else "Spectrum"
    _label(axes, title, period, f"{formatting.squared(estimate.unit) or 'Variance'} per {per}")


def _legible(peaks: list[results.Peak]) -> list[results.Peak]:
    """The strongest peaks, without those whose label would run into a stronger one's."""
    kept: list[results.Peak] = []
    for peak in peaks[:_MOST_PEAKS]:
        if not any(0.7 < peak.period_slots / other.period_slots < 1 / 0.7 for other in kept):
            kept.append(peak)
    return kept


def _draw_histogram(axes: Axes, histogram: results.Histogram, unit: str | None) -> None:
    starts, widths = histogram.edges[:-1], np.diff(histogram.edges)
    middles = starts + widths / 2
    axes.bar(middles, histogram.value, 0.9 * widths, color=_INK, alpha=0.45)
    axes.vlines(middles, histogram.low, histogram.high, color=_INK, linewidth=1)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    _label(axes, "Share of readings", formatting.with_unit("Reading", unit), "")


def of_profile(profile: results.Profile, title: str | None) -> Figure:
    curve = profile.mean
    figure = _figure(title, _caption(profile), height=1 if curve is None else 4.5)
    if curve is None:
        return figure
    axes = figure.subplots()
    _draw_band(axes, curve.seconds, curve)
    if profile.period == "week":
        axes.set_xticks(range(0, 7 * _DAY, _DAY), WEEKDAYS, ha="left")
    else:
        axes.set_xticks(range(0, _DAY, 3 * 3600), [f"{hour:02}:00" for hour in range(0, 24, 3)])
    if not np.isnan(curve.value).all():
        top = int(np.nanargmax(curve.value))
        _mark(axes, curve.label[top], curve.seconds[top], curve.value[top])
    heading = f"Mean reading by time of {profile.period}"
    _label(axes, heading, f"Time in {profile.timezone}", profile.unit or "")
    return figure


def of_plan(plan: results.Plan, title: str | None) -> Figure:
    figure = _figure(title, f"At α = {plan.alpha:g}, near white noise", height=4.5)
    axes = figure.subplots()
    factors = np.array([0.1, 1, 10])
    for each in plan.kernels:
        reports, margins = each.reports * factors, each.margin / np.sqrt(factors)
        axes.loglog(
            reports, margins, "o-", markevery=[1], label=formatting.kernel_text(each.kernel)
        )
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter("±{x:g}")
    axes.yaxis.set_minor_locator(NullLocator())
    axes.legend(frameon=False)
    _label(axes, f"{formatting.percent(plan.level)} margin of an autocorrelation", "Reports", "")
    return figure


def _caption(answer: results.Answer) -> str:
    bands = f"; {formatting.percent(answer.level)} intervals" if answer.reports else ""
    return f"{formatting.basis(answer)}{bands}\n{textwrap.fill(answer.reason or '', 120)}".strip()


def _figure(title: str | None, caption: str, height: float) -> Figure:
    figure = pyplot.figure(figsize=(10, height), layout=ConstrainedLayoutEngine(h_pad=0.09))
    if title:
        figure.suptitle(title, x=0.01, ha="left", size=14, weight="bold", parse_math=False)
    figure.supxlabel(caption, x=0.01, ha="left", size=9, color=_MUTED, parse_math=False)
    return figure


def _draw_band(axes: Axes, across: NDArray[Any], band: results.Band) -> None:
    axes.fill_between(across, band.low, band.high, color=_INK, alpha=0.22, linewidth=0)
    axes.plot(across, band.value, color=_INK, linewidth=1.2)
    axes.margins(x=0, y=0.1)


def _mark(axes: Axes, text: str, across: float, up: float) -> None:
    axes.plot(across, up, "o", color=_INK, markersize=3.5)
    axes.annotate(text, (across, up), (0, 7), textcoords="offset points", ha="center")


def _label(axes: Axes, title: str, across: str, up: str) -> None:
    # A unit such as "$/h$" is the user's text, not TeX.
    axes.set_title(title, loc="left", size=11)
    axes.set_xlabel(across, color=_MUTED, parse_math=False)
    axes.set_ylabel(up, color=_MUTED, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.set_axisbelow(True)
