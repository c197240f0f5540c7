"""Numbers, spans of time and tables as people read them."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from hushwave_shared.kernels import Kernel
from hushwave_shared.results import Answer, Band, Interval, Spectrum

UNKNOWN = "?"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(share: float) -> str:
    return f"{100 * share:.10g}%"


def with_unit(name: str, unit: str | None) -> str:
    return f"{name} ({unit})" if unit else name


def squared(unit: str | None) -> str | None:
    return unit and (f"{unit}²" if unit.isalpha() else f"({unit})²")


def basis(answer: Answer) -> str:
    """What an answer rests on."""
    waiting = f", and {answer.pending:,} more not yet counted" if answer.pending else ""
    return f"{counted(answer.reports, 'report')} from {counted(answer.devices, 'device')}{waiting}"


def kernel_text(kernel: Kernel) -> str:
    parameters = kernel.model_dump(exclude={"name"}).items()
    return f"{kernel.name} ({', '.join(f'{name} {value:.10g}' for name, value in parameters)})"


def cells(interval: Interval) -> tuple[str, str]:
    """A value and its interval, for a table."""
    return _rounded(np.array([[interval.value, interval.low, interval.high]], dtype=float))[0]


def cells_at(band: Band, places: list[int]) -> list[tuple[str, str]]:
    return _rounded(np.column_stack([band.value, band.low, band.high])[places])


def _rounded(rows: NDArray[np.float64]) -> list[tuple[str, str]]:
    """Round rows of (value, low, high) alike, to two digits of the narrowest interval's width."""
    widths = rows[:, 2] - rows[:, 1]
    narrowest = widths.min(where=widths > 0, initial=math.inf)
    form = ".4g"
    if 1e-7 < narrowest < 1e10:
        form = f"z,.{max(1 - math.floor(math.log10(narrowest)), 0)}f"
    return [
        (
            UNKNOWN if math.isnan(value) else f"{value:{form}}",
            f"{low:{form}} to {high:{form}}" if low < high else "",
        )
        for value, low, high in rows.tolist()
    ]


def table(rows: Iterable[Sequence[str]], align: str) -> str:
    """Lay out rows in columns; `align` holds "<" or ">" for each. An empty row is a blank line."""
    padded = [[*row, *[""] * (len(align) - len(row))] for row in rows]
    widths = [max(map(len, column)) for column in zip(*padded, strict=True)]
    line = "   ".join(f"{{:{side}{width}}}" for side, width in zip(align, widths, strict=True))
    return "\n".join(line.format(*row).rstrip() for row in padded)


def period_slots(spectrum: Spectrum) -> NDArray[np.float64]:
    """The period of each frequency. In either unit, the last frequency is one cycle in 2 slots."""
    with np.errstate(divide="ignore"):
        return np.asarray(2 * spectrum.frequency[-1] / spectrum.frequency)
