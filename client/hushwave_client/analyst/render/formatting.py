"""Numbers, intervals and tables as people read them."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hushwave_shared.arrays import run_edges
from hushwave_shared.clock import to_local
from hushwave_shared.durations import MINUTE
from hushwave_shared.kernels import Kernel
from hushwave_shared.results import (
    Answer,
    Band,
    Comparison,
    Extreme,
    Interval,
    Plan,
    Series,
    Spectrum,
)

UNKNOWN = "?"
MOST_PEAKS = 5  # how many peaks of a spectrum a summary or a figure names
_MOST_RUNS = 4  # how many separate stretches of time are named as where a peak may lie

IntervalCells = tuple[str, str]  # the value, and "low to high"

# Beyond these widths of an interval, fixed-point numbers have too many digits to read.
_NARROWEST_FIXED_POINT = 1e-7
_WIDEST_FIXED_POINT = 1e10


def counted(count: int, noun: str) -> str:
    """Such as "1 report" or "1,200 reports"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(share: float) -> str:
    return f"{100 * share:.10g}%"


def p_value(value: float) -> str:
    return "p < 0.0001" if value < 0.0001 else f"p = {value:.2g}"


def with_unit(name: str, unit: str | None) -> str:
    return f"{name} ({unit})" if unit else name


def squared(unit: str | None) -> str | None:
    """The unit of a variance, such as "kWh²" or "(m/s)²"."""
    return unit and (f"{unit}²" if unit.isalpha() else f"({unit})²")


def report_counts(answer: Answer) -> str:
    """What an answer rests on, such as "1,200 reports from 3 devices"."""
    waiting = f", and {answer.pending:,} more not yet counted" if answer.pending else ""
    reports = answer.selected_reports if isinstance(answer, Series) else answer.reports
    counts = [(reports, answer.devices)]
    if isinstance(answer, Comparison):
        counts.append((answer.other_reports, answer.other_devices))
    sides = (
        f"{counted(count, 'report')} from {counted(fleet, 'device')}" for count, fleet in counts
    )
    return ", against ".join(sides) + waiting


def cautions(answer: Answer) -> list[str]:
    """What to read before the numbers: each finding, and then what else the reason says."""
    messages, rest = [finding.message for finding in answer.findings], answer.reason or ""
    for message in messages:
        rest = rest.replace(message, "")
    return [*messages, rest.strip()] if rest.strip() else messages


def times_of(extreme: Extreme, labels: Sequence[str], through: str = "-") -> str:
    """Where a peak may lie, such as "18:30", "18:00-19:00, 21:00", or "18:30, or 13 others"."""
    runs = np.split(extreme.bins, run_edges(np.array(extreme.bins), step=1)[1:-1])
    if len(runs) > _MOST_RUNS:
        return f"{labels[extreme.likeliest]}, or {len(extreme.bins) - 1:,} others"
    return ", ".join(through.join(labels[end] for end in np.unique(run[[0, -1]])) for run in runs)


def local_starts(series: Series) -> NDArray[Any]:
    """When each step starts by the stream's clock, or its index if there is no clock."""
    if series.start is None or series.timezone is None:
        return series.index
    instants = np.array([start.removesuffix("Z") for start in series.start], dtype="M8[s]")
    return to_local(instants, series.timezone)


def step_labels(series: Series) -> list[str]:
    """Such as "2024-12-15" for a day, or "2024-12-15 18:00" for an hour."""
    starts = local_starts(series)
    if series.start is None:
        return [f"slot {index}" for index in starts]
    unit = "s" if (series.interval_seconds or 0) % MINUTE else "m"
    unit = {"day": "D", "week": "D", "month": "M"}.get(series.step, unit)
    return [text.replace("T", " ") for text in starts.astype(f"M8[{unit}]").astype(str).tolist()]


def margin_name(plan: Plan) -> str:
    """Such as "95% margin of a bin of the daily profile"."""
    subject = {
        "autocorrelation": f"the autocorrelation at lag {plan.lag}",
        "mean": "the mean",
        "profile": "a bin of the daily profile",
        "series": f"the mean of one {plan.step}",
    }
    return f"{percent(plan.level)} margin of {subject[plan.quantity]}"


def kernel_text(kernel: Kernel) -> str:
    """Such as "range (low 0, high 2)"."""
    parameters = kernel.model_dump(exclude={"name"}).items()
    return f"{kernel.name} ({', '.join(f'{name} {value:.10g}' for name, value in parameters)})"


def interval_cells(interval: Interval | None, decimals: int | None = None) -> IntervalCells:
    """A value and its interval as two cells of a table, such as ("0.412", "0.398 to 0.426").

    Unless `decimals` is given, they are rounded to two significant digits of the interval's width.
    """
    if interval is None:
        return UNKNOWN, ""
    row = np.array([[interval.value, interval.low, interval.high]], dtype=float)
    return _rounded_cells(row, decimals)[0]


def band_cells(
    band: Band | None, positions: list[int], decimals: int | None = None
) -> list[IntervalCells]:
    """`interval_cells` at several positions of a band, all rounded as the narrowest one is."""
    if band is None:
        return [interval_cells(None)] * len(positions)
    return _rounded_cells(np.column_stack([band.value, band.low, band.high])[positions], decimals)


def _rounded_cells(rows: NDArray[np.float64], decimals: int | None) -> list[IntervalCells]:
    """`rows` has the columns value, low and high, with NaN for what is unknown."""
    if decimals is None:
        decimals = _supported_decimals(widths=rows[:, 2] - rows[:, 1])
    spec = ".4g" if decimals is None else f"z,.{decimals}f"
    return [
        (
            UNKNOWN if math.isnan(value) else f"{value:{spec}}",
            _bounds(low, high, spec),
        )
        for value, low, high in rows.tolist()
    ]


def _bounds(low: float, high: float, spec: str) -> str:
    if low == high or (math.isnan(low) and math.isnan(high)):
        return ""
    return " to ".join(UNKNOWN if math.isnan(end) else f"{end:{spec}}" for end in (low, high))


def _supported_decimals(widths: NDArray[np.float64]) -> int | None:
    """The decimals that show two digits of the narrowest width, or None if that is unreadable."""
    narrowest = widths.min(where=widths > 0, initial=math.inf)
    if not _NARROWEST_FIXED_POINT < narrowest < _WIDEST_FIXED_POINT:
        return None
    return max(1 - math.floor(math.log10(narrowest)), 0)


def table(rows: Iterable[Sequence[str]], align: str) -> str:
    """Lay out rows in columns; `align` holds "<" or ">" for each. An empty row is a blank line."""
    padded = [[*row, *[""] * (len(align) - len(row))] for row in rows]
    widths = [max(map(len, column)) for column in zip(*padded, strict=True)]
    line = "   ".join(f"{{:{side}{width}}}" for side, width in zip(align, widths, strict=True))
    return "\n".join(line.format(*row).rstrip() for row in padded)


def period_slots(spectrum: Spectrum) -> NDArray[np.float64]:
    """The period of each frequency, in slots; infinite at frequency 0.

    The last frequency is always one cycle in 2 slots, whether in radians or in hertz.
    """
    with np.errstate(divide="ignore"):
        return np.asarray(2 * spectrum.frequency[-1] / spectrum.frequency)
